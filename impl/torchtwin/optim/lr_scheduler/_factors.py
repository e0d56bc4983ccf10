"""Schedules that multiply a rate. All but `LambdaLR` build on the last rate, so several can share an optimizer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from ..optimizer import Optimizer
from ._base import LRScheduler, Rate, callable_state, per_group, rates

_Lambda = Callable[[int], float]


class _ByFunction(LRScheduler):
    def __init__(self, optimizer: Optimizer, lr_lambda: _Lambda | list[_Lambda], last_epoch: int = -1) -> None:
        self.lr_lambdas = per_group("lr_lambda", lr_lambda, optimizer)
        for function in self.lr_lambdas:
            if not callable(function):
                raise TypeError(f"{type(self).__name__}: lr_lambda must be callable, not a {type(function).__name__}")
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"lr_lambdas": [callable_state(function) for function in self.lr_lambdas]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})
        for function, saved in zip(self.lr_lambdas, state_dict["lr_lambdas"]):
            if saved is not None:
                vars(function).update(saved)


class LambdaLR(_ByFunction):
    """The starting rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[Rate]:
        self._warn_outside_step()
        return [base * scale(self.last_epoch) for base, scale in zip(self.base_lrs, self.lr_lambdas, strict=True)]


class MultiplicativeLR(_ByFunction):
    """The last rate times `lr_lambda(epoch)`."""

    def get_lr(self) -> list[Rate]:
        self._warn_outside_step()
        last = rates(self.optimizer)
        if self._is_initial:
            return last
        return [rate * scale(self.last_epoch) for rate, scale in zip(last, self.lr_lambdas, strict=True)]


class _ByFactor(LRScheduler):
    def _factor(self, epoch: int) -> float:
        """What takes the rate of the epoch before to this one's."""
        raise NotImplementedError

    def get_lr(self) -> list[Rate]:
        self._warn_outside_step()
        factor = self._factor(self.last_epoch)
        return [rate * factor for rate in rates(self.optimizer)]


class StepLR(_ByFactor):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1

    def _closed_form(self, base: Rate) -> Rate:
        return base * self.gamma ** (self.last_epoch // self.step_size)


class MultiStepLR(_ByFactor):
    """Multiplies the rate by `gamma` at each milestone, as often as it is listed."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** self.milestones[epoch] if epoch in self.milestones else 1

    def _closed_form(self, base: Rate) -> Rate:
        return base * self.gamma ** sum(count for epoch, count in self.milestones.items() if epoch <= self.last_epoch)


class ConstantLR(_ByFactor):
    """Holds the rate at `factor` of itself for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        if factor < 0 or factor > 1:
            raise ValueError(f"ConstantLR: factor is {factor}, but must be in [0, 1]")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        if epoch == 0:
            return self.factor
        return 1 / self.factor if epoch == self.total_iters else 1

    def _closed_form(self, base: Rate) -> Rate:
        return base * (self.factor if self.last_epoch < self.total_iters else 1)


class LinearLR(_ByFactor):
    """Scales the rate by a factor that goes straight from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if start_factor <= 0 or start_factor > 1:
            raise ValueError(f"LinearLR: start_factor is {start_factor}, but must be in (0, 1]")
        if end_factor < 0 or end_factor > 1:
            raise ValueError(f"LinearLR: end_factor is {end_factor}, but must be in [0, 1]")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _level(self, epoch: int) -> float:
        done = min(epoch, self.total_iters) / self.total_iters
        return self.start_factor * (1 - done) + self.end_factor * done

    def _factor(self, epoch: int) -> float:
        if epoch == 0:
            return self.start_factor
        return 1 if self._is_initial or epoch > self.total_iters else self._level(epoch) / self._level(epoch - 1)

    def _closed_form(self, base: Rate) -> Rate:
        return base * self._level(self.last_epoch)


class ExponentialLR(_ByFactor):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma

    def _closed_form(self, base: Rate) -> Rate:
        return base * self.gamma**self.last_epoch


class PolynomialLR(_ByFactor):
    """Scales the rate by the share of `total_iters` that is left, raised to `power`."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _left(self, epoch: int) -> float:
        return 1 - min(epoch, self.total_iters) / self.total_iters

    def _factor(self, epoch: int) -> float:
        if self._is_initial or epoch > self.total_iters:
            return 1
        return (self._left(epoch) / self._left(epoch - 1)) ** self.power

    def _closed_form(self, base: Rate) -> Rate:
        return base * self._left(self.last_epoch) ** self.power
