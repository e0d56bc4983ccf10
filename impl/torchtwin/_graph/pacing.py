"""When a call that no replay takes is worth recording. A recording costs as much as many eager calls.

Only counts decide, never the clock, so that a program rounds in the same way each time it runs.
"""

from __future__ import annotations

from collections.abc import Hashable

# Up to this many recordings, with up to this many ops in all, are made at first sight.
_FREE_RECORDINGS, _FREE_OPS = 4, 150
_FIRST_PAUSE, _LONGEST_PAUSE, _REMEMBERED_KINDS = 16, 1 << 18, 256


class Pacing:
    """Each method leaves in `pause` how many further calls may run in Python before it is asked again."""

    def __init__(self, expects_many_kinds: bool) -> None:
        self.recordings = self.pause = 0
        self.failures = 0  # recordings in a row that met an obstacle
        self._free_ops = 0 if expects_many_kinds else _FREE_OPS
        self._kinds: dict[Hashable, None] = {}
        self._strangers = 0  # kinds in a row that had not been seen

    def wants(self, kind: Hashable) -> bool:
        """After the first few, a call is recorded only if its kind has come before. In decoding none does."""
        is_known = kind in self._kinds
        self._kinds[kind] = None
        if len(self._kinds) > _REMEMBERED_KINDS:
            del self._kinds[next(iter(self._kinds))]
        is_free = self.recordings == 0 or (self.recordings < _FREE_RECORDINGS and self._free_ops > 0)
        self._strangers = 0 if is_known or is_free else self._strangers + 1
        self.pause = min(self._strangers**2 // 64, _LONGEST_PAUSE)
        return self._strangers == 0

    def note(self, ops: int, has_failed: bool) -> None:
        """The pauses double, so recording takes an ever smaller share. One failure may be a lazy initialisation."""
        self.recordings += 1
        self._free_ops -= ops
        self.failures = self.failures + 1 if has_failed else 0
        doublings = max(self.recordings - _FREE_RECORDINGS, 2 * self.failures if self.failures > 1 else -1)
        self.pause = min(_FIRST_PAUSE << min(doublings, 20), _LONGEST_PAUSE) if doublings >= 0 else 0
