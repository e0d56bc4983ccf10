"""What every scheduler has: a count of epochs, the starting rates, and a state dict."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from torchtwin import Tensor

from ..optimizer import Optimizer

Rate = Any
"""A number, or a one-element tensor that is changed in place."""


def snapshot(rate: Rate) -> Rate:
    return rate.clone() if isinstance(rate, Tensor) else rate


def rates(optimizer: Optimizer, key: str = "lr") -> list[Rate]:
    return [snapshot(group[key]) for group in optimizer.param_groups]


def set_rate(group: dict[str, Any], rate: Rate) -> None:
    if isinstance(group["lr"], Tensor):
        group["lr"].fill_(float(rate))
    else:
        group["lr"] = rate


def check_optimizer(owner: object, optimizer: Any) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(owner).__name__}: needs an Optimizer, not a {type(optimizer).__name__}")
    return optimizer


def per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    """One value for each group, from a sequence of them or from one for all."""
    count = len(optimizer.param_groups)
    if not isinstance(value, list | tuple):
        return [snapshot(value) for _ in range(count)]
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values, but the optimizer has {count} groups")
    return [snapshot(item) for item in value]


def callable_state(function: Callable[..., Any] | None) -> dict[str, Any] | None:
    """The attributes of a callable object. A plain function is code, which a state dict leaves out."""
    return None if function is None or isinstance(function, FunctionType) else dict(vars(function))


class LRScheduler:
    """The base of all schedulers. A subclass defines `get_lr`, the groups' rates at `last_epoch`."""

    _get_lr_called_within_step = False
    _is_initial = False
    _closed_form: Callable[[Rate], Rate] | None = None
    """For a schedule that builds on the last rate: the rate at `last_epoch` straight from a starting rate."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = check_optimizer(self, optimizer)
        for index, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", snapshot(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"{type(self).__name__}: group {index} has no initial_lr; load the optimizer's state first"
                )
        self.base_lrs = rates(optimizer, "initial_lr")
        self.last_epoch: Any = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count = 0
        with self._flag("_is_initial"):
            self.step()

    @contextmanager
    def _flag(self, name: str) -> Iterator[None]:
        setattr(self, name, True)
        try:
            yield
        finally:
            setattr(self, name, False)

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over what `state_dict` returned. The optimizer's own state dict holds the current rates."""
        vars(self).update(state_dict)

    def get_last_lr(self) -> list[Rate]:
        """The rates that the last step set."""
        return self._last_lr

    def get_lr(self) -> list[Rate]:
        """The groups' rates at `last_epoch`. `step` calls this; to read the rates, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def step(self, epoch: Any = None) -> None:
        """Set the rates for the next epoch. Call it after the optimizer's step."""
        if self._step_count == 1 and not getattr(self.optimizer, "_opt_called", False):
            warnings.warn(
                "lr_scheduler.step() came before optimizer.step(), so the first rate is never used", stacklevel=2
            )
        self._step_count += 1
        if epoch is not None:
            warnings.warn("step: the epoch argument is deprecated; call step() once an epoch", stacklevel=2)
        self._move_to(epoch)

    def _move_to(self, epoch: Any) -> None:
        """Jump to an epoch, or with None go on to the next."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        with self._flag("_get_lr_called_within_step"):
            if epoch is not None and self._closed_form is not None:
                self._set_rates([self._closed_form(base) for base in self.base_lrs])
            else:
                self._set_rates(self.get_lr())

    def _set_rates(self, new_rates: Iterable[Rate]) -> None:
        for group, rate in zip(self.optimizer.param_groups, new_rates, strict=True):
            set_rate(group, rate)
        self._last_lr = rates(self.optimizer)

    def _warn_outside_step(self) -> None:
        if not self._get_lr_called_within_step:
            warnings.warn("get_lr computes a further change; get_last_lr gives the current rates", stacklevel=3)


class _LRScheduler(LRScheduler):
    """The base's older name, which many projects subclass."""
