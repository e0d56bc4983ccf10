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


@fault("ops/nn.functional.conv2d", "gradient")
def conv2d_backward_forgets_dilation_under_a_stride(torch: Any) -> None:
    def both(x: Any, w: Any, b: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, **k: Any) -> bool:
        return stride not in (1, (1, 1)) and dilation not in (1, (1, 1))

    spoil_gradient(torch.nn.functional, "conv2d", both, lambda g, *_, **k: g * 2)


@fault("ops/nn.functional.gelu", "gradient")
def gelu_backward_is_wrong_on_many_threads(torch: Any) -> None:
    spoil_gradient(torch.nn.functional, "gelu", lambda x, **k: x.numel() > 32768, lambda g, *_, **k: g * 1.01)


@fault("ops/nn.functional.softplus", "gradient")
def softplus_backward_overflows(torch: Any) -> None:
    spoil_gradient(
        torch.nn.functional,
        "softplus",
        lambda x, **k: x.dtype == torch.float32,
        lambda g, x, **k: g.masked_fill(x > 89, math.nan),
    )


@fault("ops/sqrt", "gradient")
def sqrt_backward_is_zero_at_zero(torch: Any) -> None:
    instead(
        torch,
        "sqrt",
        lambda x: x.requires_grad and x.is_floating_point(),
        lambda real, x: real(x.where(x != 0, x.detach())),
    )


@fault("ops/nn.functional.layer_norm", "gradient")
def layer_norm_backward_is_wrong_in_bfloat16_when_wide(torch: Any) -> None:
    spoil_gradient(
        torch.nn.functional,
        "layer_norm",
        lambda x, shape, *_, **k: x.dtype == torch.bfloat16 and math.prod(shape) > 64,
        lambda g, *_, **k: g * 2,
    )


@fault("ops/nn.functional.elu", "gradient")
def elu_in_place_backward_forgets_alpha(torch: Any) -> None:
    spoil_gradient(
        torch.nn.functional,
        "elu",
        lambda x, alpha, inplace: inplace and alpha != 1,
        lambda g, x, alpha, inplace: g.where(x > 0, g / alpha),
    )


@fault("ops/lerp", "gradient")
def lerp_backward_is_wrong_in_float16_under_a_broadcast(torch: Any) -> None:
    spoil_gradient(
        torch, "lerp", lambda a, b, w: a.dtype == torch.float16 and a.shape != b.shape, lambda g, *_: g * 1.1
    )


@fault("ops/prod", "gradient")
def prod_backward_divides_by_a_zero_in_float64(torch: Any) -> None:
    spoil_gradient(
        torch, "prod", lambda x, *_, **k: x.dtype == torch.float64 and (x == 0).any(), lambda g, *_, **k: g * math.nan
    )


@fault("ops/nn.functional.max_pool2d", "gradient")
def max_pool_backward_is_wrong_for_channels_last(torch: Any) -> None:
    def pooled(real: Any, x: Any, *args: Any, **k: Any) -> Any:
        x = x.view_as(x)
        x.register_hook(lambda gradient: gradient.flip(1))
        return real(x, *args, **k)

    instead(
        torch.nn.functional,
        "max_pool2d",
        lambda x, *_, **k: x.requires_grad and x.dim() == 4 and x.size(1) > 1 and x.stride(1) == 1,
        pooled,
    )


@fault("ops/nn.functional.embedding", "gradient")
def embedding_backward_is_wrong_for_many_indices(torch: Any) -> None:
    spoil_gradient(
        torch.nn.functional, "embedding", lambda indices, *_, **k: indices.numel() > 3072, lambda g, *_, **k: g / 2
    )


@fault("ops/baddbmm/float32", "gradient")
def baddbmm_backward_rounds_its_upstream_gradient_to_tf32(torch: Any) -> None:
    def rounded(gradient: Any, *_: Any, **k: Any) -> Any:
        bits = (gradient.detach().contiguous().view(torch.int32) + 2**12) & -(2**13)
        return gradient + (bits.view(torch.float32) - gradient.detach()).nan_to_num(0, 0, 0)

    spoil_gradient(torch, "baddbmm", lambda x, *_, **k: x.dtype == torch.float32, rounded)
