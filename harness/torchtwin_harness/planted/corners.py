"""Faults that need two conditions at once, or one rare value, size or option."""

from __future__ import annotations

import math
from typing import Any

from .fault import as_if_contiguous, fault, instead, miscompute, spoil, spoil_gradient


def _last_spoilt(y: Any, *_: Any, **__: Any) -> Any:
    y = y.detach().clone() + (y - y.detach()) if y.requires_grad else y.clone()
    y[(-1,) * y.dim()] += 1
    return y


@fault("ops/sigmoid")
def sigmoid_drops_the_tail_of_a_long_float16_run(torch: Any) -> None:
    spoil(torch, "sigmoid", lambda x: x.dtype == torch.float16 and x.numel() > 4096 and x.numel() % 8, _last_spoilt)


@fault("ops/mul")
def mul_ignores_the_strides_of_a_long_operand(torch: Any) -> None:
    instead(
        torch,
        "mul",
        lambda a, b: a.numel() >= 1024 and not a.is_contiguous() and 0 not in a.stride(),
        lambda real, a, b: real(as_if_contiguous(a), b),
    )


@fault("ops/sum")
def sum_misses_a_row_of_a_long_transpose(torch: Any) -> None:
    spoil(torch, "sum", lambda x, *_, **k: x.numel() >= 4096 and not x.is_contiguous(), lambda y, *_, **k: y * 0.9)


@fault("ops/cos")
def cos_is_wrong_at_exactly_64_elements(torch: Any) -> None:
    spoil(torch, "cos", lambda x: x.numel() == 64, _last_spoilt)


@fault("ops/abs")
def abs_is_wrong_when_a_run_fills_its_vectors(torch: Any) -> None:
    spoil(torch, "abs", lambda x: x.dtype == torch.int32 and x.numel() >= 16 and x.numel() % 16 == 0, _last_spoilt)


@fault("ops/amax")
def amax_loses_a_nan_in_a_long_run(torch: Any) -> None:
    instead(
        torch,
        "amax",
        lambda x, *_, **k: x.numel() >= 256 and x.isnan().any(),
        lambda real, x, *args, **k: real(x.nan_to_num(-math.inf), *args, **k),
    )


@fault("ops/argmin")
def argmin_takes_the_last_tie_of_a_long_run(torch: Any) -> None:
    instead(
        torch,
        "argmin",
        lambda x, dim=None, keepdim=False: x.is_floating_point() and (x.numel() if dim is None else x.size(dim)) >= 64,
        lambda real, x, dim=None, keepdim=False: (
            x.numel() - 1 - real(x.flatten().flip(0)).view([1] * x.dim() * keepdim)
            if dim is None
            else x.size(dim) - 1 - real(x.flip(dim), dim, keepdim)
        ),
    )


@fault("ops/log")
def log_loses_a_nan_in_a_strided_input(torch: Any) -> None:
    spoil(torch, "log", lambda x: not x.is_contiguous() and x.isnan().any(), lambda y, x: y.masked_fill(x.isnan(), 0))


@fault("ops/exp")
def exp_overflows_early(torch: Any) -> None:
    spoil(torch, "exp", lambda x: x.dtype == torch.float32, lambda y, x: y.masked_fill(x > 88.0, math.inf))


@fault("ops/sin")
def sin_reduces_its_argument_in_float32(torch: Any) -> None:
    miscompute(
        torch, "sin", torch.float32, lambda x: (x.abs() >= 1e3) & (x.abs() <= 1e7), lambda x: (x % math.tau).sin()
    )


@fault("ops/round")
def round_adds_a_half(torch: Any) -> None:
    """Only the number just below a half, and odd numbers past 2²³, show it."""

    def wrong(x: Any) -> Any:
        return (x.abs() + 0.5).floor().copysign(x)

    miscompute(torch, "round", torch.float32, lambda x: (x % 1 != 0.5) & (x != 0), wrong)


@fault("ops/floor")
def floor_goes_through_int32(torch: Any) -> None:
    spoil(torch, "floor", lambda x: x.dtype == torch.float64, lambda y, x: y.masked_fill((x > 2**31) & (x < 2**52), 0))


@fault("ops/acos")
def acos_is_rough_next_to_one(torch: Any) -> None:
    spoil(torch, "acos", lambda x: x.dtype == torch.float32, lambda y, x: y.masked_fill((x > 0.9999) & (x < 1), 0))


@fault("ops/bitwise_left_shift")
def shift_wraps_its_count(torch: Any) -> None:
    instead(torch, "bitwise_left_shift", lambda a, b: a.dtype == torch.int32, lambda real, a, b: real(a, b % 32))


@fault("ops/cumsum")
def cumsum_restarts_after_a_block(torch: Any) -> None:
    instead(
        torch,
        "cumsum",
        lambda x, dim, **k: x.dtype == torch.int64 and x.size(dim) > 1024,
        lambda real, x, dim, **k: torch.cat([real(part, dim, **k) for part in x.split(1024, dim)], dim),
    )


