"""Unpicklers: one that trusts the file, and guarded ones that do not."""

import _compat_pickle
import io
import pickle
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import IO, Any, ClassVar, TypeAlias

from .._names.gaps import gap
from .._names.module_names import to_ours
from ..torch_version import TorchVersion
from . import _limits
from ._allowed import STANDARD, added_by_name, is_usual_call
from ._names import counterpart

Resolve: TypeAlias = Callable[[Any], Any]
Unpickle: TypeAlias = Callable[[IO[bytes], Resolve], Any]

_SYMPTOMS_OF_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    pickle.UnpicklingError,
)


class _Exact:
    """Reads all that is asked for or fails, and never allocates on the word of a length in the file."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.readline = stream.readline

    def read(self, count: int) -> bytes:
        data = self._stream.read(min(count, 2**20))
        if len(data) == count:
            return data
        whole = io.BytesIO()
        while data:
            whole.write(data)
            data = self._stream.read(min(count - whole.tell(), 2**20))
        if whole.tell() < count:
            raise pickle.UnpicklingError("load: the file is cut short in the middle of a pickle")
        return whole.getvalue()


class GuardedUnpickler(pickle._Unpickler):
    """Sends every step that could run code through a method that a subclass decides, and keeps to `_limits`."""

    stack: list[Any]
    pop_mark: Callable[[], list[Any]]
    read: Callable[[int], bytes]
    load_build: Callable[[], None]

    def __init__(self, stream: IO[bytes], resolve: Resolve, **options: Any) -> None:
        super().__init__(_Exact(stream), **options)
        self._resolve, self._position, self._spent = resolve, stream.tell, 0
        self._nested: dict[int, tuple[int, int, tuple[Any, ...]]] = {}

    def call(self, function: Any, args: tuple[Any, ...]) -> Any:
        raise NotImplementedError

    def create(self, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def build(self, obj: Any, state: Any) -> None:
        raise NotImplementedError

    def container(self, obj: Any, kind: type) -> Any:
        """What to add items to, when the pickle treats `obj` as a `kind`."""
        if not isinstance(obj, kind):
            raise pickle.UnpicklingError(f"load: the file treats a {type(obj).__name__} as a {kind.__name__}")
        return obj

    def require_usual(self, function: Any, args: tuple[Any, ...]) -> None:
        """Check a call of one of the standard names."""
        self.spend(args, levels=2)
        if not is_usual_call(function, args):
            name = getattr(function, "__name__", "a dtype")
            raise pickle.UnpicklingError(f"load: the file calls {name} in a way that is not allowed")

    def spend(self, values: Iterable[Any], levels: int = 0) -> None:
        """Count the work of hashing or copying each value, and what it holds for as many levels."""
        for value in values:
            if isinstance(value, int):
                self._spent += value.bit_length() // 64
            elif isinstance(value, (str, bytes, bytearray)):
                self._spent += len(value) // 8
            elif isinstance(value, (tuple, list, dict, set, frozenset)):
                self._spent += self._nested[id(value)][1] if id(value) in self._nested else len(value)
                if levels:
                    self.spend(value, levels - 1)
        if self._spent > _limits.REUSE_FLOOR + _limits.REUSE_RATIO * self._position():
            raise pickle.UnpicklingError(
                f"load: the file reuses large values too often: {self._spent} items in {self._position()} bytes"
            )

    def persistent_load(self, pid: Any) -> Any:
        return self._resolve(pid)

    def load(self) -> Any:
        try:
            return super().load()
        except _SYMPTOMS_OF_DAMAGE as error:
            if str(error).startswith("load: "):
                raise
            raise pickle.UnpicklingError(
                f"load: the file is damaged ({type(error).__name__}: {error!s:.200})"
            ) from error

    def _tuple(self, items: list[Any]) -> None:
        made, depth, size = tuple(items), 1, len(items)
        for item in items:
            if isinstance(item, tuple):
                inner_depth, inner_size, _ = self._nested.get(id(item)) or (1, len(item), item)
                depth, size = max(depth, inner_depth + 1), size + inner_size
        if depth > _limits.TUPLE_DEPTH or size > _limits.TUPLE_ITEMS:
            raise pickle.UnpicklingError(
                f"load: tuples may nest {_limits.TUPLE_DEPTH} deep and hold {_limits.TUPLE_ITEMS} items in all, "
                f"but one is {depth} deep with {size}"
            )
        if depth > 1:
            self._nested[id(made)] = depth, size, made  # Holding the tuple keeps its id from being reused.
        self.stack.append(made)

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _extend(self, items: list[Any]) -> None:
        self.container(self.stack[-1], list).extend(items)

    def _add(self, items: list[Any]) -> None:
        self.spend(items)
        self.container(self.stack[-1], set).update(items)

    def _frozenset(self, items: list[Any]) -> None:
        self.spend(items)
        self.stack.append(frozenset(items))

    def _dict(self, items: list[Any]) -> None:
        self.stack.append({})
        self._update(items)

    def _update(self, items: list[Any]) -> None:
        self.spend(items[::2])
        target = self.container(self.stack[-1], dict)
        for key, value in zip(items[::2], items[1::2], strict=True):
            target[key] = value

    def _push(self, make: Callable[..., Any], count: int, *more: Any) -> None:
        target, args, *rest = self._pop(count)
        # TorchScript writes an enum's value bare.
        self.stack.append(make(target, args if isinstance(args, tuple) else (args,), *rest, *more))

    def _build(self) -> None:
        state = self.stack.pop()
        self.build(self.stack[-1], state)

    def _bytearray(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def _refuse(self) -> None:
        raise pickle.UnpicklingError("load: the file uses a pickle instruction that only weights_only=False accepts")

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {
        **pickle._Unpickler.dispatch,
        **dict.fromkeys(pickle.INST + pickle.OBJ + pickle.EXT1 + pickle.EXT2 + pickle.EXT4, _refuse),
        pickle.TUPLE[0]: lambda self: self._tuple(self.pop_mark()),
        pickle.TUPLE1[0]: lambda self: self._tuple(self._pop(1)),
        pickle.TUPLE2[0]: lambda self: self._tuple(self._pop(2)),
        pickle.TUPLE3[0]: lambda self: self._tuple(self._pop(3)),
        pickle.APPEND[0]: lambda self: self._extend(self._pop(1)),
        pickle.APPENDS[0]: lambda self: self._extend(self.pop_mark()),
        pickle.ADDITEMS[0]: lambda self: self._add(self.pop_mark()),
        pickle.FROZENSET[0]: lambda self: self._frozenset(self.pop_mark()),
        pickle.DICT[0]: lambda self: self._dict(self.pop_mark()),
        pickle.SETITEM[0]: lambda self: self._update(self._pop(2)),
        pickle.SETITEMS[0]: lambda self: self._update(self.pop_mark()),
        pickle.REDUCE[0]: lambda self: self._push(self.call, 2),
        pickle.NEWOBJ[0]: lambda self: self._push(self.create, 2, {}),
        pickle.NEWOBJ_EX[0]: lambda self: self._push(self.create, 3),
        pickle.BUILD[0]: _build,
        pickle.BYTEARRAY8[0]: _bytearray,
    }


def modern_name(module: str, name: str) -> tuple[str, str]:
    """Protocol 2 has Python 2's names for the standard library."""
    return _compat_pickle.NAME_MAPPING.get((module, name), (_compat_pickle.IMPORT_MAPPING.get(module, module), name))


