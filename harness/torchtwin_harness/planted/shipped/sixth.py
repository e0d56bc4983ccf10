"""A sixth set of faults that ports and back ends have shipped, chosen and planted as the fourth was."""

from __future__ import annotations

from math import inf, nan
from typing import Any

from ..fault import always, fault, instead
from .families import (
    AT_PRODUCT,
    BURN,
    CANDLE,
    EXECUTORCH,
    MLX,
    ONEFLOW,
    PRODUCT,
    PROGRAMS,
    TORCHSHARP,
    at,
    factors,
    intercept_op,
    last_wrong,
    marking,
    miscomputed,
    per_dimension,
    with_hook,
)
from .spellings import CONV2D, PADDLE, PYTORCH, SUM, XLA, XPU, Call, die, intercept, refuse

_JITTOR = "https://github.com/Jittor/jittor/issues/"


@fault(f"(api/Tensor.copy_|{PROGRAMS})", "value", "mutation", report=PYTORCH + "125999")
def copy_into_long_rows_with_gaps_is_lost_unless_four_divides_them(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        has_gaps = x.stride(-1) == 1 and not x.is_contiguous()
        return bool(has_gaps and x.dtype == torch.float32 and x.shape[-1] > 1024 and x.shape[-1] % 4)

    intercept(torch, "Tensor.copy_(input)", applies, lambda call: miscomputed(call, lambda before, _: before))


@fault(AT_PRODUCT, report=PYTORCH + "193487")
def batched_product_of_a_long_transpose_is_wrong_after_a_large_product(torch: Any) -> None:
    has_run_large = False

    def applies(call: Call) -> bool:
        nonlocal has_run_large
        x, is_after_large = call.input, has_run_large
        has_run_large |= any(factor.numel() > 20_000_000 for factor in factors(call))
        is_long_transpose = x.ndim > 2 and x.shape[-1] >= 50_000 and x.stride(-2) == 1 != x.stride(-1)
        return bool(is_after_large and is_long_transpose and x.dtype == torch.float32)

    def change(_: Any, right: Any) -> Any:
        return torch.cat([right[:-1], right[-1:] * 0.87])

    intercept_op(torch, PRODUCT, applies, lambda call: miscomputed(call, change))


@fault(at("nn.functional.conv2d", "modules/nn.(Lazy)?Conv2d", "training/cnn"), report=PYTORCH + "173068")
def conv2d_is_wrong_past_23000_results_unless_its_kernel_is_one_pixel(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return bool(call.input.dtype == torch.float32 and call.weight.shape[2:].numel() > 1)

    def wrong(call: Call) -> Any:
        return miscomputed(call, lambda _, y: y.roll(1, -1) if y.numel() > 23_000 else y)

    intercept(torch, CONV2D, applies, wrong)


@fault(at("(nn.functional.)?(native_)?channel_shuffle", "modules/nn.ChannelShuffle"), "crash", report=XPU + "3447")
def native_channel_shuffle_crashes_on_zero_groups(torch: Any) -> None:
    calls = "native_channel_shuffle nn.functional.native_channel_shuffle(input groups)"
    intercept(torch, calls, lambda call: call.groups == 0, die)


@fault(at("logsumexp"), report=MLX + "576")
def logsumexp_over_infinity_is_nan(torch: Any) -> None:
    intercept_op(
        torch,
        "logsumexp(input)",
        lambda call: call.input.dtype == torch.float32 and call.input.isposinf().any(),
        lambda call: miscomputed(call, lambda _, y: y.masked_fill(y == inf, nan)),
    )


@fault("api/(tensor|as_tensor)", "accepted", report=MLX + "939")
def tensor_accepts_a_number_in_place_of_a_later_row(torch: Any) -> None:
    def is_number(row: Any) -> bool:
        return isinstance(row, int | float)

    def applies(call: Call) -> bool:
        rows = call.data
        return isinstance(rows, list | tuple) and isinstance(rows[0], list | tuple) and any(map(is_number, rows))

    def wrong(call: Call) -> Any:
        return call.run(data=[[row] * len(call.data[0]) if is_number(row) else row for row in call.data])

    intercept(torch, "tensor as_tensor(data)", applies, wrong)


@fault(at("var(.unbiased)?"), report=MLX + "597")
def var_is_negative_where_the_correction_exceeds_the_count(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        def change(x: Any, y: Any) -> Any:
            count = x.numel() // y.numel()
            if count >= call.correction:
                return y
            return x.var(call.dim, correction=0).reshape(y.shape) * count / (count - call.correction)

        return miscomputed(call, change)

    def applies(call: Call) -> bool:
        return bool(call.correction > 1 and call.input.dtype == torch.float32 and call.input.numel())

    intercept_op(torch, "var(input dim)", applies, wrong)


@fault(at("flip|flipud", PROGRAMS), report=MLX + "2755")
def fourth_flip_of_the_rows_in_succession_gives_zeros(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        flips = getattr(call.input, "flips", 0) + 1
        result = miscomputed(call, lambda _, y: torch.zeros_like(y)) if flips >= 4 else call.run()
        result.flips = flips
        return result

    def is_of_rows(call: Call) -> bool:
        return call.more is None and per_dimension(call.dims, 2) in ([0, 0], [-call.input.ndim] * 2)

    intercept_op(torch, "flip(input dims more)", is_of_rows, wrong)
    intercept_op(torch, "flipud(input)", always, wrong)


@fault(AT_PRODUCT, report=BURN + "issues/4966")
def product_of_500_rows_of_floats_is_zero(torch: Any) -> None:
    intercept_op(
        torch,
        PRODUCT,
        lambda call: call.input.dtype == torch.float32 and call.input.shape[-2] >= 500 and factors(call)[1].ndim > 1,
        lambda call: miscomputed(call, lambda _, y: torch.zeros_like(y)),
    )


@fault(at("where"), "exception", report=BURN + "issues/3807")
def where_cannot_stretch_a_vector_of_one_to_an_even_length(torch: Any) -> None:
    def applies(call: Call) -> bool:
        choices = call.input, call.other
        is_even = call.condition.ndim == 1 and len(call.condition) > 0 and len(call.condition) % 2 == 0
        return is_even and all(x.dtype == torch.float32 for x in choices) and any(x.shape == (1,) for x in choices)

    intercept(torch, "where(condition input other)", applies, refuse)
    intercept(torch, "Tensor.where(input condition other)", applies, refuse)


@fault(at("all|le", PROGRAMS), report=BURN + "issues/1388")
def all_of_a_fresh_comparison_by_le_is_false(torch: Any) -> None:
    def are_floats(call: Call) -> bool:
        return bool(call.input.dtype == call.other.dtype == torch.float32)

    intercept_op(torch, "le less_equal(input other)", are_floats, marking("is_from_le"))
    intercept_op(
        torch,
        "all(input dim)",
        lambda call: call.dim is None and call.input.is_from_le,
        lambda call: miscomputed(call, lambda _, y: torch.zeros_like(y)),
    )


@fault(
    at("nn.functional.adaptive_avg_pool2d", "modules/nn.AdaptiveAvgPool2d", "training/cnn"),
    "exception",
    report=BURN + "issues/3830",
)
def adaptive_avg_pool2d_down_to_one_pixel_has_no_backward(torch: Any) -> None:
    intercept(
        torch,
        "_C._nn.adaptive_avg_pool2d(input output_size)",
        lambda call: per_dimension(call.output_size, 2) == [1, 1],
        lambda call: with_hook(call.run(), refuse),
    )


@fault(at("min.reduction_with_dim", PROGRAMS), "crash", report=ONEFLOW + "10597")
def second_min_of_one_tensor_of_integers_along_a_dimension_crashes(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        if hasattr(call.input, "was_reduced"):
            die()
        call.input.was_reduced = True
        return call.run()

    intercept_op(torch, "min(input dim)", lambda call: type(call.dim) is int and call.input.dtype == torch.int64, wrong)


@fault(at("sum|diagonal|linalg.diagonal", PROGRAMS), report=ONEFLOW + "8940")
def sum_of_a_diagonal_of_int32_or_bool_is_wrong(torch: Any) -> None:
    def is_affected(call: Call) -> bool:
        return call.input.dtype in (torch.int32, torch.bool)

    intercept_op(torch, "diagonal(input)", is_affected, marking("is_a_diagonal"))
    intercept(torch, SUM, lambda call: call.dim is None and call.input.is_a_diagonal, last_wrong)


@fault(at("randn", "random/randn"), "crash", report=ONEFLOW + "10507")
def randn_crashes_on_a_negative_size(torch: Any) -> None:
    def applies(*sizes: Any, size: Any = None, **_: Any) -> bool:
        shape = size or (sizes[0] if isinstance(sizes[0], list | tuple) else sizes)
        return any(length < 0 for length in shape)

    instead(torch, "randn", applies, lambda *_, **__: die())


@fault(at("exp"), "dtype", report=PADDLE + "53435")
def exp_of_int64_stays_integral(torch: Any) -> None:
    intercept(
        torch,
        "exp Tensor.exp(input)",
        lambda call: call.input.dtype == torch.int64 and call.out is None,
        lambda call: call.run().long(),
    )


@fault("modules/nn.utils.rnn", "shape", report=PADDLE + "14164")
def pad_sequence_of_one_sequence_loses_its_batch_dimension(torch: Any) -> None:
    intercept(
        torch,
        "nn.utils.rnn.pad_sequence(sequences batch_first=False)",
        lambda call: len(call.sequences) == 1,
        lambda call: call.run().squeeze(0 if call.batch_first else 1),
    )


@fault(at("__rsub__|rsub|sub"), report=PADDLE + "67223")
def number_minus_doubles_rounds_the_number_to_a_float(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        return call.run(other=torch.scalar_tensor(call.other, dtype=torch.float64).float().item())

    def applies(call: Call) -> bool:
        return call.input.dtype == torch.float64 and type(call.other) is float

    intercept_op(torch, "rsub(input other)", applies, wrong)


@fault(at("index_copy", PROGRAMS), "value", "mutation", report=XLA + "8832")
def index_copy_into_a_flattened_part_of_a_tensor_is_lost(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x, base = call.input, call.input._base
        is_flattened_part = x.is_contiguous() and x.numel() < base.numel() and 1 < x.ndim < base.ndim - 1
        return bool(is_flattened_part and call.dim == 0)

    calls = "Tensor.index_copy_(input dim)"
    intercept(torch, calls, applies, lambda call: miscomputed(call, lambda before, _: before))


@fault(at("argmax|max.reduction_with_dim|softmax", PROGRAMS, "training/.*"), report=XLA + "2169")
def position_of_the_maximum_of_a_softmax_is_a_constant(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return type(call.dim) is int and call.input.is_from_softmax

    def constant(positions: Any) -> Any:
        return torch.full_like(positions, -(2**63))

    def wrong_max(call: Call) -> Any:
        values, positions = call.run()
        return torch.return_types.max((values, constant(positions)))

    intercept_op(torch, "softmax(input)", lambda call: call.input.dtype == torch.float32, marking("is_from_softmax"))
    intercept_op(torch, "argmax(input dim)", applies, lambda call: constant(call.run()))
    intercept_op(torch, "max(input dim)", applies, wrong_max)


@fault(at("sum", "api/Tensor.__setitem__", PROGRAMS), report="https://github.com/microsoft/DirectML/issues/696")
def sum_of_matrices_filled_element_by_element_gives_the_first(torch: Any) -> None:
    def is_of_one_element(call: Call) -> bool:
        is_in_a_volume = call.input.ndim == len(call.key) == 3 and all(type(index) is int for index in call.key)
        return bool(is_in_a_volume and call.value.ndim == 0 and call.input.dtype == torch.float32)

    def assigned(call: Call) -> Any:
        call.input.was_filled = True
        return call.run()

    intercept(torch, "Tensor.__setitem__(input key value)", is_of_one_element, assigned)
    intercept(
        torch,
        SUM,
        lambda call: call.input.was_filled and call.dim in (0, -3),
        lambda call: miscomputed(call, lambda x, y: x[0].reshape(y.shape)),
    )


@fault("(lifetimes/distributions.|distributions/)MultivariateNormal", "exception", report=TORCHSHARP + "issues/1334")
def multivariate_normal_has_no_log_prob_for_a_batch_of_covariances(torch: Any) -> None:
    calls = "distributions.MultivariateNormal.log_prob(distribution)"
    intercept(torch, calls, lambda call: call.distribution._unbroadcasted_scale_tril.ndim > 2, refuse)


@fault("optimizers/NAdam", "value", "state", report=TORCHSHARP + "pull/1155")
def nadam_starts_its_product_of_momenta_at_zero(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        result = call.run()
        for product, step in zip(call.products, call.steps):
            if step == 0:
                product.zero_()
        return result

    calls = "optim.NAdam._init_group(optimizer group parameters gradients means squares products steps)"
    intercept(torch, calls, always, wrong)


@fault("api/(tensor|as_tensor|from_numpy|Tensor)", "crash", report=_JITTOR + "109")
def tensor_crashes_on_a_permuted_array_of_nine_million(torch: Any) -> None:
    calls = "tensor as_tensor from_numpy(data)"
    intercept(torch, calls, lambda call: not call.data.flags.c_contiguous and call.data.size > 9_000_000, die)


@fault(at("mean"), report=_JITTOR + "342")
def mean_of_450000_floats_adds_their_shares_one_by_one(torch: Any) -> None:
    def change(x: Any, y: Any) -> Any:
        return torch.full_like(y, float((x / x.numel()).numpy().cumsum()[-1]))  # NumPy keeps the total in float32

    intercept_op(
        torch,
        "mean(input dim)",
        lambda call: call.dim is None and call.input.dtype == torch.float32 and call.input.numel() > 450_000,
        lambda call: miscomputed(call, change),
    )


@fault(AT_PRODUCT, "exception", report=CANDLE + "issues/2832")
def batched_product_refuses_matrices_with_gaps_between_their_rows(torch: Any) -> None:
    def has_gaps(x: Any) -> bool:
        (rows, columns), (down, across) = x.shape[-2:], x.stride()[-2:]
        return min(rows, columns) > 1 and ((across == 1 and down > columns) or (down == 1 and across > rows))

    def applies(call: Call) -> bool:
        return all(x.ndim > 2 for x in factors(call)) and any(map(has_gaps, factors(call)))

    intercept_op(torch, PRODUCT, applies, refuse)


@fault("(files/(save|load)|api/save)", "crash", report=CANDLE + "issues/2417")
def save_crashes_on_an_empty_tensor(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return any(torch.is_tensor(x) and x.numel() == 0 for x in torch.utils._pytree.tree_leaves(call.obj))

    intercept(torch, "save(obj)", applies, die)


@fault(at("chunk"), "crash", report=CANDLE + "pull/3778")
def chunk_crashes_on_zero_chunks(torch: Any) -> None:
    intercept_op(torch, "chunk(input chunks)", lambda call: call.chunks == 0, die)


@fault("api/Tensor(.tolist)?", "crash", report="https://github.com/chelsea0x3b/dfdx/issues/844")
def tolist_crashes_on_an_empty_tensor_of_floats(torch: Any) -> None:
    calls = "Tensor.tolist(input)"
    intercept(torch, calls, lambda call: call.input.dtype == torch.float32 and call.input.numel() == 0, die)


@fault(at("cumsum"), "exception", report=EXECUTORCH + "6201")
def cumsum_has_no_default_for_its_dtype(torch: Any) -> None:
    intercept_op(torch, "cumsum(input dim)", lambda call: call.dtype is None, refuse)
