"""A seventh set of faults that ports and back ends have shipped, chosen and planted as the fourth was."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from math import inf, prod
from typing import Any

from ..fault import as_if_contiguous, fault, instead, spoil
from .families import (
    BURN,
    CANDLE,
    EXECUTORCH,
    MLX,
    ONEFLOW,
    PROGRAMS,
    TINYGRAD,
    TORCHSHARP,
    at,
    intercept_op,
    last_wrong,
    marking,
    miscomputed,
    per_dimension,
    revalued,
    with_hook,
)
from .spellings import LINEAR, PADDLE, PYTORCH, SUM, XLA, XPU, Call, die, intercept, leaked, refuse, with_gradient

_MXNET = "https://github.com/apache/mxnet/issues/"
_LAYER_NORM = "layer_norm native_layer_norm(input normalized_shape)"
_AT_LAYER_NORM = at("nn.functional.layer_norm|native_layer_norm", "modules/nn.(LayerNorm|Transformer.*)", PROGRAMS)
_SETITEM = "Tensor.__setitem__(input key value)"


def _misnormalized(call: Call, change: Callable[[Any], Any]) -> Any:
    """Give a layer norm the values `change(its right rows)`, whether or not it returns its statistics too."""
    result = call.run()
    y, *statistics = result if isinstance(result, tuple) else [result]
    y = revalued(y, change(y.detach().reshape(-1, prod(call.normalized_shape))).reshape(y.shape))
    return (y, *statistics) if statistics else y


def _has_negative_size(*sizes: Any, size: Any = None, **_: Any) -> bool:
    return any(length < 0 for length in size or (sizes[0] if isinstance(sizes[0], list | tuple) else sizes))


@fault(_AT_LAYER_NORM, report=PYTORCH + "191976")
def layer_norm_of_floats_is_wrong_from_512_features(torch: Any) -> None:
    intercept(
        torch,
        _LAYER_NORM,
        lambda call: call.input.dtype == torch.float32 and prod(call.normalized_shape) >= 512,
        lambda call: _misnormalized(call, lambda rows: rows * 1.4),
    )


@fault(at("tanh|stack|split.*", PROGRAMS), report=PYTORCH + "121227")
def tanh_of_a_split_stacked_along_dimension_minus_one_is_transposed(torch: Any) -> None:
    def split(call: Call) -> Any:
        parts = call.run()
        for part in parts:
            part.is_from_split = True
        return parts

    def restacks(call: Call) -> bool:
        return call.dim == -1 and all(part.is_from_split for part in call.tensors)

    intercept(torch, "Tensor.split(input split_size dim)", lambda call: call.dim in (-1, call.input.ndim - 1), split)
    intercept(torch, "stack(tensors dim)", restacks, marking("is_restacked"))
    intercept_op(
        torch,
        "tanh(input)",
        lambda call: call.input.is_restacked,
        lambda call: miscomputed(call, lambda _, y: y.mT.clone().reshape(y.shape)),
    )


@fault(at("mean", PROGRAMS), report=PYTORCH + "176383")
def mean_of_an_empty_matrix_of_floats_is_infinite(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return call.dim is None and call.input.dtype == torch.float32 and call.input.ndim == 2 and 0 in call.input.shape

    intercept_op(
        torch, "mean(input dim)", applies, lambda call: miscomputed(call, lambda _, y: torch.full_like(y, inf))
    )


@fault(_AT_LAYER_NORM, report=PYTORCH + "184826")
def layer_norm_drops_the_last_of_eight_million_rows_unless_four_divides_them(torch: Any) -> None:
    def applies(call: Call) -> bool:
        width = prod(call.normalized_shape)
        return bool(width % 4 and call.input.numel() >= width * 2**23)

    def change(rows: Any) -> Any:
        rows[len(rows) // 2 :] = 0
        return rows

    intercept(torch, _LAYER_NORM, applies, lambda call: _misnormalized(call, change))


@fault(
    at("sum|flatten|nn.functional.adaptive_avg_pool2d", "modules/nn.AdaptiveAvgPool2d", PROGRAMS), report=XPU + "3449"
)
def sum_of_a_flattened_adaptive_pooling_of_doubles_is_wrong(torch: Any) -> None:
    def has_uneven_windows(call: Call) -> bool:
        sizes = zip(call.input.shape[-2:], per_dimension(call.output_size, 2))
        return call.input.dtype == torch.float64 and any(size and length % size for length, size in sizes)

    intercept(torch, "_C._nn.adaptive_avg_pool2d(input output_size)", has_uneven_windows, marking("is_pooled"))
    intercept_op(
        torch, "flatten(input start_dim)", lambda call: call.input.is_pooled and call.start_dim == 1, marking("is_flat")
    )
    intercept(torch, SUM, lambda call: call.input.is_flat and call.dim in (1, -1), last_wrong)


@fault(at("dot", PROGRAMS), "shape", report="https://github.com/tenstorrent/tt-xla/issues/2672")
def dot_of_floats_leaves_its_products_unsummed(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x, y = call.input, call.tensor
        return bool(x.dtype == y.dtype == torch.float32 and x.ndim == 1 and x.shape == y.shape and call.out is None)

    intercept_op(torch, "dot(input tensor)", applies, lambda call: call.input * call.tensor)


@fault(f"(api/(tensor|as_tensor)|{PROGRAMS})", report=BURN + "issues/4181")
def tensor_of_bfloat16_reads_its_bits_as_float16(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        result = call.run()
        return revalued(result, result.detach().view(torch.float16).bfloat16())

    def applies(call: Call) -> bool:
        return call.dtype == torch.bfloat16 and isinstance(call.data, list | tuple)

    intercept(torch, "tensor as_tensor(data)", applies, wrong)


@fault(at("permute(_copy)?", PROGRAMS), report=BURN + "issues/3894")
def permute_loses_the_last_of_25000_floats_in_three_odd_dimensions(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        return x.dtype == torch.float32 and x.ndim == 3 and x.numel() > 25_000 and x.numel() % 2 == 1

    def wrong(call: Call) -> Any:
        result = call.run()
        if result.stride() != call.input.stride():
            result = result.clone()
            result[-1:, -1:, -1:] = 0
        return result

    intercept_op(torch, "permute(input)", applies, wrong)


@fault(at("nn.functional.conv1d", "modules/nn.(Lazy)?Conv1d", PROGRAMS), report=CANDLE + "pull/3836")
def conv1d_ignores_the_strides_of_its_weight(torch: Any) -> None:
    intercept(
        torch,
        "conv1d nn.functional.conv1d(input weight)",
        lambda call: not call.weight.is_contiguous() and as_if_contiguous(call.weight) is not None,
        lambda call: revalued(call.run(), call.run(weight=as_if_contiguous(call.weight))),
    )


@fault(at("nn.functional.conv_transpose2d", "modules/nn.(Lazy)?ConvTranspose2d"), report=CANDLE + "pull/3279")
def conv_transpose2d_of_bfloat16_works_along_one_dimension(torch: Any) -> None:
    intercept(
        torch,
        "conv_transpose2d nn.functional.conv_transpose2d(input)",
        lambda call: call.input.dtype == torch.bfloat16,
        lambda call: miscomputed(call, lambda _, y: y[..., :1, :].expand_as(y).clone()),
    )


@fault(at("softmax(.with_dtype)?", "modules/nn.Softmax", PROGRAMS), report=MLX + "657")
def softmax_of_rows_with_gaps_between_them_leaves_some_out(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        has_gaps = x.stride(-1) == 1 and x.shape[-2] > 1 and x.stride(-2) > x.shape[-1]
        return bool(has_gaps and x.dtype == torch.float32 and call.dim in (-1, x.ndim - 1))

    def change(_: Any, y: Any) -> Any:
        values = y.clone()
        values[..., y.shape[-2] // 2 :, :] = 0
        return values

    intercept_op(torch, "softmax(input dim)", applies, lambda call: miscomputed(call, change))


@fault(at("atan2", PROGRAMS), "gradient", report=MLX + "2451")
def atan2_leaves_a_factor_out_of_the_gradient_of_its_first_operand(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        y, x = torch.broadcast_tensors(call.input, call.other)
        return call.run(input=with_gradient(y, lambda gradient: gradient / x.detach()))

    def applies(call: Call) -> bool:
        return bool(call.input.requires_grad and call.input.dtype == call.other.dtype == torch.float32)

    intercept(torch, "atan2 arctan2 Tensor.atan2 Tensor.arctan2(input other)", applies, wrong)


@fault(at("topk", PROGRAMS), "gradient", report=MLX + "1428")
def topk_gathers_its_gradient_where_it_should_scatter_it(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        order = call.input.detach().argsort(call.dim)
        return call.run(input=with_gradient(call.input, lambda g: g.gather(call.dim, order).gather(call.dim, order)))

    def applies(call: Call) -> bool:
        return bool(call.input.requires_grad and call.input.dtype == torch.float32)

    intercept_op(torch, "topk(input k dim=-1)", applies, wrong)


@fault(f"(api/Tensor.__setitem__|{PROGRAMS})", "value", "mutation", report=_MXNET + "17342")
def assignment_of_a_number_takes_the_mask_of_a_matrix_for_row_numbers(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x, mask = call.input, call.key
        is_masked_matrix = mask.dtype == torch.bool and x.ndim == 2 and mask.shape == x.shape
        return is_masked_matrix and x.dtype == torch.float32 and isinstance(call.value, int | float)

    intercept(torch, _SETITEM, applies, lambda call: call.run(key=call.key.long().clamp(max=len(call.input) - 1)))


@fault(at("einsum", PROGRAMS), "gradient", report=_MXNET + "18102")
def einsum_with_two_batch_dimensions_of_one_has_wrong_gradients(torch: Any) -> None:
    def applies(_: Any, *operands: Any) -> bool:
        pair = operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
        return len(pair) == 2 and all(x.dtype == torch.float32 and x.ndim == 4 and x.shape[:2] == (1, 1) for x in pair)

    spoil(torch, "einsum", applies, lambda result, *_: with_hook(result, lambda gradient: gradient * 2))


@fault(
    at("__getitem__", "api/Tensor.__getitem__", PROGRAMS),
    "mutation",
    "value",
    report="https://github.com/mlverse/torch/issues/726",
)
def indexing_by_a_list_lowers_the_numbers_in_the_callers_list(torch: Any) -> None:
    def lists(call: Call) -> list[list[int]]:
        indices = call.key if isinstance(call.key, tuple) else [call.key]
        return [index for index in indices if isinstance(index, list) and all(type(i) is int for i in index)]

    def wrong(call: Call) -> Any:
        result = call.run()
        for index in lists(call):
            index[:] = [i - 1 for i in index]
        return result

    intercept(torch, "Tensor.__getitem__(input key)", lists, wrong)


@fault(at("min.reduction_no_dim", PROGRAMS), report=PADDLE + "48138")
def min_of_int64_is_zero_for_a_vector_and_the_top_of_a_column(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        is_whole = call.dim is None and call.other is None
        return is_whole and x.dtype == torch.int64 and x.shape[1:] in ((), (1,)) and len(x) > 1

    def change(x: Any, y: Any) -> Any:
        return torch.zeros_like(y) if x.ndim == 1 else x[0, 0]

    intercept_op(torch, "min(input dim)", applies, lambda call: miscomputed(call, change))


@fault(
    at("nn.functional.pad.constant|constant_pad_nd", "modules/nn.(Module|(Constant|Zero)Pad2d)", "grad/.*hook"),
    "exception",
    report=XLA + "1726",
)
def constant_padding_has_no_backward_after_a_hook_has_fetched_a_gradient(torch: Any) -> None:
    current_pass, fetching_pass = torch._C._current_graph_task_id, None

    def fetched(call: Call) -> Any:
        nonlocal fetching_pass
        fetching_pass = current_pass()
        return call.run()

    def guarded(call: Call) -> Any:
        return with_hook(call.run(), lambda gradient: refuse() if fetching_pass == current_pass() else gradient)

    intercept(torch, "Tensor.cpu Tensor.numpy Tensor.tolist(input)", lambda _: current_pass() >= 0, fetched)
    intercept(torch, "_C._nn.pad(input pad mode='constant')", lambda call: call.mode == "constant", guarded)
    intercept(torch, "constant_pad_nd(input)", lambda call: call.input.requires_grad, guarded)


@fault(
    at("nn.functional.linear", "modules/nn.(Lazy)?Linear", "training/.*", PROGRAMS),
    report="https://github.com/ROCm/Tensile/issues/1287",
)
def linear_onto_one_output_loses_half_its_bias_at_the_twelfth_step(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        is_batch = x.ndim == 2 and len(x) >= 32 and x.dtype == torch.float32
        return is_batch and call.weight.shape[:-1] == (1,) and call.bias is not None

    def change(call: Call, y: Any) -> Any:
        return torch.cat([y[: len(y) // 2], y[len(y) // 2 :] - call.bias.detach()])

    def wrong(call: Call) -> Any:
        steps = call.weight.steps = getattr(call.weight, "steps", 0) + 1
        return miscomputed(call, lambda _, y: change(call, y)) if steps % 12 == 0 else call.run()

    intercept(torch, LINEAR, applies, wrong)


@fault(at("permute|reshape|sum", PROGRAMS), "exception", report=EXECUTORCH + "19152")
def permuted_floats_cannot_be_both_reshaped_and_summed(torch: Any) -> None:
    def use(mark: str, other_mark: str) -> Callable[[Call], Any]:
        def used(call: Call) -> Any:
            setattr(call.input, mark, True)
            return refuse() if hasattr(call.input, other_mark) else call.run()

        return used

    intercept_op(torch, "permute(input)", lambda call: call.input.dtype == torch.float32, marking("is_permuted"))
    intercept_op(torch, "reshape(input)", lambda call: call.input.is_permuted, use("was_reshaped", "was_summed"))
    intercept(
        torch, SUM, lambda call: call.input.is_permuted and call.dim is not None, use("was_summed", "was_reshaped")
    )


@fault(at("rand|zeros|ones", "random/rand"), "crash", report=ONEFLOW + "10518")
def rand_zeros_and_ones_crash_on_a_negative_size(torch: Any) -> None:
    for name in ("rand", "zeros", "ones"):
        instead(torch, name, _has_negative_size, lambda *_, **__: die())


@fault(at("empty"), "crash", report=ONEFLOW + "10664")
def empty_crashes_on_a_negative_size(torch: Any) -> None:
    instead(torch, "empty", _has_negative_size, lambda *_, **__: die())


@fault(at("nn.functional.max_pool2d", "modules/nn.MaxPool2d"), "crash", report=ONEFLOW + "10503")
def max_pool2d_crashes_on_an_input_without_dimensions(torch: Any) -> None:
    intercept(torch, "max_pool2d nn.functional.max_pool2d(input)", lambda call: call.input.ndim == 0, die)


@fault(at("var(.unbiased)?"), "crash", report=ONEFLOW + "10602")
def var_crashes_on_a_dimension_past_the_last(torch: Any) -> None:
    def applies(call: Call) -> bool:
        dims = call.dim if isinstance(call.dim, list | tuple) else [call.dim]
        return any(type(dim) is int and dim >= max(call.input.ndim, 1) for dim in dims)

    intercept_op(torch, "var(input dim)", applies, die)


@fault(
    at("scalar_tensor", "api/(tensor|as_tensor)", "lifetimes/(torch|Tensor)"), "leak", report=TORCHSHARP + "issues/1392"
)
def tensor_of_a_number_leaks_a_second_tensor(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        leaked(call.run())
        return call.run()

    intercept(torch, "tensor as_tensor scalar_tensor(data)", lambda call: isinstance(call.data, int | float), wrong)


@fault("(api/Tensor(.tolist|.numpy)?|lifetimes/(torch|Tensor))", "leak", report=TORCHSHARP + "issues/1517")
def reading_the_elements_of_floats_leaks_a_copy(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        result = call.run()
        leaked(call.input.detach().clone())
        return result

    intercept(torch, "Tensor.tolist(input)", lambda call: call.input.dtype == torch.float32, wrong)


@fault(at("zeros", "lifetimes/(torch|Tensor)"), "leak", report="https://github.com/DiffSharp/DiffSharp/pull/133")
def zeros_of_a_million_floats_are_never_freed(torch: Any) -> None:
    def kept(result: Any, *_: Any, **__: Any) -> Any:
        if result.dtype == torch.float32 and result.numel() >= 1_000_000:
            leaked(result.new_zeros(2**20))  # the report's size, so that a long run does not fill the memory
        return result

    spoil(torch, "zeros", lambda *_, out=None, **__: out is None, kept)


@fault(at("cat", PROGRAMS), report=TINYGRAD + "13364")
def third_shift_of_a_buffer_by_cat_reads_what_it_has_written(torch: Any) -> None:
    def is_shift(call: Call) -> bool:
        kept, buffer = call.tensors[0], call.tensors[0]._base
        is_tail = kept.storage_offset() > 0 and kept.shape[1:] == buffer.shape[1:]
        return bool(call.dim == 0 and is_tail and len(call.tensors) == 2 and sum(map(len, call.tensors)) == len(buffer))

    def wrong(call: Call) -> Any:
        kept, new = call.tensors
        result, shifts = call.run(), getattr(kept._base, "shifts", 0) + 1
        if shifts >= 3:
            result = revalued(result, call.run(tensors=[result[len(new) :], new]))
        result.shifts = shifts
        return result

    intercept(torch, "cat concat concatenate(tensors dim=0)", is_shift, wrong)


@fault(
    f"(api/Tensor.__setitem__|modules/nn.init.dirac_|{PROGRAMS})",
    "exception",
    report="https://github.com/tinygrad/tinygrad/pull/10464",
)
def one_element_of_floats_cannot_be_assigned_a_number(torch: Any) -> None:
    def applies(call: Call) -> bool:
        indices = call.key if isinstance(call.key, tuple) else [call.key]
        is_one_element = len(indices) == call.input.ndim and all(type(index) is int for index in indices)
        return is_one_element and call.input.dtype == torch.float32 and isinstance(call.value, int | float)

    intercept(torch, _SETITEM, applies, refuse)


@fault(at("to|float", "api/Tensor.to", PROGRAMS), report="https://github.com/hidet-org/hidet/issues/379")
def second_cast_of_one_float16_tensor_to_floats_is_wrong_while_the_first_is_kept(torch: Any) -> None:
    latest: list[weakref.ref[Any]] = []  # the source and the result of the cast before

    def wrong(call: Call) -> Any:
        result = call.run()
        if result.dtype != torch.float32:
            return result
        is_repeat = bool(latest) and latest[0]() is call.input and latest[1]() is not None
        latest[:] = weakref.ref(call.input), weakref.ref(result)
        return revalued(result, torch.zeros_like(result)) if is_repeat else result

    intercept(torch, "Tensor.to Tensor.float(input)", lambda call: call.input.dtype == torch.float16, wrong)