class _WeightsOnly(GuardedUnpickler):
    def __init__(self, stream: IO[bytes], resolve: Resolve, **options: Any) -> None:
        super().__init__(stream, resolve, **options)
        self._added = added_by_name()
        self._added_ids = {id(value) for value in self._added.values()}
        self._standard_ids: set[int] = set()

    def find_class(self, module: str, name: str) -> Any:
        module, name = modern_name(module, name)
        if module in ("os", "sys", "posix", "nt"):
            raise pickle.UnpicklingError(
                f"load: the file uses {module}.{name}, and under weights_only nothing of {module} can be allowed"
            )
        if f"{module}.{name}" in self._added:
            return self._added[f"{module}.{name}"]
        if (module, name) in STANDARD:
            self._standard_ids.add(id(STANDARD[module, name]))
            return STANDARD[module, name]
        if module == "torch._utils" or (module == "torch" and name.endswith("Storage")):  # Nested, 4-bit...
            raise gap(f"loading a tensor made with {module}.{name}")
        raise pickle.UnpicklingError(
            f"load: the file uses {module}.{name}, which weights_only does not allow. If you trust that name, load "
            f"inside `with torch.serialization.safe_globals([{module}.{name}])`. If you trust the whole file to run "
            "code, pass weights_only=False."
        )

    def call(self, function: Any, args: tuple[Any, ...]) -> Any:
        if id(function) in self._standard_ids:
            self.require_usual(function, args)
        elif id(function) not in self._added_ids:
            raise self._refusal("call", type(function))
        return function(*args)

    def create(self, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (cls is TorchVersion or cls is complex) and not kwargs:
            self.require_usual(cls, args)
        elif id(cls) not in self._added_ids:
            raise self._refusal("create", cls if isinstance(cls, type) else type(cls))
        return cls.__new__(cls, *args, **kwargs)

    def build(self, obj: Any, state: Any) -> None:
        if type(obj) is OrderedDict and type(state) is dict:  # A state dict carries `_metadata`.
            self.spend([state])
            vars(obj).update(state)
        elif id(type(obj)) in self._added_ids:
            self.stack.append(state)
            self.load_build()
        else:
            raise self._refusal("set the state of", type(obj))

    @staticmethod
    def _refusal(action: str, cls: type) -> pickle.UnpicklingError:
        name = f"{cls.__module__}.{cls.__qualname__}"
        return pickle.UnpicklingError(f"load: weights_only does not let the file {action} a {name}; see safe_globals")


def unpickler_for(weights_only: bool, pickle_module: Any, options: dict[str, Any]) -> Unpickle:
    if weights_only:
        return lambda stream, resolve: _WeightsOnly(stream, resolve, **options).load()
    base: Any = pickle_module.Unpickler

    class Trusting(base):
        def __init__(self, stream: IO[bytes], resolve: Resolve) -> None:
            self._resolve = resolve
            super().__init__(stream, **options)

        def persistent_load(self, pid: Any) -> Any:
            return self._resolve(pid)

        def find_class(self, module: str, name: str) -> Any:
            if to_ours(module) is None:
                return super().find_class(module, name)
            return STANDARD[module, name] if (module, name) in STANDARD else counterpart(module, name)

    return lambda stream, resolve: Trusting(stream, resolve).load()
