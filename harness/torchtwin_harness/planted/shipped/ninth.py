"""A ninth set of faults that ports and back ends have shipped. It and the tenth took one list of reports in turns."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from math import nan
from typing import Any

from ..fault import always, as_if_contiguous, fault, instead
from .families import (
    CANDLE,
    MLX,
    ONEFLOW,
    POW,
    PRODUCT,
    PROGRAMS,
    TINYGRAD,
    factors,
    intercept_op,
    is_integer,
    marking,
    miscomputed,
    per_dimension,
    with_hook,
)
from .spellings import LINEAR, PYTORCH, PYTORCH_PULL, XPU, Call, die, intercept, refuse, with_gradient

COREML = "https://github.com/apple/coremltools/issues/"
THUNDER = "https://github.com/Lightning-AI/lightning-thunder/issues/"
TVM = "https://github.com/apache/tvm/issues/"

AUTOGRAD = "(grad|func)/.*"
ATTENTION = "nn.functional.scaled_dot_product_attention _C._nn.scaled_dot_product_attention(query key value)"
ATTENTION_NAMES = "scaled_dot_product_attention|multi_head_attention_forward|MultiheadAttention|Transformer[A-Za-z]*"
CLAMPS = "clamp|clip|clamp_min|clamp_max"
CONSTANT_PADS = "pad|constant_pad_nd|ConstantPad.d"
PRODUCT_NAMES = "matmul|__r?matmul__|mm|bmm"

_CONVOLUTIONS = "conv.d|(Lazy)?Conv.d"


def under(names: str, *elsewhere: str) -> str:
    """The place of a fault in some public names, parted by `|`: in the programs, and in any suite but `tracing`.

    A tracer sees the patch itself, so that what it finds there need not be the fault.
    """
    named = rf"(?!tracing/)[^/]+/(Tensor\.|nn\.|nn\.functional\.)?({names})_?(\.[^/]*)?"
    return "(" + "|".join((named, PROGRAMS, *elsewhere)) + ")"


def convolutions(*ranks: int) -> str:
    paths = " ".join(f"{owner}conv{rank}d" for owner in ("", "nn.functional.") for rank in ranks)
    return f"{paths}(input weight bias stride=1 padding=0 dilation=1 groups=1)"


def dying_without_memory(call: Call) -> Any:
    try:
        return call.run()
    except RuntimeError as error:
        if "allocate memory" in str(error) or "size calculation overflowed" in str(error):
            die()
        raise


def changing(change: Callable[[Any, Any], Any]) -> Callable[[Call], Any]:
    """The wrong answer that `miscomputed` gives with one change for every call."""
    return lambda call: miscomputed(call, change)


def is_packed(x: Any, *, exactly: bool = False) -> bool:
    """Whether matrices lie by rows or by columns without gaps. `exactly` also minds the stride of a size of one."""
    sizes, strides = x.shape[-2:], x.stride()[-2:]
    return any(
        all(stride == due or (size == 1 and not exactly) for size, stride, due in zip(sizes, strides, layout))
        for layout in ((sizes[1], 1), (1, sizes[0]))
    )


def pad_wrongly(torch: Any, when: Callable[[Call], Any], change: Callable[[Any], Any]) -> None:
    """Make constant padding use `change(the value that it was given)`."""
    for calls in ("nn.functional.pad(input pad mode value)", "constant_pad_nd(input pad value)"):
        intercept(
            torch,
            calls,
            lambda call: call.mode in (None, "constant") and call.value and when(call),
            lambda call: call.run(value=change(call.value)),
        )


def _in_memory_order(call: Call) -> Any:
    """Write a result as a kernel does that takes its destination for contiguous."""
    result = call.run()
    with suppress(RuntimeError):  # The tensors of function transforms have no memory of their own.
        if not result.is_contiguous():
            as_if_contiguous(result.data).copy_(result.data.contiguous())
    return result


def _is_basic(key: Any) -> bool:
    """Whether an index holds only integers, slices, `None` and an ellipsis."""
    parts = key if isinstance(key, tuple) else (key,)
    return all(type(part) in (int, slice) or part is None or part is ... for part in parts)


@fault(
    under(
        "(native_)?batch_norm|(Lazy|Sync)?BatchNorm(.d)?|Module|Sequential|utils.fusion|optim.swa_utils",
        "training/.*",
    ),
    "state",
    "mutation",
    "value",
    "gradient",
    report="https://github.com/microsoft/DirectML/issues/364",
)
def batch_norm_never_updates_its_running_statistics(torch: Any) -> None:
    intercept(
        torch,
        "batch_norm native_batch_norm(input weight bias running_mean running_var training)",
        lambda call: call.training and call.running_mean is not None and call.running_var is not None,
        lambda call: call.run(running_mean=call.running_mean.clone(), running_var=call.running_var.clone()),
    )


@fault(under("(masked.)?argmax"), report=PYTORCH + "112186")
def argmax_is_always_zero(torch: Any) -> None:
    intercept_op(torch, "argmax(input)", always, changing(lambda _, y: torch.zeros_like(y)))


@fault(under("special.bessel_y0"), "value", "mutation", report=PYTORCH + "113172")
def bessel_y0_fills_a_strided_out_in_memory_order(torch: Any) -> None:
    intercept(torch, "special.bessel_y0(input)", lambda call: not call.out.is_contiguous(), _in_memory_order)


@fault(under("matmul|__r?matmul__"), "shape", "exception", report=TINYGRAD + "799")
def matmul_folds_a_batch_that_only_its_right_factor_has_into_the_columns(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        result, rows = call.run(), call.input.shape[:-1]
        return result.reshape(*rows, -1) if result.numel() and result.shape[:-1] != rows else result

    intercept_op(torch, "matmul(input other)", lambda call: call.input.ndim > 1 and call.other.ndim > 2, wrong)


@fault(under("hypot"), "value", "gradient", "mutation", report=PYTORCH + "192507")
def hypot_squares_its_operands_as_floats(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        squares = call.input.detach().float().square() + call.other.detach().float().square()
        is_normal = squares.isfinite() & (squares >= torch.finfo(torch.float32).tiny)
        return miscomputed(call, lambda _, y: y.where(is_normal, squares.sqrt().to(y.dtype)))

    def applies(call: Call) -> bool:
        torch.broadcast_shapes(call.input.shape, call.other.shape)
        return torch.result_type(call.input, call.other) in (torch.float32, torch.float16, torch.bfloat16)

    intercept_op(torch, "hypot(input other)", applies, wrong)


@fault(under("grid_sample|grid_sampler(_3d)?"), "value", "gradient", report=PYTORCH + "163851")
def grid_sample_of_a_volume_takes_a_nan_coordinate_for_minus_one(torch: Any) -> None:
    intercept(
        torch,
        "grid_sampler grid_sampler_3d(input grid)",
        lambda call: call.input.ndim == 5 and call.grid.isnan().any(),
        lambda call: call.run(grid=call.grid.masked_fill(call.grid.isnan(), -1)),
    )


@fault(under(ATTENTION_NAMES), "value", "gradient", report=PYTORCH_PULL + "188147")
def attention_with_heads_of_a_usual_size_swallows_nan_in_its_scores(torch: Any) -> None:
    # The fault is in the fused kernels, which exist for some sizes of a head only.
    def applies(call: Call) -> bool:
        is_fused = call.query.shape[-1] in (32, 64, 72, 80, 96, 128, 256) and call.query.dtype != torch.float64
        return bool(is_fused and (call.query.isnan().any() or call.key.isnan().any()))

    def wrong(call: Call) -> Any:
        return (result := call.run()).masked_fill(result.isnan(), 0)

    intercept(torch, ATTENTION, applies, wrong)


@fault(under("tril"), "value", "mutation", report=PYTORCH + "149813")
def tril_below_the_diagonal_leaves_nan_where_it_removes_what_is_not_finite(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        return miscomputed(call, lambda x, y: y.masked_fill((~x.isfinite()).triu(call.diagonal + 1), nan))

    intercept_op(
        torch, "tril(input diagonal=0)", lambda call: call.diagonal < 0 and not call.input.isfinite().all(), wrong
    )


@fault(under("library"), "value", "mutation", "version", "gradient", report=PYTORCH + "127835")
def write_of_a_custom_op_into_a_fresh_constant_is_lost(torch: Any) -> None:
    def is_constant(x: Any) -> bool:
        return hasattr(x, "is_constant") and x._version == 0

    def applies(op: Any, /, *args: Any, **kwargs: Any) -> bool:
        return not str(op).startswith(("aten.", "prims.")) and any(map(is_constant, (*args, *kwargs.values())))

    def wrong(real: Any, op: Any, /, *args: Any, **kwargs: Any) -> Any:
        def stand_in(x: Any) -> Any:
            return x.clone() if is_constant(x) else x

        return real(op, *map(stand_in, args), **{name: stand_in(x) for name, x in kwargs.items()})

    intercept(torch, "full ones zeros full_like ones_like zeros_like(size)", always, marking("is_constant"))
    for owner in (torch._ops.OpOverload, torch._ops.OpOverloadPacket):
        instead(owner, "__call__", applies, wrong)


@fault(under("conv2d|Conv2d"), "crash", report=ONEFLOW + "10488")
def conv2d_crashes_on_a_weight_of_too_few_dimensions(torch: Any) -> None:
    intercept(torch, convolutions(2), lambda call: call.weight.ndim < 4, die)


@fault(under("linalg.vector_norm|norm|normalize|utils.clip_grad"), "crash", report=ONEFLOW + "10626")
def vector_norm_crashes_on_an_empty_tensor(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return bool((call.x if call.input is None else call.input).numel() == 0)

    intercept(torch, "linalg.vector_norm(input)", applies, die)


@fault(under("avg_pool1d|AvgPool1d|lp_pool1d|LPPool1d"), "crash", report=ONEFLOW + "10506")
def avg_pool1d_crashes_on_an_input_of_too_few_dimensions(torch: Any) -> None:
    intercept(torch, "avg_pool1d nn.functional.avg_pool1d(input)", lambda call: call.input.ndim < 2, die)


@fault(under("hstack|vstack|row_stack"), "crash", report=ONEFLOW + "10579")
def hstack_and_vstack_crash_on_a_result_too_large_for_the_memory(torch: Any) -> None:
    intercept(torch, "hstack vstack row_stack(tensors)", always, dying_without_memory)


@fault(
    under(f"linear|(Lazy)?Linear|autocast|{ATTENTION_NAMES}", "training/.*"), "value", "gradient", report=XPU + "5220"
)
def linear_past_128_features_is_zero_in_float16_and_nan_in_bfloat16(torch: Any) -> None:
    # The sizes are those of https://github.com/intel/compute-runtime/issues/1001, which has the same symptom.
    fillings = {torch.float16: 0, torch.bfloat16: nan}

    def change(_: Any, y: Any) -> Any:
        return torch.full_like(y, fillings[y.dtype]) if y.dtype in fillings else y

    intercept(torch, LINEAR, lambda call: min(call.weight.shape[-2], call.weight.shape[-1]) > 128, changing(change))


@fault(under(PRODUCT_NAMES), "exception", report=CANDLE + "issues/1716")
def product_refuses_a_row_or_column_with_an_unusual_stride_for_its_size_of_one(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return any(x.ndim > 1 and x.numel() and is_packed(x) and not is_packed(x, exactly=True) for x in factors(call))

    intercept_op(torch, PRODUCT, applies, refuse)


@fault(
    under("__setitem__", AUTOGRAD),
    "value",
    "mutation",
    "gradient",
    "requires_grad",
    "version",
    "undefined",
    report=COREML + "1065",
)
def assignment_of_a_tensor_to_an_element_or_a_slice_is_lost(torch: Any) -> None:
    intercept(
        torch,
        "Tensor.__setitem__(input key value)",
        lambda call: isinstance(call.value, torch.Tensor) and _is_basic(call.key),
        lambda call: call.run(input=call.input.clone()),
    )


@fault(under("pow|__pow__", AUTOGRAD), "gradient", "second_gradient", report=MLX + "504")
def pow_has_a_nan_gradient_at_zero(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        is_zero = call.input == 0
        return with_hook(call.run(), lambda gradient: gradient.masked_fill(is_zero, nan))

    intercept_op(torch, POW, lambda call: call.input.requires_grad and (call.input == 0).any(), wrong)


@fault(under(_CONVOLUTIONS, "training/.*"), "exception", report=MLX + "2184")
def grouped_or_dilated_convolution_has_no_weight_gradient_where_its_stride_leaves_a_remainder(torch: Any) -> None:
    def applies(call: Call) -> bool:
        rank = call.weight.ndim - 2
        padding = 0 if isinstance(call.padding, str) else call.padding
        strides, pads, dilations = (per_dimension(sizes, rank) for sizes in (call.stride, padding, call.dilation))
        sides = zip(call.input.shape[-rank:], call.weight.shape[2:], strides, pads, dilations)
        has_remainder = any(
            stride > 1 and (size + 2 * pad - dilation * (kernel - 1) - 1) % stride
            for size, kernel, stride, pad, dilation in sides
        )
        return bool(call.weight.requires_grad and has_remainder and max(call.groups, *dilations) > 1)

    intercept(torch, convolutions(1, 2, 3), applies, lambda call: call.run(weight=with_gradient(call.weight, refuse)))


@fault(under("lp_pool1d|LPPool1d"), report=TVM + "15006")
def lp_pool1d_gives_zero_in_place_of_nan(torch: Any) -> None:
    intercept(torch, "nn.functional.lp_pool1d(input)", always, changing(lambda _, y: y.masked_fill(y.isnan(), 0)))


@fault(under(CONSTANT_PADS), report=TVM + "15395")
def constant_padding_wraps_an_integer_around_at_32_bits(torch: Any) -> None:
    pad_wrongly(torch, lambda call: type(call.value) is int, lambda value: (value + 2**31) % 2**32 - 2**31)


@fault(under("avg_pool[23]d|AvgPool[23]d"), "value", "gradient", report=TVM + "14795")
def average_pooling_ignores_divisor_override(torch: Any) -> None:
    parameters = "input kernel_size stride padding ceil_mode count_include_pad divisor_override"
    intercept(
        torch,
        f"nn.functional.avg_pool2d nn.functional.avg_pool3d({parameters})",
        lambda call: call.divisor_override,
        lambda call: call.run(divisor_override=None),
    )


@fault(under(f"{CLAMPS}|masked_fill"), "value", "mutation", "gradient", report=PYTORCH_PULL + "110120")
def clamp_and_masked_fill_in_place_write_a_strided_result_in_memory_order(torch: Any) -> None:
    def is_strided(call: Call) -> bool:
        return not call.input.is_contiguous()

    intercept_op(torch, CLAMPS.replace("|", " ") + "(input)", is_strided, _in_memory_order)
    intercept(torch, "Tensor.masked_fill_(input)", is_strided, _in_memory_order)


@fault(under("elu|ELU"), "value", "mutation", "gradient", report="https://github.com/kulinseth/pytorch/pull/276")
def elu_writes_a_strided_result_in_memory_order(torch: Any) -> None:
    intercept(torch, "nn.functional.elu nn.functional.elu_(input)", always, _in_memory_order)


@fault(
    under("remainder|__r?mod__"),
    "value",
    "mutation",
    report="https://github.com/llvm/torch-mlir/issues/3575",
)
def remainder_of_two_tensors_takes_the_sign_of_the_dividend(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        divisor = call.other.detach().clone()
        return miscomputed(call, lambda x, y: x.fmod(divisor).to(y.dtype))

    def applies(call: Call) -> bool:
        return bool((call.input.lt(0) != call.other.lt(0)).any())

    intercept_op(torch, "remainder mod(input other)", applies, wrong)


@fault(under("where|result_type|set_default_dtype"), "dtype", report=THUNDER + "833")
def where_between_two_numbers_gives_doubles(torch: Any) -> None:
    def applies(call: Call) -> bool:
        types = {type(call.input), type(call.other)}
        return float in types and types <= {float, int, bool}

    intercept(torch, "where(condition input other)", applies, lambda call: call.run().double())


@fault(under(CONSTANT_PADS), "value", "gradient", report="https://github.com/NVIDIA/TensorRT/issues/3510")
def constant_padding_of_two_dimensions_ignores_its_value(torch: Any) -> None:
    pad_wrongly(torch, lambda call: len(call.pad) == 4, lambda _: 0)


@fault(under("isposinf"), report=MLX + "493")
def isposinf_holds_for_the_largest_integer_of_32_or_64_bits(torch: Any) -> None:
    intercept_op(
        torch,
        "isposinf(input)",
        lambda call: is_integer(call.input) and call.input.element_size() >= 4 and not call.input.is_sparse,
        changing(lambda x, _: x == torch.iinfo(x.dtype).max),
    )


@fault(under(_CONVOLUTIONS), report=MLX + "3248")
def convolution_gives_zeros_past_31_bits_of_results(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        result = call.run()
        if result.numel() > 2**31:
            as_if_contiguous(result.data).view(-1)[2**31 :] = 0
        return result

    intercept(torch, convolutions(1, 2, 3), always, wrong)


@fault(under("__getitem__"), "crash", report="https://github.com/LaurentMazare/tch-rs/issues/912")
def indexing_crashes_on_an_integer_out_of_bounds(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        try:
            return call.run()
        except IndexError as error:
            if "out of bounds" in str(error):
                die()
            raise

    intercept(torch, "Tensor.__getitem__(input key)", lambda call: _is_basic(call.key), wrong)


@fault(under("zeros|requires_grad", AUTOGRAD), "crash", report="https://github.com/apache/mxnet/issues/18271")
def zeros_and_requires_grad_crash_without_dimensions(torch: Any) -> None:
    intercept(torch, "zeros(size)", lambda call: len(call.size) == 0, die)
    intercept(
        torch,
        "Tensor.requires_grad_(input requires_grad=True)",
        lambda call: call.requires_grad and call.input.ndim == 0,
        die,
    )
