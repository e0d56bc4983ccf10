"""Whether a call has changed Python's state so far, though it may put that back before it ends.

An error in a replay reaches the caller if it follows a write or a draw. Eager code would stop with such a change made.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable
from types import FunctionType

from .guards import ENTRY, ITEMS, Check, Guard
from .heap import Heap
from .structures import Arguments


class Interim:
    """It is asked at many ops, so each guard is written once and then only checked."""

    def __init__(self, heap: Heap, arguments: Arguments, again: Callable[[], Arguments]) -> None:
        self._heap, self._arguments, self._again = heap, arguments, again
        self._checks: list[Check] = []
        self._guards = self._tables = 0  # how many of the heap's are in those

    def change(self) -> str | None:
        """What is not as it was at the call, in words."""
        heap = self._heap
        guards, tables = heap.settled[self._guards :], heap.tables[self._tables :]
        self._guards, self._tables = len(heap.settled), len(heap.tables)
        # These ask too much of a table, since it is not yet known which of its names matter.
        guards += [(ITEMS, table, tuple(copy), tuple(copy.values())) for table, copy, _ in tables]
        if guards:
            self._checks.append(self._check(guards))
        if not all(map(Check.holds, self._checks)) and (subject := self._check(heap.guards()).what_changed()):
            return subject
        is_same = not self._arguments.containers or self._arguments.is_like(self._again())
        return None if is_same else "one of its arguments"

    def _check(self, guards: Iterable[Guard]) -> Check:
        """`getattr` and its kin are replaced for the time being, though not by the call."""
        table, stand_ins = vars(builtins), self._heap.stand_ins
        replaced = {name for name, value in table.items() if type(value) is FunctionType and value in stand_ins}
        return Check(
            guard for guard in guards if not (guard[0] == ENTRY and guard[1] is table and guard[2] in replaced)
        )
