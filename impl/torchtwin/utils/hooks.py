"""The handle that registering a hook returns."""

from __future__ import annotations

import itertools
import weakref
from typing import Any

__all__ = ["RemovableHandle"]


_ids = itertools.count()


class RemovableHandle:
    """Removes the entry `id` from dicts of hooks, which it does not keep alive. As a context, it does so on exit."""

    def __init__(self, hooks_dict: Any, *, extra_dict: Any = None) -> None:
        extra = extra_dict if isinstance(extra_dict, list) else [] if extra_dict is None else [extra_dict]
        self.id = next(_ids)
        self._dicts = [weakref.ref(hooks) for hooks in (hooks_dict, *extra)]

    def remove(self) -> None:
        """Removes the hook, if it is still there."""
        for hooks in self._alive():
            hooks.pop(self.id, None)

    def _alive(self) -> list[Any]:
        return [hooks for reference in self._dicts if (hooks := reference()) is not None]

    def __getstate__(self) -> tuple[Any, ...]:
        first, *extra = self._alive() or [{}]
        return first, self.id, tuple(extra)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        global _ids
        first, self.id, *extra = state
        self._dicts = [weakref.ref(hooks) for hooks in (first, *itertools.chain(*extra)) if type(hooks) is not dict]
        _ids = itertools.count(max(next(_ids), self.id + 1))

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
