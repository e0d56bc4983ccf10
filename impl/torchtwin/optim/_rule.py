"""The one loop over groups and parameters. An optimizer adds its named state and its update rule."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

import torchtwin
from torchtwin import _C, Tensor

from ._options import Limit, Options, check_options, numeric
from .optimizer import Optimizer, ParamsT

State = dict[str, Any]
Buffers = tuple[str | None, ...]
Scale = Any
"""A number, or in a differentiable step a 0-dim tensor."""

# What checkpoints from before an option existed mean by its absence.
_LATER_OPTIONS = {"foreach": None, "fused": None} | dict.fromkeys(
    ("maximize", "differentiable", "capturable", "amsgrad", "nesterov", "centered", "decoupled_weight_decay"), False
)


class RuleOptimizer(Optimizer):
    """An optimizer that updates each parameter from its own gradient and state."""

    _limits: ClassVar[Mapping[str, Limit]]
    _scalars: ClassVar[tuple[str, ...]] = ("step",)
    """The entries of the state that are 0-dim tensors."""
    _kernel: ClassVar[str | None] = None
    """The fused form of `_update` in csrc/kernels/optimizers.h, which reads `_buffers` and `_coefficients`."""
    _takes_dense: ClassVar[bool] = True
    _takes_sparse: ClassVar[bool] = False
    _takes_complex: ClassVar[bool] = True

    def __init__(self, params: ParamsT, options: Options) -> None:
        check_options(type(self).__name__, options, self._limits)
        super().__init__(params, options)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            for option in _LATER_OPTIONS.keys() & self.defaults.keys():
                group.setdefault(option, _LATER_OPTIONS[option])
            for entries in filter(None, map(self.state.get, group["params"])):
                for name in self._scalars:
                    if isinstance(entries.get(name), int | float):
                        entries[name] = scalar(entries[name])

    def _buffers(self, options: Options) -> Buffers:
        """The entries of the state that have the parameter's shape, with None for those that the options leave out."""
        raise NotImplementedError

    def _new_state(self, param: Tensor, options: Options) -> State:
        """A parameter's state before its first step."""
        return zero_state(param, *filter(None, self._buffers(options)))

    def _coefficients(self, state: State, options: Options) -> tuple[Any, ...]:
        """The numbers of this step that all elements share. It is called once a step, and may move scalars on."""
        raise NotImplementedError

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        """Change `param` and `state` in place. `grad` points uphill and must be left as it is."""
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient, after calling `closure`, whose result is returned."""
        loss = None
        if closure is not None:
            with torchtwin.enable_grad():
                loss = closure()
        differentiable = bool(self.defaults.get("differentiable"))
        with torchtwin.set_grad_enabled(differentiable):
            for group in self.param_groups:
                self._step_group(group, differentiable)
        return loss

    def _step_group(self, group: Options, differentiable: bool) -> None:
        options, params = numeric(group, differentiable), group["params"]
        kernel = None if differentiable or group.get("differentiable") else self._kernel
        if group.get("fused") and any(param.is_meta and param.grad is not None for param in params):
            raise RuntimeError(f"{type(self).__name__}: a fused step needs params on the CPU, not on the meta device")
        if kernel is None or group.get("capturable") or _C._has_sparse_or_complex_grad(params):
            params = [param for param in params if param.grad is not None]
            self._check_step(params, group)
        plain = partial(self._step_param, options)
        if kernel is None:
            for param in params:
                plain(param)
        else:
            advance = partial(self._advance, options)
            _C._fused_step(kernel, params, self.state, self._buffers(options), self._scalars, advance, plain)

    def _advance(self, options: Options, state: State) -> tuple[Any, ...]:
        """Count a fused step, and give its numbers."""
        if self._scalars:
            state["step"].add_(1)
        decay = options.get("weight_decay", 0)
        decays = (0, 1 - options["lr"] * decay) if options.get("decoupled_weight_decay") else (decay, 1)
        return -1 if options["maximize"] else 1, *decays, *self._coefficients(state, options)

    def _check_step(self, params: list[Tensor], group: Options) -> None:
        """Refuse a group before any of its parameters has moved."""
        owner, fused = type(self).__name__, group.get("fused")
        for param in params:
            assert param.grad is not None
            if param.grad.is_sparse and (fused or not self._takes_sparse):
                raise RuntimeError(
                    f"{owner}: got a sparse gradient; SparseAdam, and unfused SGD and Adagrad take those"
                )
            if not param.grad.is_sparse and not self._takes_dense:
                raise RuntimeError(f"{owner}: got a dense gradient; Adam takes those")
            if param.is_complex() and (fused or not self._takes_complex):
                raise RuntimeError(
                    f"{owner}: {'a fused' if fused else 'the'} step needs real params, not {param.dtype}"
                )
        if params and group.get("capturable") and not fused:
            raise AssertionError(f"{owner}: capturable=True needs an accelerator, but the params are on the CPU")
        if params and group.get("foreach") and group.get("differentiable"):
            raise AssertionError(f"{owner}: foreach=True excludes differentiable=True; choose one")

    def _step_param(self, options: Options, param: Tensor) -> None:
        grad = param.grad
        assert grad is not None
        state = self.state[param]
        if not state:
            state.update(self._new_state(param, options))
        if options.get("maximize"):
            grad = -grad
        if "step" in state:
            state["step"] += 1
        if param.is_complex() and not grad.is_sparse:
            # The real and imaginary parts are separate coordinates, each with moments of its own.
            state = {name: real_pairs(value) for name, value in state.items()}
            param, grad = real_pairs(param), real_pairs(grad.resolve_conj())
        self._update(param, grad, state, options)


def real_pairs(value: Any) -> Any:
    """A complex tensor as a view of its real and imaginary parts; anything else as it is."""
    return torchtwin.view_as_real(value) if isinstance(value, Tensor) and value.is_complex() else value


def scalar(value: float) -> Tensor:
    """A 0-dim entry of the state: float32, unless the default dtype is wider."""
    wide = torchtwin.get_default_dtype() == torchtwin.float64
    return torchtwin.tensor(float(value), dtype=torchtwin.float64 if wide else torchtwin.float32)


def zero_state(param: Tensor, *names: str) -> State:
    """A step count, and under each name zeros laid out like `param`."""
    return {"step": scalar(0), **{name: torchtwin.zeros_like(param) for name in names}}


def filled_like(param: Tensor, value: float) -> Tensor:
    """`value` in every coordinate, the imaginary ones too."""
    return torchtwin.full_like(param, complex(value, value) if param.is_complex() else value)


def add_scaled(total: Tensor, term: Tensor, scale: Scale) -> Tensor:
    """total += scale · term"""
    return total.add_(term.clone() * scale) if isinstance(scale, Tensor) else total.add_(term, alpha=scale)


def add_quotient(total: Tensor, above: Tensor, below: Tensor, scale: Scale) -> Tensor:
    """total += scale · above / below"""
    if torchtwin.is_grad_enabled():
        # The graph keeps `above`, which the next step overwrites.
        return total.add_(above.clone() / below * scale)
    return total.addcdiv_(above, below, value=scale)


def average_square(average: Tensor, value: Tensor, decay: Scale) -> Tensor:
    """average = decay · average + (1 − decay) · value²"""
    if isinstance(decay, Tensor):
        return average.lerp_(value * value, 1 - decay)
    return average.mul_(decay).addcmul_(value, value, value=1 - decay)


def decayed(param: Tensor, grad: Tensor, options: Options) -> Tensor:
    """Apply weight decay, to `param` if it is decoupled and else to the gradient that is returned."""
    decay = options["weight_decay"]
    if decay == 0:
        return grad
    if grad.is_sparse:
        raise RuntimeError(f"step: weight_decay={decay} would fill in a sparse gradient; set it to 0")
    if options.get("decoupled_weight_decay"):
        param.mul_(1 - options["lr"] * decay)
        return grad
    return add_scaled(grad.clone(), param, decay)


def raise_to(peak: Tensor, value: Tensor) -> Tensor:
    """peak = max(peak, value)"""
    if torchtwin.is_grad_enabled():
        return peak.copy_(peak.clone().maximum(value.clone()))
    return peak.copy_(peak.maximum(value))
