"""Loss scaling, which keeps small float16 gradients from becoming zero."""

import inspect
import warnings
from collections.abc import Iterable
from typing import Any

import torchtwin
from torchtwin import Tensor
from torchtwin._core.layouts import strided

__all__ = ["GradScaler"]


def _float32(number: float) -> float:
    return float(torchtwin.tensor(number, dtype=torchtwin.float64).float())


def _grads(optimizer: Any) -> list[Tensor]:
    grads = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
    return [grad._values() if grad.layout is not strided else grad for grad in grads]


def _overflow_among(grads: list[Tensor]) -> bool:
    return not all(grad.isfinite().all() for grad in grads)


class GradScaler:
    """Scales a loss, unscales its gradients, skips steps that overflowed, and adapts the scale.

    For any device but "cpu" it disables itself, and then only passes calls on.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device != "cpu":
            warnings.warn(f"GradScaler: there is no {device} device, so it is disabled", stacklevel=2)
        self._enabled = enabled and device == "cpu"
        if self._enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError(
                f"GradScaler: needs backoff_factor < 1 < growth_factor, but got {backoff_factor} and {growth_factor}"
            )
        self._scale = _float32(init_scale)
        self._growth_factor = growth_factor
        self._backoff_factor = backoff_factor
        self._growth_interval = growth_interval
        self._growth_tracker = 0
        # By the id of each optimizer, since the last update.
        self._overflowed: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of several, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            return outputs * torchtwin.tensor(self._scale, dtype=torchtwin.float32)
        if not isinstance(outputs, Iterable) or isinstance(outputs, str):
            raise ValueError(f"GradScaler.scale: expected a tensor or several, got a {type(outputs).__name__}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, list | tuple) else scaled

    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale, at most once between updates."""
        if not self._enabled:
            return
        if id(optimizer) in self._overflowed:
            raise RuntimeError("GradScaler.unscale_: these gradients are already unscaled; call update() first")
        grads = _grads(optimizer)
        if any(grad.dtype == torchtwin.float16 for grad in grads):
            raise ValueError("GradScaler.unscale_: float16 gradients would underflow; keep parameters in float32")
        self._overflowed[id(optimizer)] = _overflow_among(grads)
        inverse = _float32(1 / self._scale) if self._scale else float("inf")
        with torchtwin.no_grad():
            for grad in grads:
                grad.mul_(inverse)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscale if need be, then step unless a gradient is infinite or NaN."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("GradScaler.step: a closure would make new gradients that are never unscaled")
        if id(optimizer) in self._stepped:
            raise RuntimeError("GradScaler.step: this optimizer has already stepped; call update() first")
        if getattr(optimizer, "_step_supports_amp_scaling", False):
            return self._step_scaled(optimizer, args, kwargs)
        if id(optimizer) not in self._overflowed:
            self.unscale_(optimizer)
        self._stepped.add(id(optimizer))
        return None if self._overflowed[id(optimizer)] else optimizer.step(*args, **kwargs)

    def _step_scaled(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """For an optimizer that unscales for itself. It takes the scaler, or reads `grad_scale` and `found_inf`."""
        is_scaled, overflowed = id(optimizer) not in self._overflowed, _overflow_among(_grads(optimizer))
        if "grad_scaler" in inspect.signature(optimizer.step).parameters:
            warnings.warn("GradScaler: a step's grad_scaler argument is deprecated", FutureWarning, stacklevel=3)
            kwargs["grad_scaler"] = self
        else:
            scale = torchtwin.tensor(self._scale, dtype=torchtwin.float32) * getattr(optimizer, "grad_scale", 1)
            optimizer.grad_scale = scale if is_scaled else None
            optimizer.found_inf = torchtwin.tensor(
                self._overflowed.get(id(optimizer), overflowed), dtype=torchtwin.float32
            )
        try:
            return optimizer.step(*args, **kwargs)
        finally:
            if "grad_scaler" not in kwargs:
                del optimizer.grad_scale, optimizer.found_inf
            self._overflowed.setdefault(id(optimizer), overflowed)
            self._stepped.add(id(optimizer))

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Shrink the scale after an overflow, or grow it after `growth_interval` steps without one."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale = _float32(float(new_scale))
        elif not self._overflowed:
            raise AssertionError("GradScaler.update: no gradients were checked; call step() first")
        elif any(self._overflowed.values()):
            self._scale, self._growth_tracker = _float32(self._scale * self._backoff_factor), 0
        else:
            self._growth_tracker = (self._growth_tracker + 1) % self._growth_interval
            if self._growth_tracker == 0 and (grown := _float32(self._scale * self._growth_factor)) != float("inf"):
                self._scale = grown
        self._overflowed.clear()
        self._stepped.clear()

    def is_enabled(self) -> bool:
        return self._enabled

    def get_scale(self) -> float:
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        return {key: getattr(self, name) for key, name in _SAVED.items()} if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("GradScaler.load_state_dict: the state is empty, as from a scaler that was disabled")
        vars(self).update({name: state_dict[key] for key, name in _SAVED.items()})


_SAVED = {
    key: "_" + key.lstrip("_")
    for key in ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")
}
