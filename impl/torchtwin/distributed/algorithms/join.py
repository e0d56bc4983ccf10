"""Training on inputs whose number differs among the ranks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torchtwin
from torchtwin.distributed._reductions import all_reduce

__all__ = ["Join", "JoinHook", "Joinable"]


class JoinHook:
    """How a rank that has run out of inputs stands in for one of its objects."""

    def main_hook(self) -> None:
        """Matches the collectives of one iteration of the ranks that still train."""

    def post_hook(self, is_last_joiner: bool) -> None:
        """Runs once all ranks have finished."""


@dataclass(frozen=True)
class _JoinConfig:
    enable: bool = False
    throw_on_early_termination: bool = False
    is_first_joinable: bool = False


class Joinable(ABC):
    """An object that calls collectives in each iteration, and `Join.notify_join_context` before them."""

    @abstractmethod
    def __init__(self) -> None:
        super().__init__()
        self._join_config = _JoinConfig()

    @abstractmethod
    def join_hook(self, **kwargs: Any) -> JoinHook: ...

    @property
    @abstractmethod
    def join_device(self) -> Any: ...

    @property
    @abstractmethod
    def join_process_group(self) -> Any: ...


def _count_training(group: Any, is_training: bool, throws: bool) -> Any:
    """Every rank calls this once an iteration. It gives the finished work, whose result is the number that train."""
    count = torchtwin.tensor([float(is_training)], dtype=torchtwin.float32, device="cpu")
    work: Any = all_reduce(count, group=group, async_op=True)
    work.wait()
    if throws and 0 < int(count) < group.size():
        raise RuntimeError(f"Join: {group.size() - int(count)} of {group.size()} ranks have run out of inputs")
    return work


class Join:
    """A context around a training loop. A rank that leaves it early answers the others' collectives until all have."""

    def __init__(
        self, joinables: list[Joinable], enable: bool = True, throw_on_early_termination: bool = False, **kwargs: Any
    ) -> None:
        if not joinables:
            raise ValueError("Join: needs at least one Joinable")
        self._group = joinables[0].join_process_group
        if any(joinable.join_process_group is not self._group for joinable in joinables):
            raise ValueError("Join: the Joinables must have one process group")
        self._joinables, self._hooks = joinables, [joinable.join_hook(**kwargs) for joinable in joinables]
        self._enable, self._throws = enable, throw_on_early_termination
        for joinable in joinables:
            joinable._join_config = _JoinConfig(enable, throw_on_early_termination, joinable is joinables[0])

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if not self._enable or kind is not None:
            return
        is_last = True
        while int(_count_training(self._group, False, self._throws).result()[0]):
            is_last = False
            for hook in self._hooks:
                hook.main_hook()
        for hook in self._hooks:
            hook.post_hook(is_last)

    @staticmethod
    def notify_join_context(joinable: Joinable) -> Any:
        """Tells the ranks that have finished that this one goes on. The first Joinable of a `Join` gets a work."""
        config = joinable._join_config
        if not (config.enable and config.is_first_joinable):
            return None
        return _count_training(joinable.join_process_group, True, config.throw_on_early_termination)
