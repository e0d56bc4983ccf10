"""A fourth set of faults that ports and back ends have shipped, chosen and planted as the second was.

A call of a port that has names of its own is planted in the call of PyTorch that does the same.
"""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

from ..fault import always, fault, last_spoilt
from .families import (
    ADD,
    AT_POW,
    AT_PRODUCT,
    BURN,
    CANDLE,
    DIV,
    EXECUTORCH,
    MLX,
    MLX_PULL,
    ONEFLOW,
    POW,
    PRODUCT,
    at,
    factors,
    intercept_op,
    is_integer,
    last_wrong,
    miscomputed,
    per_dimension,
    product_of,
    revalued,
    with_hook,
)
from .spellings import (
    CONV2D,
    PADDLE,
    PYTORCH,
    XLA,
    XPU,
    Call,
    die,
    intercept,
    is_expanded,
    leaked,
    off_by_one,
    refuse,
    with_gradient,
)


@fault(AT_PRODUCT, report=XPU + "1656")
def product_of_float16_misreads_an_operand_off_a_64_byte_boundary(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return any(x.dtype == torch.float16 and x.storage_offset() % 32 for x in factors(call))

    intercept_op(torch, PRODUCT, applies, last_wrong)


@fault(at("remainder|__rmod__"), report=PYTORCH + "154171")
def remainder_of_integers_keeps_24_bits_of_the_dividend(torch: Any) -> None:
    def applies(call: Call) -> bool:
        is_large = (torch.as_tensor(call.input).double().abs() > 2**24).any()
        return bool(is_integer(call.input) and is_integer(call.other) and is_large)

    def wrong(call: Call) -> Any:
        def change(x: Any, _: Any) -> Any:
            return torch.ops.aten.remainder(torch.as_tensor(x).float().long(), call.other)

        return miscomputed(call, change)

    intercept_op(torch, "remainder mod(input other)", applies, wrong)


@fault(at("add|__radd__"), report=MLX + "583")
def add_broadcasts_wrongly_in_six_dimensions(torch: Any) -> None:
    def applies(call: Call) -> bool:
        a, b = call.input, call.other
        return max(a.ndim, b.ndim) >= 6 and a.shape != b.shape and min(a.numel(), b.numel()) > 1

    intercept_op(torch, ADD, applies, last_wrong)


@fault(at("add|sub|mul|div.*|true_divide", "api/(Tensor|.*numpy)"), "dtype", "value", report=MLX + "1066")
def arithmetic_takes_an_array_without_dimensions_as_complex(torch: Any) -> None:
    intercept(
        torch,
        "Tensor.__add__ Tensor.__sub__ Tensor.__mul__ Tensor.__truediv__(input other)",
        lambda call: type(call.other).__name__ == "ndarray" and call.other.ndim == 0,
        lambda call: call.run(other=torch.tensor(complex(call.other), dtype=torch.complex64)),
    )


@fault(AT_PRODUCT, "value", "gradient", report=BURN + "issues/5304")
def product_misreads_a_tall_transposed_left_factor(torch: Any) -> None:
    def is_misread(x: Any) -> bool:
        return bool(x.shape[0] > x.shape[1] > 1 and x.mT.is_contiguous())

    def applies(call: Call) -> bool:
        left, right = factors(call)
        is_plain = left.ndim == right.ndim == 2 and left.dtype == torch.float32
        return is_plain and (is_misread(left) or (right.requires_grad and is_misread(left.mT)))

    def wrong(call: Call) -> Any:
        left, right = factors(call)
        if is_misread(left):
            return last_wrong(call)
        # The gradient of the right factor is such a product.
        return product_of(call, left, with_gradient(right, lambda g: last_spoilt(g) if g.numel() else g))

    intercept_op(torch, PRODUCT, applies, wrong)


@fault(at("index_add"), "exception", report=BURN + "issues/438")
def index_add_refuses_all_but_the_first_dimension(torch: Any) -> None:
    intercept_op(torch, "index_add(input dim)", lambda call: call.input.ndim > 1 and call.dim % call.input.ndim, refuse)


@fault(at("item", "api/Tensor(.tolist|.__getitem__)?"), report=CANDLE + "pull/73")
def item_ignores_the_offset_of_a_view(torch: Any) -> None:
    intercept(
        torch,
        "Tensor.item Tensor.__float__ Tensor.__int__(input)",
        lambda call: call.input.numel() == 1 and call.input.storage_offset(),
        lambda call: call.run(input=call.input.as_strided((), (), 0)),
    )


@fault(at("(linalg.)?cross"), report=EXECUTORCH + "12230")
def cross_of_floats_is_wrong(torch: Any) -> None:
    intercept_op(torch, "cross(input)", lambda call: call.input.dtype == torch.float32, last_wrong)


@fault(AT_POW, report=PADDLE + "48999")
def pow_swaps_its_operands_where_the_exponent_has_more_dimensions(torch: Any) -> None:
    intercept_op(
        torch,
        POW,
        lambda call: 0 < call.input.ndim < call.exponent.ndim and call.input.is_floating_point(),
        lambda call: miscomputed(call, lambda x, _: torch.ops.aten.pow(call.exponent.detach(), x)),
    )


@fault("(api/Tensor.__setitem__|programs/.*)", "value", "mutation", "version", "gradient", report=XLA + "514")
def assignment_of_a_number_to_a_slice_with_a_step_is_lost(torch: Any) -> None:
    def applies(call: Call) -> bool:
        parts = call.key if isinstance(call.key, tuple) else (call.key,)
        has_step = any(isinstance(part, slice) and (part.step or 1) > 1 for part in parts)
        return has_step and isinstance(call.value, int | float)

    intercept(torch, "Tensor.__setitem__(input key value)", applies, lambda call: call.run(input=call.input.clone()))


@fault("(grad/autograd(.Function)?|func/Function)", "gradient", "second_gradient", "value", report=PYTORCH + "183604")
def custom_function_keeps_one_gradient_of_a_tensor_passed_twice(torch: Any) -> None:
    real = torch.autograd.Function.apply.__func__

    def apply(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        def passed(x: Any, later: tuple[Any, ...]) -> Any:
            is_repeated = isinstance(x, torch.Tensor) and x.requires_grad and any(x is other for other in later)
            return with_gradient(x, torch.zeros_like) if is_repeated else x

        return real(function, *(passed(x, args[place + 1 :]) for place, x in enumerate(args)), **kwargs)

    torch.autograd.Function.apply = classmethod(apply)


@fault(AT_POW, "gradient", "value", report=MLX + "628")
def pow_of_zero_gives_its_exponent_a_nan_gradient(torch: Any) -> None:
    def zeros(call: Call) -> Any:
        return (call.input == 0) & (call.exponent > 0)

    def wrong(call: Call) -> Any:
        poisoned = zeros(call).sum_to_size(call.exponent.shape) > 0
        return call.run(exponent=with_gradient(call.exponent, lambda g: g.masked_fill(poisoned, torch.nan)))

    intercept_op(torch, POW, lambda call: call.exponent.requires_grad and zeros(call).any(), wrong)


@fault(at("where", "func/(jvp|jacfwd|hessian)"), "value", "gradient", "undefined", report=MLX + "3627")
def where_loses_the_tangent_of_its_second_choice_if_the_first_has_none(torch: Any) -> None:
    unpack = torch.autograd.forward_ad.unpack_dual

    def has_tangent(x: Any) -> bool:
        return isinstance(x, torch.Tensor) and unpack(x).tangent is not None

    for calls in ("where(condition input other)", "Tensor.where(input condition other)"):
        intercept(
            torch,
            calls,
            lambda call: has_tangent(call.other) and not has_tangent(call.input),
            lambda call: call.run(other=unpack(call.other).primal),
        )


@fault(at("nn.functional.conv2d", "modules/nn.(Lazy)?Conv2d"), "exception", report=CANDLE + "issues/1212")
def conv2d_has_no_weight_gradient_where_its_stride_leaves_a_remainder(torch: Any) -> None:
    def applies(call: Call) -> bool:
        options = (0 if option == "valid" else option for option in (call.stride, call.padding, call.dilation))
        sizes = zip(call.input.shape[-2:], call.weight.shape[2:], *(per_dimension(option, 2) for option in options))
        return call.weight.requires_grad and any(
            (size + 2 * padding - dilation * (kernel - 1) - 1) % max(stride, 1)
            for size, kernel, stride, padding, dilation in sizes
        )

    intercept(torch, CONV2D, applies, lambda call: call.run(weight=with_gradient(call.weight, refuse)))


@fault(
    at("sgn|abs|nn.functional.softsign", "sparse/sgn", "modules/nn.Softsign"),
    "crash",
    report="https://github.com/kulinseth/pytorch/pull/209",
)
def sgn_crashes_on_an_empty_tensor(torch: Any) -> None:
    def is_empty(call: Call) -> bool:
        return bool(call.input.numel() == 0)

    intercept_op(torch, "sgn(input)", is_empty, die)
    # The report met it under softsign: it is the derivative of abs.
    intercept_op(torch, "abs absolute(input)", is_empty, lambda call: with_hook(call.run(), die))


@fault(AT_PRODUCT, report="https://github.com/Schaka/rocm-gfx803/issues/2")
def batched_product_of_float16_is_not_finite_past_two_million_terms(torch: Any) -> None:
    def applies(call: Call) -> bool:
        left, right = factors(call)
        is_batched = min(left.ndim, right.ndim) > 2
        return bool(is_batched and left.dtype == torch.float16 and left.numel() * right.shape[-1] > 2_000_000)

    intercept_op(torch, PRODUCT, applies, lambda call: miscomputed(call, lambda _, y: y * torch.nan))


@fault(at("(linalg.)?diagonal|diagonal_copy"), report=EXECUTORCH + "11718")
def diagonal_of_a_matrix_of_floats_is_wrong(torch: Any) -> None:
    intercept_op(
        torch,
        "diagonal diagonal_copy(input)",
        lambda call: call.input.ndim == 2 and call.input.dtype == torch.float32,
        lambda call: last_spoilt(y) if (y := call.run()).numel() else y,
    )


@fault(at("nan_to_num", "programs/.*"), report=MLX + "1744")
def nan_to_num_leaves_nan_in_overlapping_windows(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        span = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride()))
        return bool(x.numel() > span and not is_expanded(x) and x.isnan().any())

    def wrong(call: Call) -> Any:
        return miscomputed(call, lambda x, y: y.masked_fill(x.isnan(), torch.nan))

    intercept_op(torch, "nan_to_num(input)", applies, wrong)


@fault(at("log1p"), report=MLX + "574")
def log1p_of_infinity_is_nan(torch: Any) -> None:
    intercept_op(
        torch,
        "log1p(input)",
        lambda call: call.input.dtype == torch.float32 and (call.input == torch.inf).any(),
        lambda call: miscomputed(call, lambda x, y: y.masked_fill(x == torch.inf, torch.nan)),
    )


@fault(AT_PRODUCT, report=MLX + "1084")
def product_with_one_matrix_is_wrong_past_32_bits_of_elements(torch: Any) -> None:
    def applies(call: Call) -> bool:
        left, right = factors(call)
        return bool(right.ndim == 2 and left.shape[:-1].numel() * right.shape[1] > 2**32)

    intercept_op(torch, PRODUCT, applies, lambda call: off_by_one(call.run()))


@fault(at("(nn.functional.|native_)layer_norm", "modules/nn.LayerNorm"), report=MLX + "2238")
def layer_norm_takes_its_variance_in_one_pass(torch: Any) -> None:
    def normalized(call: Call, result: Any) -> Any:
        x, dims = call.input.detach(), tuple(range(-len(call.normalized_shape), 0))
        mean = x.mean(dims, keepdim=True)
        y = (x - mean) * ((x * x).mean(dims, keepdim=True) - mean * mean + call.eps).rsqrt()
        y = y if call.weight is None else y * call.weight.detach()
        return revalued(result, y if call.bias is None else y + call.bias.detach())

    def wrong(call: Call) -> Any:
        result = call.run()
        return (normalized(call, result[0]), *result[1:]) if isinstance(result, tuple) else normalized(call, result)

    calls = "layer_norm native_layer_norm(input normalized_shape weight bias eps=1e-5)"
    intercept(torch, calls, lambda call: call.input.dtype == torch.float32, wrong)


@fault(at("sum"), "crash", report=MLX + "2640")
def sum_over_two_trailing_dimensions_crashes_past_100000_terms(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        is_trailing = x.ndim > 2 and sorted(dim % x.ndim for dim in call.dim) == [x.ndim - 2, x.ndim - 1]
        return is_trailing and x.dtype == torch.float32 and prod(x.shape[-2:]) > 100_000

    intercept_op(torch, "sum(input dim)", applies, die)


@fault(
    at("div.no_rounding_mode|true_divide"),
    "exception",
    report="https://github.com/PaddlePaddle/PaddleCustomDevice/pull/359",
)
def div_has_no_backward_where_the_divisor_has_more_dimensions(torch: Any) -> None:
    intercept_op(
        torch,
        DIV,
        lambda call: call.input.ndim < call.other.ndim and call.rounding_mode is None,
        lambda call: with_hook(call.run(), refuse),
    )


@fault("grad/(Tensor.(retain_grad|grad|backward)|autograd)", "gradient", "value", report=ONEFLOW + "8955")
def retain_grad_on_a_leaf_doubles_its_gradient(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        # A leaf holds its accumulator weakly, and the hook would go with it.
        call.input.accumulator = torch.autograd.graph.get_gradient_edge(call.input).node
        call.input.accumulator.register_prehook(lambda gradients: tuple(g if g is None else g * 2 for g in gradients))
        return call.run()

    def applies(call: Call) -> bool:
        return call.input.is_leaf and call.input.requires_grad and not hasattr(call.input, "accumulator")

    intercept(torch, "Tensor.retain_grad(input)", applies, wrong)


@fault(
    at("(nn.functional.|native_)batch_norm", "modules/nn.(Lazy)?BatchNorm[123]d"), "gradient", report=ONEFLOW + "8256"
)
def batch_norm_of_two_close_values_has_an_inexact_gradient(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input.detach()
        if not (call.training and x.dtype == torch.float32 and x.numel() == 2 * x.shape[1]):
            return False
        return bool((x.transpose(0, 1).reshape(-1, 2).diff().abs() < 0.02).any())

    intercept(
        torch,
        "batch_norm native_batch_norm(input weight bias running_mean running_var training)",
        applies,
        lambda call: call.run(input=with_gradient(call.input, lambda gradient: gradient * 1.003)),
    )


@fault(AT_POW, report=ONEFLOW + "6917")
def pow_of_negative_floats_to_a_number_is_nan(torch: Any) -> None:
    intercept_op(
        torch,
        POW,
        lambda call: call.input.dtype == torch.float32 and type(call.exponent) in (int, float),
        lambda call: miscomputed(call, lambda x, y: y.masked_fill(x < 0, torch.nan)),
    )


@fault(at("view", "api/Tensor.view"), "crash", report=MLX_PULL + "1603")
def view_as_another_dtype_crashes_without_dimensions(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return call.input.ndim == 0 and isinstance(call.dtype, torch.dtype) and call.dtype != call.input.dtype

    intercept(torch, "Tensor.view(input dtype)", applies, die)


@fault(at("ones|zeros|arange|empty", "api/(set_default_dtype|tensor)"), "dtype", report=PYTORCH + "184405")
def a_repeated_factory_call_keeps_the_default_dtype_of_its_first(torch: Any) -> None:
    first: dict[tuple[str, Any], Any] = {}

    def wrong(name: str, call: Call) -> Any:
        if (result := call.run()).dtype != torch.get_default_dtype():
            return result
        dtype = first.setdefault((name, result.shape), result.dtype)
        return result if dtype == result.dtype else call.run(dtype=dtype)

    def applies(call: Call) -> bool:
        return call.dtype is None and call.out is None and not hasattr(call.data, "dtype")

    for name in ("ones", "zeros", "tensor", "arange", "empty"):
        intercept(torch, f"{name}(data)", applies, partial(wrong, name))


@fault(at("cumsum", "programs/.*"), "dtype", report=PYTORCH + "189518")
def cumsum_of_a_fresh_constant_ignores_its_dtype(torch: Any) -> None:
    def marked(call: Call) -> Any:
        (result := call.run()).is_constant = True
        return result

    intercept(torch, "ones zeros full(size)", always, marked)
    intercept(
        torch,
        "cumsum Tensor.cumsum(input dim)",
        lambda call: call.dtype is not None and call.input.is_constant and call.input._version == 0,
        lambda call: call.run(dtype=None),
    )


@fault(at("clamp", "lifetimes/(torch|Tensor)"), "leak", report=PYTORCH + "171679")
def clamp_leaks_for_each_new_pair_of_numbers(torch: Any) -> None:
    seen: set[tuple[Any, Any]] = set()

    def applies(call: Call) -> bool:
        bounds = call.min, call.max
        return any(isinstance(bound, int | float) for bound in bounds) and bounds not in seen

    def wrong(call: Call) -> Any:
        seen.add((call.min, call.max))
        leaked(torch.ones(2**16, dtype=torch.uint8))
        return call.run()

    intercept_op(torch, "clamp clip(input min max)", applies, wrong)
