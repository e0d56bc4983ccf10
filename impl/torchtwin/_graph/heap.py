"""What a call can reach of Python's objects, and the guards that hold while those stay as they were.

Code that only computes is a function of what it can reach. So if a call reached nothing but plain data, Python code
and pure built-ins, and left all of it as it was, a later call that finds the same will issue the same ops, and do
nothing else. An object is reached from the arguments, from a global that a line names, from a container, or as an
attribute whose name some line has used. That is more than the call really read, and never less.
"""

from __future__ import annotations

import abc
import builtins
import collections
import contextvars
import functools
import inspect
import operator
import re
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor

from .graph import Look, is_plain
from .guards import CLASS, ENTRY, FUNCTION, INSTANCE, ITEMS, LACKS, LIST, LOOK, PROBE, Guard
from .structures import Obstacle, is_native, native_base

_MOST_OBJECTS, _MOST_WRAPPERS = 200_000, 20
_PURE_MODULES = {"math", "cmath", "_operator", "_functools", "_abc", "_bisect", "_heapq", "itertools", "_typing"}
_PURE_FUNCTIONS = {
    *(
        getattr(builtins, name)
        for name in """abs all any bin callable chr divmod format hex isinstance issubclass iter len max min next ord
        pow repr round sorted sum""".split()  # noqa: SIM905
    ),
    # A replay is chosen by the modes that these tell, or is not used under them at all.
    *(_C.is_grad_enabled, _C._set_grad_enabled, _C.is_inference_mode_enabled, _C._set_inference_mode),
    *(_C.get_default_dtype, _C.is_anomaly_enabled, _C._is_transforming, _C._factories_on_meta, _C._is_hollow),
    *(_C._is_handled, _C._disabled_torch_function_impl),
}
# Calling one of their classes has no effect, and gives an object that knows only what it was given.
_PURE_CLASS_MODULES = {"builtins", "collections", "itertools", "functools", "types", "typing", "numpy", "re"}
_INERT = (
    *(types.CodeType, types.WrapperDescriptorType, types.MethodDescriptorType, types.ClassMethodDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.GenericAlias, types.UnionType),
    *(re.Pattern, operator.itemgetter, type(collections.namedtuple("Pair", "first").first)),  # type: ignore[attr-defined]
    *(_C.Function, _C.Method),
)
# Objects that never change, and lead to these attributes.
_LINKS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    functools.partial: ("func", "args", "keywords"),
    slice: ("start", "stop", "step"),
    _C.Compiled: ("_function",),
}
_SIMPLE_BASES = {object, int, float, complex, str, bytes, types.SimpleNamespace}


