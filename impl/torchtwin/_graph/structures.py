"""A call's arguments and its result, as trees with tensors at their leaves."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from torchtwin import Tensor

from .graph import Built, Kept, Look, Value, is_plain

# In step with Pattern::Kind in replay/patterns.h.
VALUE, TENSOR, SEQUENCE, DICT, REPEAT, ANYTHING, OBJECT = range(7)
_MOST_PARTS, _DEEPEST = 20_000, 40


class Obstacle(Exception):
    """Says why a call cannot be replayed."""


def is_bare_tuple(item: Any) -> bool:
    return isinstance(item, tuple) and not hasattr(item, "__dict__")


class Arguments:
    """What a later call's arguments must be like to stand for these."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tensors: list[Tensor] = []
        self.objects: list[Any] = []  # those that must be the same again, and the classes of named tuples
        self.containers: set[int] = set()
        self._slots: dict[int, int] = {}
        self._parts = 0
        self.positional = (SEQUENCE, None, tuple(self._pattern(item, 0) for item in args))
        self.keywords = (DICT, tuple(kwargs), tuple(self._pattern(item, 0) for item in kwargs.values()))

    def _pattern(self, item: Any, depth: int) -> tuple[Any, ...]:
        self._parts += 1
        if self._parts > _MOST_PARTS or depth > _DEEPEST:
            raise Obstacle("its arguments have too many parts to check at each call")
        kind = type(item)
        if issubclass(kind, Tensor):
            if id(item) in self._slots:
                return REPEAT, self._slots[id(item)], None
            self._slots[id(item)] = len(self.tensors)
            self.tensors.append(item)
            return TENSOR, self._slots[id(item)], Look.of(item)
        if kind is list or is_bare_tuple(item):
            self.containers.add(id(item))
            self.objects.append(kind)
            return SEQUENCE, kind, tuple(self._pattern(part, depth + 1) for part in item)
        if kind is dict and all(map(is_plain, item)):
            self.containers.add(id(item))
            return DICT, tuple(item), tuple(self._pattern(part, depth + 1) for part in item.values())
        self.objects.append(item)
        return VALUE, item, None

    def kind(self) -> int:
        """A number that two calls share if one graph might serve both."""
        others = (item if is_plain(item) else id(item) for item in self.objects)
        return hash((*map(Look.of, self.tensors), *others))

    def is_like(self, other: Arguments) -> bool:
        """Whether both have the same objects in the same places."""

        def same(a: Any, b: Any) -> bool:
            if a[0] != b[0] or a[0] == VALUE:
                return bool(a[0] == b[0] and a[1] is b[1])
            if a[0] in (SEQUENCE, DICT):
                return a[1] == b[1] and len(a[2]) == len(b[2]) and all(map(same, a[2], b[2]))
            return bool(a == b)

        has_same_tensors = list(map(id, self.tensors)) == list(map(id, other.tensors))
        return has_same_tensors and same(self.positional, other.positional) and same(self.keywords, other.keywords)


def _instance(cls: Any, base: Any, items: dict[Any, Any], attributes: dict[str, Any], twins: tuple[str, ...]) -> Any:
    """The attributes in `twins` are the items of the same names."""
    made = base.__new__(cls)
    for key, item in items.items():
        base.__setitem__(made, key, item)
    if attributes:
        object.__getattribute__(made, "__dict__").update(attributes, **{name: items[name] for name in twins})
    return made


def native_base(cls: type) -> type:
    """The first of a class's bases that is not written in Python."""
    return next(base for base in cls.__mro__ if is_native(base))


def is_native(cls: type) -> bool:
    heap_type = 1 << 9
    if not cls.__flags__ & heap_type:
        return True
    own = vars(cls)
    return getattr(own.get("__new__"), "__self__", None) is cls or any(
        type(member).__name__ in ("wrapper_descriptor", "method_descriptor") and member.__objclass__ is cls
        for member in own.values()
    )


def describe_result(
    result: Any, value_of: Callable[[Tensor], Value], is_outer: Callable[[Any], bool], arguments: Arguments
) -> Any:
    """The result as a graph's output. `is_outer` tells the objects that were there before the call."""
    made: set[int] = set()

    def describe(item: Any, depth: int) -> Any:
        kind = type(item)
        if issubclass(kind, Tensor):
            return value_of(item)
        if is_plain(item):
            return item
        if depth > _DEEPEST or len(made) > _MOST_PARTS:
            raise Obstacle("its result has too many parts")
        if is_bare_tuple(item) and native_base(kind) is tuple:
            parts = tuple(describe(part, depth + 1) for part in item)
            return parts if kind is tuple else Built(tuple.__new__, (Kept(kind), parts))
        if id(item) in arguments.containers or id(item) in made:
            raise Obstacle(f"its result holds a {kind.__name__} that is an argument too, or holds one twice")
        if is_outer(item):
            return Kept(item)
        made.add(id(item))
        if kind is list:
            return [describe(part, depth + 1) for part in item]
        base: Any = native_base(kind)
        has_slots = any(vars(cls).get("__slots__") for cls in kind.__mro__)
        if (
            base not in (object, dict, OrderedDict)
            or has_slots
            or (base is not object and not all(map(is_plain, item)))
        ):
            raise Obstacle(f"it returns a new {kind.__name__}, which a replay cannot make")
        if not is_native(kind) and (not is_outer(kind) or hasattr(kind, "__del__")):
            raise Obstacle(f"it returns a new {kind.__name__}, which a replay cannot make")
        items = {} if base is object else {key: describe(part, depth + 1) for key, part in base.items(item)}
        if kind is dict:
            return items
        state = object.__getattribute__(item, "__dict__") if kind.__dictoffset__ else {}
        twins = tuple(name for name in state if name in items and base.__getitem__(item, name) is state[name])
        attributes = {name: None if name in twins else describe(part, depth + 1) for name, part in state.items()}
        return Built(_instance, (Kept(kind), Kept(base), items, attributes, twins))

    try:
        return describe(result, 0)
    finally:
        # It refers to itself, and would keep the call's tensors alive until the next collection.
        describe = None  # type: ignore[assignment]
