"""Stochastic weight averaging (Izmailov et al., 2018) and exponential moving averages of a model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any, Literal

import torchtwin
from torchtwin import Tensor
from torchtwin.nn import Module
from torchtwin.nn.modules.batchnorm import _BatchNorm

from .lr_scheduler._base import LRScheduler, Rate, check_optimizer, per_group
from .optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

_Average = Callable[[Tensor, Tensor, Any], Tensor]
_MultiAverage = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def _check_decay(decay: float) -> None:
    if decay < 0 or decay > 1:
        raise ValueError(f"an exponential average's decay is {decay}, but must be in [0, 1]")


def _in_place(average: _Average) -> _MultiAverage:
    def update(means: Sequence[Tensor], values: Sequence[Tensor], count: Any) -> None:
        with torchtwin.no_grad():
            for mean, value in zip(means, values, strict=True):
                mean.copy_(average(mean, value, count))

    return update


def get_swa_avg_fn() -> _Average:
    """An `avg_fn` that weighs all models alike."""
    return torchtwin.no_grad()(lambda mean, value, count: mean + (value - mean) / (count + 1))


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """An `avg_fn` that keeps `decay` of the average at each update."""
    _check_decay(decay)
    return torchtwin.no_grad()(lambda mean, value, count: decay * mean + (1 - decay) * value)


def get_swa_multi_avg_fn() -> _MultiAverage:
    """`get_swa_avg_fn` as a `multi_avg_fn`, which updates lists in place."""
    return _in_place(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> _MultiAverage:
    """`get_ema_avg_fn` as a `multi_avg_fn`, which updates lists in place."""
    return _in_place(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model` whose parameters are the average of those given to `update_parameters`."""

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("AveragedModel: give avg_fn or multi_avg_fn, not both")
        super().__init__()
        self.module = deepcopy(model) if device is None else deepcopy(model).to(device)
        self.register_buffer("n_averaged", torchtwin.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        """Fold `model` into the average. Its buffers are averaged with `use_buffers`, and else copied."""
        averaged: list[tuple[Tensor, Tensor]] = list(zip(self.module.parameters(), model.parameters()))
        copied = list(zip(self.module.buffers(), model.buffers()))
        if self.use_buffers:
            averaged, copied = averaged + copied, []
        if self.n_averaged == 0:
            averaged, copied = [], averaged + copied
        update = self.multi_avg_fn or _in_place(self.avg_fn or get_swa_avg_fn())
        # A `multi_avg_fn` may count on one dtype in each call.
        for dtype in dict.fromkeys(mean.dtype for mean, _ in averaged):
            means, values = zip(*((mean.detach(), value.detach()) for mean, value in averaged if mean.dtype == dtype))
            update(list(means), list(values), self.n_averaged)
        for mean, value in copied:
            mean.detach().copy_(value.detach())
        self.n_averaged += 1


def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Set each batch norm's running statistics to their mean over `loader`. A batch is an input, or starts with one."""
    momenta = {module: module.momentum for module in model.modules() if isinstance(module, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        model.train()
        with torchtwin.no_grad():
            for batch in loader:
                inputs = batch[0] if isinstance(batch, list | tuple) else batch
                model(inputs if device is None else inputs.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Brings the rate to `swa_lr` in `anneal_epochs` epochs, and holds it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | list[float],
        anneal_epochs: int = 10,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        last_epoch: int = -1,
    ) -> None:
        goals = per_group("swa_lr", swa_lr, check_optimizer(self, optimizer))
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"SWALR: anneal_strategy is {anneal_strategy!r}, but must be 'cos' or 'linear'")
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"SWALR: anneal_epochs is {anneal_epochs!r}, but must be an int of at least 0")
        for group, goal in zip(optimizer.param_groups, goals):
            group["swa_lr"] = goal
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _gap_left(self, steps: int) -> float:
        done = min(max(steps / self.anneal_epochs, 0), 1)
        return (1 + math.cos(math.pi * done)) / 2 if self._anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> list[Rate]:
        self._warn_outside_step()
        steps = self._step_count - 1
        arrived = steps >= self.anneal_epochs
        kept = 0 if arrived else self._gap_left(steps) / self._gap_left(steps - 1)
        return [group["swa_lr"] * (1 - kept) + group["lr"] * kept for group in self.optimizer.param_groups]
