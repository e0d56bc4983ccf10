"""Writing guards out for csrc/replay, so that they keep alive nothing that the program has dropped.

An object is known by its address, and a weak reference shows that it is still the same one. A dict, a list and a few
others can have none. Whatever lies at that address and has their class will do, since a guard checks its contents. That
guard must follow one that has found the object in its owner, and has put it into a slot for the length of the call.
"""

from __future__ import annotations

import collections
import types
import weakref
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

from torchtwin import _C
from torchtwin._core.watches import Watch

from .graph import is_plain
from .structures import ANYTHING, DICT, OBJECT, SEQUENCE, VALUE, is_bare_tuple, native_base

# In step with Guards::Kind in replay/guards.h.
ITEMS, ENTRY, LACKS, LIST, CLASS, INSTANCE, FUNCTION, LOOK, PROBE = range(9)

# A kind, a subject, and two fields that `_parts` explains.
Guard = tuple[int, Any, Any, Any]
Pattern = tuple[Any, ...]

_ANY: Any = object()
_DEEPEST_TUPLE = 8
_GUARDED_BASES = {dict, list, collections.defaultdict, types.CellType, types.SimpleNamespace, object}


def _parts(guard: Guard) -> tuple[int, Any, Sequence[Any]]:
    """The native kind, its detail, and the objects that it must find."""
    kind, subject, first, second = guard
    if kind == ITEMS:  # the dict itself stands for any value
        return (
            kind,
            None,
            [part for key, item in zip(first, second) for part in (key, _ANY if item is subject else item)],
        )
    if kind == ENTRY and second is subject:  # and here for none
        return LACKS, (first,), ()
    if kind in (LIST, FUNCTION):
        return kind, None, first
    if kind == INSTANCE:
        return kind, None, (first,) if second is None else (first, second)
    return kind, first, () if kind in (LACKS, LOOK) else (second,)


def _leaves(items: Iterable[Any], depth: int = 0) -> Iterator[Any]:
    for item in items:
        if depth < _DEEPEST_TUPLE and is_bare_tuple(item):
            yield from _leaves(item, depth + 1)
        else:
            yield item


def _owned(item: Any) -> Pattern:
    return ANYTHING if item is _ANY else VALUE, item, None