class Heap:
    """Grows as the call runs. Each method must be told before the code can touch what it is told of."""

    def __init__(self) -> None:
        self.tensors: dict[int, Tensor] = {}
        self.reached: dict[int, Any] = {}
        self._names: set[str] = set()
        self._waiting: dict[Any, list[Any]] = collections.defaultdict(list)  # attributes that no line has named yet
        self._queue: list[Any] = []
        self.settled: list[Guard] = []  # all guards but those of the tables
        self.tables: list[tuple[dict[str, Any], dict[str, Any], bool]] = []  # each, its copy, and if it is a module's
        self._entries: dict[tuple[int, str], Any] = {}
        self._passed: set[int] = set()  # modules
        self._functions: dict[types.CodeType, list[types.FunctionType]] = collections.defaultdict(list)
        self._run: set[types.CodeType] = set()
        self._inner: set[types.CodeType] = set()  # of the functions that the running code may itself make
        self.stand_ins: set[Any] = set()
        self._native_base, self._slots = functools.cache(native_base), functools.cache(_slots)

    def has(self, item: Any) -> bool:
        return id(item) in self.reached

    def reach(self, items: Iterable[Any]) -> None:
        self._queue += items
        while self._queue:
            item = self._queue.pop()
            if id(item) not in self.reached and not is_plain(item):
                self.reached[id(item)] = item
                self._visit(item)
            if len(self.reached) + len(self._queue) > _MOST_OBJECTS:
                raise Obstacle("reaches too many objects to check at each call")

    def name(self, names: Iterable[str]) -> None:
        """Attributes of these names may be used, on any object."""
        for name in names:
            if name not in self._names:
                self._names.add(name)
                self._queue += self._waiting.pop(name, ())
        self.reach(())

    def entry(self, table: dict[str, Any], key: str, steps: Sequence[str] = ()) -> bool:
        """A global or a loaded module may be used, by way of these attributes. Tells whether there is one.

        A module that is only passed through is not reached, or a library's every function would be.
        """
        value = self.expect(table, key, table.get(key, table))
        if value is table:
            return False
        if steps and type(value) is types.ModuleType and steps[0] in vars(value):
            if id(value) not in self._passed:
                self._passed.add(id(value))
                self.settled.append((INSTANCE, value, types.ModuleType, None))
            self.entry(vars(value), steps[0], steps[1:])
        else:
            self._queue.append(value)
            self.name(steps)
        return True

    def expect(self, table: dict[str, Any], key: str, value: Any) -> Any:
        """Guards an entry, unless that is done already, and gives the value that it must have."""
        if (id(table), key) not in self._entries:
            self._entries[id(table), key] = value
            self.settled.append((ENTRY, table, key, value))
        return self._entries[id(table), key]

    def open_attributes(self, item: Any) -> None:
        """The object's `__dict__` may be used. That of one which the call has made holds nothing new."""
        if isinstance(item, (type, types.ModuleType, Tensor)):
            raise Obstacle("uses .__dict__")
        if self.has(item):
            self.name(tuple(object.__getattribute__(item, "__dict__")))
            self.reach((object.__getattribute__(item, "__dict__"),))

    def open_signature(self, function: Any, evaluates: bool) -> None:
        """`inspect.signature` is asked about it."""
        self.name(("__wrapped__", "__signature__", "__text_signature__", "_partialmethod", "__partialmethod__"))
        self._queue += (inspect.Signature, inspect.Parameter, type(inspect.Parameter.POSITIONAL_ONLY))
        function = function.__func__ if type(function) is types.MethodType else function
        for _ in range(_MOST_WRAPPERS):
            if type(function) is not types.FunctionType or evaluates:
                break
            if self.has(function):
                self._guard_function(function)
                self.settled.append((PROBE, function, _annotations, _annotations(function)))
                self._attributes(dict.fromkeys(("_annotation", "_return_annotation"), _annotations(function)))
            if not hasattr(function, "__wrapped__"):
                return self.reach(())
            function = function.__wrapped__
        raise Obstacle("asks for the signature of something other than a function")

    def enter(self, code: types.CodeType) -> None:
        """A function with this code starts."""
        if code in self._run:
            return
        if code not in self._functions and code not in self._inner:
            raise Obstacle("runs, though the call does not lead to it")
        self._run.add(code)
        self._inner.update(constant for constant in code.co_consts if isinstance(constant, types.CodeType))
        for function in self._functions.get(code, ()):
            self._open(function)
        self.reach(())

    def guards(self) -> tuple[Guard, ...]:
        found = list(self.settled)
        for table, copy, is_module in self.tables:
            if is_module:
                found.append((LACKS, table, tuple(self._names - copy.keys()), None))
                found += [(ENTRY, table, name, copy[name]) for name in self._names & copy.keys()]
            else:
                values = tuple(value if name in self._names else table for name, value in copy.items())
                found.append((ITEMS, table, tuple(copy), values))
        return tuple(found)

    def _probe(self, item: Any, read: Callable[[Any], Any]) -> None:
        value = read(item)
        self.settled.append((PROBE, item, read, value))
        self._queue.append(value)

    def _guard_function(self, function: types.FunctionType) -> None:
        parts = function.__code__, function.__defaults__, function.__kwdefaults__
        self.settled.append((FUNCTION, function, (*parts, function.__closure__), None))
        self._queue += parts

    def _open(self, function: types.FunctionType) -> None:
        self._guard_function(function)
        for cell in function.__closure__ or ():
            if id(cell) not in self.reached:
                self.reached[id(cell)] = cell
                try:
                    self._probe(cell, _CONTENTS)
                except ValueError:
                    raise Obstacle("has a variable of an outer function that is not set") from None

    def _note_function(self, function: types.FunctionType) -> None:
        known = self._functions[function.__code__]
        if function not in known:
            known.append(function)
            if function.__code__ in self._run:
                self._open(function)

    def _attributes(self, table: Any) -> None:
        for name, value in table.items():
            (self._queue if name in self._names else self._waiting[name]).append(value)

    def _table(self, table: dict[str, Any], is_module: bool = False) -> None:
        self.tables.append((table, dict(table), is_module))
        self._attributes(table)

    def _visit(self, item: Any) -> None:
        kind = type(item)
        if kind in _INERT or kind is object or (kind.__name__ == "ufunc" and kind.__module__ == "numpy"):
            return
        if kind in _LINKS:
            self._queue += [getattr(item, name) for name in _LINKS[kind]]
            if kind in (functools.partial, _C.Compiled):
                self._table(vars(item))
        elif kind is types.BuiltinFunctionType:
            self._visit_built_in(item)
        elif kind is types.FunctionType:
            if item not in self.stand_ins:
                self._note_function(item)
                self._table(vars(item))
        elif issubclass(kind, type):
            self._visit_class(item)
        elif kind is weakref.ref:
            self._probe(item, weakref.ref.__call__)
        elif kind is contextvars.ContextVar:
            self._probe(item, _GET_OR_NONE)
        elif kind is types.MappingProxyType:
            self._probe(item, _keys_and_values)
        else:
            self._visit_instance(item, kind)

    def _visit_built_in(self, function: Any) -> None:
        owner = function.__self__
        if owner is not None and not isinstance(owner, types.ModuleType):
            self._queue.append(owner)
        elif function not in _PURE_FUNCTIONS and function.__module__ not in _PURE_MODULES:
            raise Obstacle(f"may call {function.__name__}")

    def _visit_class(self, cls: type) -> None:
        if cls is not Tensor and is_native(cls):
            is_pure = cls.__module__ in _PURE_CLASS_MODULES or cls in (threading.local, operator.itemgetter)
            if not is_pure and cls not in (_C.Compiled, _C.Function, _C.Method):
                raise Obstacle(f"may use the class {cls.__module__}.{cls.__name__}")
            return
        self.settled.append((CLASS, cls, _members, _members(cls)))
        self._queue += (type(cls), *cls.__bases__)
        if cls is abc.ABCMeta:  # `register` changes what `isinstance` says
            self._probe(abc.get_cache_token, lambda read: read())
        members = vars(cls)
        self._attributes(members)
        # Python calls these without a line naming them.
        for name, member in members.items():
            if name[:2] == "__" == name[-2:] and name != "__orig_bases__":
                if type(member) is types.FunctionType:
                    self._note_function(member)
                elif hasattr(type(member), "__get__") or callable(member):
                    self._queue.append(member)

    def _visit_instance(self, item: Any, kind: type) -> None:
        base = self._native_base(kind)
        has_table = bool(kind.__dictoffset__) and not (kind is collections.OrderedDict and not vars(item))
        if base is Tensor:
            look = Look.of(item)
            self.tensors[id(item)] = item
            self.settled.append((LOOK, item, look, None))
            has_table = look.has_attributes
        elif base in (dict, collections.OrderedDict, collections.defaultdict):
            keys, values = tuple(dict.keys(item)), tuple(dict.values(item))
            self.settled.append((ITEMS, item, keys, values))
            self._queue += keys + values
            if base is collections.OrderedDict and len(keys) > 1:
                self._probe(item, _ordered_keys)
            if base is collections.defaultdict:
                self._probe(item, operator.attrgetter("default_factory"))
        elif base is list:
            self.settled.append((LIST, item, tuple(list.__iter__(item)), None))
            self._queue += list.__iter__(item)
        elif base in (tuple, frozenset):
            self._queue += base.__iter__(item)
        elif kind in (set, collections.deque):
            self._probe(item, tuple)
        elif base is threading.local:
            self.settled.append((PROBE, item, vars, vars(item)))
            self._table(vars(item))
            has_table = False
        elif base is types.ModuleType:
            self._names.add("__getattr__")
            self._queue += self._waiting.pop("__getattr__", ())
            self._table(object.__getattribute__(item, "__dict__"), is_module=True)
            has_table = False
        elif base not in _SIMPLE_BASES:
            raise Obstacle(f"may use a {kind.__module__}.{kind.__name__}, whose state cannot be checked")
        table = object.__getattribute__(item, "__dict__") if has_table else None
        if table is not None:
            self._table(table)
            if base is types.SimpleNamespace:  # its `==` and `repr` read every attribute
                self.settled.append((ITEMS, table, tuple(table), tuple(table.values())))
        if (kind is not base and base is not Tensor) or table is not None:  # a tensor's look has its class
            self.settled.append((INSTANCE, item, kind, table))
        if kind is not base or table is not None:
            self._queue.append(kind)
        for slot in self._slots(kind):
            self._probe(item, functools.partial(_slot_value, slot))


