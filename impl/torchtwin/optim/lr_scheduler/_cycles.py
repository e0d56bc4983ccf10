"""Schedules that swing between a low and a high rate."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal

from ..optimizer import Optimizer
from ._base import LRScheduler, Rate, callable_state, check_optimizer, per_group, rates, set_rate


def _half_cosine(done: float, whole: float = 1) -> float:
    """Falls from 1 to 0 as `done` goes from 0 to `whole`.

    The angle is rounded in PyTorch's order, since a chained ReduceLROnPlateau can turn on a rate's last bit.
    """
    return (1 + math.cos(math.pi * done / whole)) / 2


def _keeps_momentum_in_betas(owner: object, optimizer: Optimizer) -> bool:
    if not {"momentum", "betas"} & optimizer.defaults.keys():
        raise ValueError(
            f"{type(owner).__name__}: {type(optimizer).__name__} has no momentum; pass cycle_momentum=False"
        )
    return "betas" in optimizer.defaults


def _set_momentum(group: dict[str, Any], momentum: float, in_betas: bool) -> None:
    group.update({"betas": (momentum, *group["betas"][1:])} if in_betas else {"momentum": momentum})


def _start_momentum(optimizer: Optimizer, lows: list[float], highs: list[float], in_betas: bool) -> None:
    for group, low, high in zip(optimizer.param_groups, lows, highs):
        _set_momentum(group, high, in_betas)
        group.update(max_momentum=high, base_momentum=low)


class CosineAnnealingLR(LRScheduler):
    """Follows a cosine from the starting rate down to `eta_min` in `T_max` epochs, and back up after them."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, epoch: int) -> float:
        return _half_cosine(epoch, self.T_max)

    def _closed_form(self, base: Rate) -> Rate:
        return self.eta_min + (base - self.eta_min) * self._height(self.last_epoch)

    def get_lr(self) -> list[Rate]:
        self._warn_outside_step()
        epoch, last = self.last_epoch, rates(self.optimizer)
        if self._is_initial:
            return last
        if self._step_count == 1 and epoch > 0:
            return [self._closed_form(base) for base in self.base_lrs]
        if (epoch - 1) % (2 * self.T_max) == self.T_max:
            # The trough has height 0, so no factor leads out of it.
            climb = (1 - math.cos(math.pi / self.T_max)) / 2
            return [rate + (base - self.eta_min) * climb for rate, base in zip(last, self.base_lrs, strict=True)]
        return [self.eta_min + (rate - self.eta_min) * (self._height(epoch) / self._height(epoch - 1)) for rate in last]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Follows a cosine down to `eta_min` and jumps back: after `T_0` epochs, then `T_mult` times as many, and so on."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        for name, value in (("T_0", T_0), ("T_mult", T_mult)):
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"CosineAnnealingWarmRestarts: {name} is {value!r}, but must be an int of at least 1")
        if not isinstance(eta_min, int | float):
            raise ValueError(f"CosineAnnealingWarmRestarts: eta_min is {eta_min!r}, but must be a number")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Rate]:
        self._warn_outside_step()
        return [self.eta_min + (base - self.eta_min) * _half_cosine(self.T_cur, self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Go on by one epoch, or to `epoch`, which may be a fraction."""
        if epoch is None and self.last_epoch >= 0:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            epoch = epoch or 0
            self._locate(epoch)
        self._move_to(math.floor(epoch))

    def _locate(self, epoch: float) -> None:
        if epoch < 0:
            raise ValueError(f"CosineAnnealingWarmRestarts: epoch is {epoch}, but must be at least 0")
        self.T_cur, self.T_i = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult


class CyclicLR(LRScheduler):
    """Moves the rate up and down in straight lines, and the momentum the other way (Smith, 2017)."""

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | list[float],
        max_lr: float | list[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: Literal["triangular", "triangular2", "exp_range"] = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: Literal["cycle", "iterations"] = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | list[float] = 0.8,
        max_momentum: float | list[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        lows = per_group("base_lr", base_lr, check_optimizer(self, optimizer))
        self.max_lrs = per_group("max_lr", max_lr, optimizer)
        if scale_fn is None:
            if mode not in ("triangular", "triangular2", "exp_range"):
                raise ValueError(f"CyclicLR: mode is {mode!r}, but must be triangular, triangular2 or exp_range")
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self.scale_mode, self._scale_fn_custom = mode, gamma, scale_mode, scale_fn
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.use_beta1 = _keeps_momentum_in_betas(self, optimizer)
            self.base_momentums = per_group("base_momentum", base_momentum, optimizer)
            self.max_momentums = per_group("max_momentum", max_momentum, optimizer)
        if last_epoch == -1:
            for group, low in zip(optimizer.param_groups, lows):
                set_rate(group, low)
            if cycle_momentum:
                _start_momentum(optimizer, self.base_momentums, self.max_momentums, self.use_beta1)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = lows

    def scale_fn(self, x: float) -> float:
        """The share of the full swing that is left at cycle or iteration `x`."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return self.gamma**x
        return 0.5 ** (x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[Rate]:
        self._warn_outside_step()
        finished, within = divmod(self.last_epoch, self.total_size)
        within /= self.total_size
        height = within / self.step_ratio if within <= self.step_ratio else (1 - within) / (1 - self.step_ratio)
        height *= self.scale_fn(int(finished) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            for group, low, high in zip(
                self.optimizer.param_groups, self.base_momentums, self.max_momentums, strict=True
            ):
                _set_momentum(group, high - (high - low) * height, self.use_beta1)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_scale_fn_custom": callable_state(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})
        if state_dict["_scale_fn_custom"] is not None:
            vars(self._scale_fn_custom).update(state_dict["_scale_fn_custom"])


# The keys of a group that hold the rate and the momentum at each turning point of a one-cycle schedule.
_START, _PEAK, _END = ("initial_lr", "max_momentum"), ("max_lr", "base_momentum"), ("min_lr", "max_momentum")


def _phases(total_steps: int, pct_start: float, three_phase: bool) -> list[dict[str, Any]]:
    climb = float(pct_start * total_steps)
    ends = [climb - 1, 2 * climb - 2, total_steps - 1] if three_phase else [climb - 1, total_steps - 1]
    turns = [_START, _PEAK, _START, _END] if three_phase else [_START, _PEAK, _END]
    return [
        {"end_step": end, "start_lr": start[0], "end_lr": stop[0], "start_momentum": start[1], "end_momentum": stop[1]}
        for end, start, stop in zip(ends, turns, turns[1:])
    ]


def _count(name: str, value: Any) -> int:
    if not isinstance(value, int) or value < 1:
        raise ValueError(
            f"OneCycleLR: {name} is {value!r}; give total_steps, or epochs and steps_per_epoch, as ints above 0"
        )
    return value


class OneCycleLR(LRScheduler):
    """Climbs once to `max_lr` and falls far below the start, with the momentum opposite (Smith and Topin, 2018)."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | list[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | list[float] = 0.85,
        max_momentum: float | list[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        peaks = per_group("max_lr", max_lr, check_optimizer(self, optimizer))
        if total_steps is None:
            total_steps = _count("epochs", epochs) * _count("steps_per_epoch", steps_per_epoch)
        self.total_steps = _count("total_steps", total_steps)
        if not isinstance(pct_start, float) or pct_start < 0 or pct_start > 1:
            raise ValueError(f"OneCycleLR: pct_start is {pct_start!r}, but must be a float in [0, 1]")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"OneCycleLR: anneal_strategy is {anneal_strategy!r}, but must be 'cos' or 'linear'")
        self._schedule_phases = _phases(total_steps, pct_start, three_phase)
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        if cycle_momentum:
            self.use_beta1 = _keeps_momentum_in_betas(self, optimizer)
            lows, highs = (
                per_group("base_momentum", base_momentum, optimizer),
                per_group("max_momentum", max_momentum, optimizer),
            )
            if last_epoch == -1:
                _start_momentum(optimizer, lows, highs, self.use_beta1)
        if last_epoch == -1:
            for group, peak in zip(optimizer.param_groups, peaks):
                group.update(initial_lr=peak / div_factor, max_lr=peak, min_lr=peak / div_factor / final_div_factor)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Rate]:
        self._warn_outside_step()
        if self.last_epoch > self.total_steps:
            raise ValueError(f"OneCycleLR: step {self.last_epoch} is past the {self.total_steps} of total_steps")
        begun, phase = 0, self._schedule_phases[0]
        for later in self._schedule_phases[1:]:
            if self.last_epoch > phase["end_step"]:
                begun, phase = phase["end_step"], later
        done = (self.last_epoch - begun) / (phase["end_step"] - begun)
        left = _half_cosine(done) if self._anneal_func_type == "cos" else 1 - done

        def between(group: dict[str, Any], what: str) -> Rate:
            start, end = group[phase[f"start_{what}"]], group[phase[f"end_{what}"]]
            return end + (start - end) * left

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                _set_momentum(group, between(group, "momentum"), self.use_beta1)
        return [between(group, "lr") for group in self.optimizer.param_groups]