class Holder:
    """Writes one replay's guards. `reached` has the ids of the objects whose state the call could read.

    `on_death` is called when an object is freed, after which the guards can never hold.
    """

    def __init__(self, guards: Iterable[Guard], reached: Container[int], on_death: Callable[[Any], None]) -> None:
        # A tuple is matched item by item, and its class with it.
        self._guards = [guard for guard in guards if not is_bare_tuple(guard[1])]
        self._reached, self._on_death = reached, on_death
        self._subjects = {id(guard[1]) for guard in self._guards}
        self._patterns: dict[int, Pattern] = {}
        self._waiting: dict[int, list[tuple[Any, ...]]] = {}  # by subject, until a guard has found that
        self._ready: collections.deque[tuple[Any, ...]] = collections.deque()
        self._written: list[tuple[Any, ...]] = []
        self._next_slot = 0
        self.slots: dict[int, int] = {}  # by the ids of the objects that will be in them

    def write(self, first_slot: int, arguments: Iterable[Pattern]) -> tuple[list[Pattern], tuple[Any, ...]]:
        """The arguments' patterns, which are matched first, and the guards."""
        self._next_slot, found = first_slot, set[int]()
        for guard in self._guards:
            kind, detail, expected = _parts(guard)
            self._waiting.setdefault(id(guard[1]), []).append((guard[1], kind, detail, expected))
            found.update(map(id, _leaves(expected)))
        subjects = [guards[0][0] for guards in self._waiting.values()]
        patterns = [self._argument(pattern) for pattern in arguments]
        self._drain()
        # What no guard finds comes first. The rest is in cycles, which are best entered by a weak reference.
        for subject in sorted(subjects, key=lambda item: (id(item) in found, not type(item).__weakrefoffset__)):
            if id(subject) in self._waiting:
                self._start_from(subject)
        return patterns, tuple(self._written)

    def _argument(self, pattern: Pattern) -> Pattern:
        kind, first, parts = pattern
        if kind in (SEQUENCE, DICT):
            return kind, first, tuple(map(self._argument, parts))
        if kind == VALUE and not is_plain(first) and type(first).__weakrefoffset__:
            self._start_from(first)  # so that `explain` can check its guards without a call
        return self._pattern(first) if kind == VALUE else pattern

    def _start_from(self, item: Any) -> None:
        if type(item).__weakrefoffset__:
            pattern = self._pattern(item)
            self._written.append((PROBE, None, pattern[1], weakref.ref.__call__, (pattern,)))
        else:
            self._ready += self._waiting.pop(id(item))
        self._drain()

    def _drain(self) -> None:
        while self._ready:
            subject, kind, detail, expected = self._ready.popleft()
            slot = self.slots.get(id(subject))
            patterns = tuple(map(self._pattern, expected))
            self._written.append((kind, slot, subject if slot is None else None, detail, patterns))

    def _pattern(self, item: Any, depth: int = 0) -> Pattern:
        key, kind = id(item), type(item)
        if key in self._patterns:
            return self._patterns[key]
        if item is _ANY or is_plain(item):
            return _owned(item)
        if depth < _DEEPEST_TUPLE and is_bare_tuple(item):
            parts = tuple([self._pattern(part, depth + 1) for part in item])
            return _owned(item) if all(part[0] == VALUE for part in parts) else (SEQUENCE, kind, parts)
        witness: Any = kind
        if kind.__weakrefoffset__:
            witness = Watch(item, self._on_death)
        elif key in self._reached and not (key in self._subjects and native_base(kind) in _GUARDED_BASES):
            return _owned(item)  # another of its class could differ unnoticed
        if key in self._waiting:
            self.slots[key], self._next_slot = self._next_slot, self._next_slot + 1
            self._ready += self._waiting.pop(key)
        # A later guard need not fill the slot again.
        self._patterns[key] = OBJECT, witness, key, None
        return OBJECT, witness, key, self.slots.get(key)


def owning(guards: Iterable[Guard]) -> tuple[Any, ...]:
    """Guards that keep their objects alive."""
    written = []
    for guard in guards:
        kind, detail, expected = _parts(guard)
        written.append((kind, None, guard[1], detail, tuple(map(_owned, expected))))
    return tuple(written)


class Check:
    """Guards by themselves, which keep their objects alive."""

    def __init__(self, guards: Iterable[Guard]) -> None:
        self.guards, nothing = owning(guards), (ANYTHING, None, None)
        self.replay = _C.Replay((0, 0, (), (0, None)), nothing, nothing, 0, 0, self.guards, ())

    def holds(self) -> bool:
        return self.replay.failing_guard() is None

    def what_changed(self) -> str | None:
        return what_changed(self.replay, self.guards)


def _differs(pattern: Pattern, item: Any) -> bool:
    return bool(pattern[2] != id(item) if pattern[0] == OBJECT else pattern[0] == VALUE and pattern[1] is not item)


def what_changed(replay: _C.Replay, written: tuple[Any, ...]) -> str | None:
    """The subject of one of the replay's guards that no longer holds, in words."""
    if (failing := replay.failing_guard()) is None:
        return None
    number, subject = failing
    kind, _, _, detail, patterns = written[number]
    if kind in (ENTRY, LACKS):
        return f"the variable {detail if kind == ENTRY else next(key for key in detail if key in subject)!r}"
    if kind == ITEMS:
        before = {key[1]: item for key, item in zip(patterns[::2], patterns[1::2]) if key[0] == VALUE}
        changed = (key for key in subject if key not in before or _differs(before[key], subject[key]))
        return next((f"the attribute or item {key!r}" for key in changed), "a dict")
    if kind == LOOK:
        return f"the shape, dtype or flags of a tensor that was of shape {detail.shape}"
    return f"the class {subject.__name__}" if kind == CLASS else f"a {type(subject).__name__}"
