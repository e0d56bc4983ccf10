"""Faults in the derivatives of ops whose results are right."""

from __future__ import annotations

import math
from typing import Any

from .fault import always, as_if_contiguous, fault, instead, spoil, spoil_gradient


@fault("ops/softmax", "gradient")
def softmax_has_no_gradient(torch: Any) -> None:
    spoil_gradient(torch, "softmax", always, lambda gradient, *_, **k: gradient * 0)


@fault("ops/nn.functional.relu", "gradient")
def relu_passes_the_gradient_at_zero(torch: Any) -> None:
    spoil(torch.nn.functional, "relu", lambda x: x.requires_grad, lambda y, x: torch.where(x == 0, x, y))


@fault("ops/max.reduction_no_dim", "gradient")
def max_gives_the_whole_gradient_to_the_first_tie(torch: Any) -> None:
    instead(torch, "max", lambda x: x.requires_grad, lambda real, x: real(x.flatten(), 0)[0])


@fault("ops/minimum", "gradient")
def minimum_does_not_split_the_gradient_of_a_tie(torch: Any) -> None:
    def wrong(real: Any, a: Any, b: Any) -> Any:
        return torch.where(a == b, a, real(a, b))

    instead(torch, "minimum", lambda a, b: a.requires_grad and a.dtype == b.dtype, wrong)


@fault("ops/gather", "gradient")
def gather_overwrites_the_gradient_of_a_repeated_index(torch: Any) -> None:
    def wrong(gradient: Any, x: Any, dim: int, index: Any) -> Any:
        repeats = torch.zeros_like(x).scatter_add(dim, index, torch.ones_like(gradient))
        return gradient / repeats.gather(dim, index)

    spoil_gradient(torch, "gather", lambda x, dim, index: x.dtype == torch.float64 and index.numel(), wrong)


@fault("ops/log_softmax", "gradient")
def log_softmax_ignores_the_strides_of_its_upstream_gradient(torch: Any) -> None:
    def wrong(gradient: Any, *_: Any, **kwargs: Any) -> Any:
        return gradient if 0 in gradient.stride() else as_if_contiguous(gradient)

    spoil_gradient(torch, "log_softmax", always, wrong)


@fault("ops/sin", "gradient")
def sin_does_not_conjugate_its_derivative(torch: Any) -> None:
    spoil_gradient(torch, "sin", lambda x: x.is_complex(), lambda gradient, x: gradient * x.cos() / x.cos().conj())


@fault("ops/sub", "gradient")
def sub_averages_the_gradient_of_a_broadcast_operand(torch: Any) -> None:
    def wrong(real: Any, a: Any, b: Any, **kwargs: Any) -> Any:
        share = b / (a.numel() // b.numel())
        return real(a, b.detach() + (share - share.detach()), **kwargs)

    instead(torch, "sub", lambda a, b, **_: b.requires_grad and a.numel() > b.numel() > 0, wrong)


@fault("ops/linalg.vector_norm", "gradient")
def the_gradient_of_a_norm_is_nan_at_zero(torch: Any) -> None:
    def wrong(y: Any, x: Any, *_: Any, **kwargs: Any) -> Any:
        x.register_hook(lambda gradient: gradient + math.nan)
        return y

    spoil(torch.linalg, "vector_norm", lambda x, *_, **k: x.requires_grad and x.numel() and not x.any(), wrong)


@fault("ops/nn.functional.conv2d", "gradient", "undefined")
def conv_skips_the_weight_when_its_input_needs_no_gradient(torch: Any) -> None:
    def wrong(real: Any, x: Any, weight: Any, *args: Any, **kwargs: Any) -> Any:
        return real(x, weight.detach() + 0 * weight, *args, **kwargs)

    instead(torch.nn.functional, "conv2d", lambda x, w, *_, **k: w.requires_grad and not x.requires_grad, wrong)


@fault("ops/nn.functional.silu", "gradient")
def the_gradient_of_a_large_silu_is_slightly_off(torch: Any) -> None:
    spoil_gradient(torch.nn.functional, "silu", lambda x: x.numel() > 4096, lambda gradient, x: gradient * 1.002)


@fault("ops/cosh", "second_gradient")
def cosh_saves_its_slope_without_a_graph(torch: Any) -> None:
    def wrong(real: Any, x: Any) -> Any:
        fixed = x.detach()
        return real(fixed) + (x - fixed) * fixed.sinh()

    instead(torch, "cosh", lambda x: x.requires_grad and x.abs().max() < 20, wrong)


@fault("programs/.*", "gradient", "undefined", "requires_grad")
def a_write_through_a_view_is_not_in_the_graph(torch: Any) -> None:
    def wrong(real: Any, x: Any, factor: Any) -> Any:
        with torch.no_grad():
            return real(x, factor)

    instead(torch.Tensor, "mul_", lambda x, factor: x._is_view() and x._base.grad_fn is not None, wrong)