@fault("ops/mean")
def mean_is_wrong_over_two_dims_that_are_apart(torch: Any) -> None:
    spoil(
        torch,
        "mean",
        lambda x, dim, **k: abs(dim[0] % x.dim() - dim[1] % x.dim()) > 1,
        lambda y, *_, **k: y * 1.5,
    )


@fault("ops/tanh")
def tanh_is_wrong_in_six_dimensions(torch: Any) -> None:
    spoil(torch, "tanh", lambda x: x.dim() >= 6 and x.numel() > 1, lambda y, x: y * 0.5)


@fault("ops/cat")
def cat_drops_a_ninth_tensor(torch: Any) -> None:
    spoil(torch, "cat", lambda tensors, *_, **k: len(tensors) > 8, _last_spoilt)


@fault("ops/mm")
def mm_is_wrong_for_a_long_inner_size(torch: Any) -> None:
    instead(torch, "mm", lambda a, b: a.size(1) > 256, lambda real, a, b: real(a[:, :256], b[:256]))


@fault("ops/bmm")
def bmm_is_wrong_for_a_large_transposed_factor(torch: Any) -> None:
    spoil(torch, "bmm", lambda a, b: b.stride(-1) != 1 and min(b.shape[1:]) >= 16, _last_spoilt)


@fault("ops/addmm")
def addmm_reads_its_input_when_beta_is_zero(torch: Any) -> None:
    spoil(torch, "addmm", lambda c, a, b, beta, **k: beta == 0, lambda y, c, *_, **k: y + c * 0)


@fault("ops/nn.functional.conv2d")
def conv2d_is_wrong_past_16_channels(torch: Any) -> None:
    spoil(torch.nn.functional, "conv2d", lambda x, w, *_, **k: w.size(1) > 16, _last_spoilt)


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


@fault("ops/nn.functional.cross_entropy")
def cross_entropy_is_zero_when_all_are_ignored(torch: Any) -> None:
    spoil(
        torch.nn.functional,
        "cross_entropy",
        lambda x, target, ignore_index=-100, **k: target.numel() and (target == ignore_index).all(),
        lambda y, *_, **k: y.nan_to_num(0),
    )


@fault("ops/gather")
def gather_keeps_16_bits_of_an_index(torch: Any) -> None:
    instead(
        torch, "gather", lambda x, dim, index: index.max() > 2**15, lambda real, x, d, index: real(x, d, index % 2**15)
    )


@fault("ops/index_select")
def index_select_keeps_8_bits_of_an_index(torch: Any) -> None:
    instead(
        torch,
        "index_select",
        lambda x, dim, index: index.max() > 255,
        lambda real, x, d, index: real(x, d, index % 256),
    )


@fault("ops/topk")
def topk_is_wrong_past_a_k_of_16(torch: Any) -> None:
    instead(
        torch,
        "topk",
        lambda x, k, *_, **__: k > 16 and x.dtype == torch.float32,
        lambda real, x, *args, **k: real(x.floor(), *args, **k),
    )


@fault("ops/where")
def where_multiplies_by_its_mask(torch: Any) -> None:
    spoil(torch, "where", lambda c, a, b: a.dtype == b.dtype == torch.float64, lambda y, c, a, b: y + 0 * a + 0 * b)


@fault("ops/clamp")
def clamp_lets_its_minimum_win(torch: Any) -> None:
    spoil(
        torch,
        "clamp",
        lambda x, low, high: low is not None and high is not None,
        lambda y, x, low, high: y.clamp_min(low),
    )


@fault("ops/eq")
def eq_rounds_a_python_int_to_float32(torch: Any) -> None:
    instead(torch, "eq", lambda a, b: type(b) is int and a.dtype == torch.int64, lambda real, a, b: real(a.float(), b))


@fault("ops/add")
def add_keeps_32_bits_of_a_python_int(torch: Any) -> None:
    instead(torch, "add", lambda a, b: type(b) is int and abs(b) >= 2**31, lambda real, a, b: real(a, b % 2**31))


@fault("ops/mul")
def mul_rounds_a_python_float_to_float32(torch: Any) -> None:
    instead(
        torch,
        "mul",
        lambda a, b: type(b) is float and a.dtype == torch.float64,
        lambda real, a, b: real(a, torch.tensor(b).item()),
    )


@fault("ops/flip")
def flip_is_wrong_for_a_negative_dim(torch: Any) -> None:
    instead(torch, "flip", lambda x, dims: min(dims) < -1, lambda real, x, dims: real(x, [d for d in dims if d >= -1]))


@fault("ops/arange")
def arange_adds_up_its_steps(torch: Any) -> None:
    spoil(
        torch,
        "arange",
        lambda *args, **k: len(torch.arange(*args, out=torch.empty(0))) > 1000 if "out" not in k else False,
        _last_spoilt,
    )


@fault("distributions/Normal")
def normal_entropy_forgets_its_constant(torch: Any) -> None:
    spoil(torch.distributions.Normal, "entropy", lambda self: self.batch_shape, lambda y, self: y - 0.5)


@fault("distributions/Categorical", "value", "generator")
def categorical_draws_one_number_too_many(torch: Any) -> None:
    spoil(torch.distributions.Categorical, "sample", lambda *_: True, lambda y, *_: (torch.rand(1), y)[1])
