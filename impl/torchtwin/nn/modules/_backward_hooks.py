"""Backward hooks of a module, which listen at identity nodes put around one call of it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from torchtwin import Tensor
from torchtwin.autograd import Function

Grads = tuple[Any, ...]


class BackwardHookFunction(Function):
    """The identity, for the sake of its node."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.mark_non_differentiable(*(tensor for tensor in tensors if not tensor.requires_grad))
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Grads:
        return grads


def _tap(values: tuple[Any, ...], listener: Callable[[Grads], Grads | None], incoming: bool) -> tuple[Any, ...] | None:
    """`values` with their tensors passed through one node, or None if none needs a gradient.

    The listener sees one gradient for each value, and may replace them. With `incoming` it sees them as they reach
    the node, where an unused value has None; otherwise as they leave it.
    """
    places = [place for place, value in enumerate(values) if isinstance(value, Tensor)]
    if not any(values[place].requires_grad for place in places):
        return None
    count = len(values)

    def on_backward(leaving: Grads, arriving: Grads) -> Grads | None:
        known = dict(zip(places, arriving if incoming else leaving))
        changed = listener(tuple(known.get(place) for place in range(count)))
        return None if changed is None else tuple(changed[place] for place in places)

    tapped = dict(zip(places, BackwardHookFunction.apply(*(values[place] for place in places))))
    next(tensor.grad_fn for tensor in tapped.values() if tensor.grad_fn is not None).register_hook(on_backward)
    items = [tapped.get(place, value) for place, value in enumerate(values)]
    return tuple(items) if type(values) is tuple else type(values)(*items)


def _replaced(grads: Grads, result: Grads | None) -> Grads:
    if result is not None and len(result) != len(grads):
        raise RuntimeError(f"a backward hook returned {len(result)} gradients where {len(grads)} are needed")
    return grads if result is None else tuple(result)


class BackwardTaps:
    """The full backward hooks of one call."""

    def __init__(self, module: Any, before: list[Callable[..., Any]], after: list[Callable[..., Any]]) -> None:
        self.module, self.before, self.after = module, before, after
        self.grad_output: Grads | None = None
        self.input_count = 0
        self.inputs_tapped = False

    def tap_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        tapped = _tap(args, self._at_inputs, incoming=False)
        self.input_count, self.inputs_tapped = len(args), tapped is not None
        return tapped or args

    def tap_output(self, output: Any) -> Any:
        if isinstance(output, tuple):
            return _tap(output, self._at_output, incoming=True) or output
        if not isinstance(output, Tensor):
            kind = type(output).__name__
            warnings.warn(f"backward hooks need a tensor or a tuple as the output, but it is a {kind}", stacklevel=4)
        return (_tap((output,), self._at_output, incoming=True) or (output,))[0]

    def _at_output(self, grads: Grads) -> Grads:
        for hook in self.before:
            grads = _replaced(grads, hook(self.module, grads))
        self.grad_output = grads
        if not self.inputs_tapped:
            if self.after:
                warnings.warn("no input needs a gradient, so the backward hook sees the output's alone", stacklevel=2)
            if any(grad is not None for grad in self._at_inputs((None,) * self.input_count) or ()):
                raise RuntimeError("a backward hook returned a gradient, but no input of the module needs one")
        return grads

    def _at_inputs(self, grads: Grads) -> Grads | None:
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is None:
            # A double backward can reach the inputs without passing the output.
            return None
        for hook in self.after:
            grads = _replaced(grads, hook(self.module, grads, grad_output))
        return grads


def attach_legacy_hooks(module: Any, hooks: list[Callable[..., Any]], output: Any) -> None:
    """Put the hooks on the node that made the output's first tensor."""
    while not isinstance(output, Tensor):
        is_mapping = isinstance(output, Mapping)
        output = next(item for item in output.values() if isinstance(item, Tensor)) if is_mapping else output[0]
    if output.grad_fn is not None:
        warnings.warn(
            "a legacy backward hook sees only the module's last op: use register_full_backward_hook",
            FutureWarning,
            stacklevel=4,
        )
        for hook in hooks:
            output.grad_fn.register_hook(partial(hook, module))