_CONTENTS = operator.attrgetter("cell_contents")
_GET_OR_NONE = operator.methodcaller("get", None)


def _slots(cls: type) -> list[Any]:
    members = (member for base in cls.__mro__ if not is_native(base) for member in vars(base).values())
    return [member for member in members if type(member) is types.MemberDescriptorType]


def _slot_value(slot: Any, item: Any) -> Any:
    try:
        return (slot.__get__(item),)
    except AttributeError:
        return ()


def _members(cls: type) -> tuple[Any, ...]:
    """Pickling and copying leave a note in the class, which changes nothing."""
    members = {name: member for name, member in vars(cls).items() if name != "__slotnames__"}
    return (type(cls), cls.__name__, cls.__mro__, *members, *members.values())


def _annotations(function: Any) -> tuple[Any, ...]:
    return _keys_and_values(function.__annotations__)


def _ordered_keys(table: Any) -> tuple[Any, ...]:
    return tuple(collections.OrderedDict.keys(table))


def _keys_and_values(table: Any) -> tuple[Any, ...]:
    return (*table, *table.values())


def starting_heap() -> Heap:
    """One that knows the classes of what ops give, and the tables in which a module's members are found natively."""
    heap = Heap()
    heap.name(("_parameters", "_buffers", "_modules"))
    heap.reach((Tensor, torch.Size, torch.dtype, torch.device, torch.return_types._Result))
    return heap
