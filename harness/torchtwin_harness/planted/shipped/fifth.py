"""A fifth set of faults that ports and back ends have shipped, chosen and planted as the fourth was."""

from __future__ import annotations

from functools import partial
from math import inf, log
from typing import Any

from ..fault import always, as_if_contiguous, fault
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
    TINYGRAD,
    at,
    factors,
    intercept_op,
    is_integer,
    miscomputed,
    per_dimension,
    product_of,
    with_hook,
)
from .spellings import (
    LINEAR,
    MUL,
    PADDLE,
    PROD,
    PYTORCH,
    XPU,
    Call,
    die,
    graph_nodes,
    intercept,
    leaked,
    off_by_one,
    refuse,
    roots_of,
    with_gradient,
)


@fault(at("linalg.matrix_rank.*"), report=TINYGRAD + "11495")
def matrix_rank_of_an_identity_is_zero(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        return bool(x.shape[-1] == x.shape[-2] > 1 and (x == torch.eye(x.shape[-1])).all())

    intercept_op(torch, "matrix_rank(input)", applies, lambda call: miscomputed(call, lambda _, y: y * 0))


@fault(at("argmin", "programs/.*"), report=PYTORCH + "183894")
def argmin_of_a_transpose_counts_in_memory_order_after_sin_in_place(torch: Any) -> None:
    def marked(call: Call) -> Any:
        result = call.run()
        (result if result._base is None else result._base).holds_sines = True
        return result

    def applies(call: Call) -> bool:
        x = call.input
        return call.dim is None and x.ndim == 2 and not x.is_contiguous() and x._base.holds_sines

    intercept(torch, "sin_ Tensor.sin_(input)", always, marked)
    intercept_op(torch, "argmin(input dim)", applies, lambda call: call.run(input=call.input.mT))


@fault(at("std(.unbiased)?"), report=MLX + "1302")
def std_takes_its_variance_in_one_pass(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        dim = None if isinstance(call.dim, bool) else call.dim

        def change(x: Any, y: Any) -> Any:
            mean = x.mean(dim)
            ratio = (((x * x).mean(dim) - mean * mean) / x.var(dim, correction=0)).reshape(y.shape)
            return y.where(y == 0, y * ratio.sqrt())

        return miscomputed(call, change)

    intercept_op(torch, "std(input dim)", lambda call: call.input.dtype == torch.float32 and call.input.numel(), wrong)


@fault(at("mul|__rmul__"), report=MLX + "124")
def mul_of_masks_broadcasts_wrongly_past_31_bits_of_elements(torch: Any) -> None:
    def applies(call: Call) -> bool:
        a, b = call.input, call.other
        is_broadcast = a.dtype == b.dtype == torch.bool and a.shape != b.shape
        return is_broadcast and torch.broadcast_tensors(a, b)[0].numel() > 2**31

    def wrong(call: Call) -> Any:
        (result := call.run()).data[(-1,) * result.ndim].logical_not_()
        return result

    intercept(torch, MUL, applies, wrong)


@fault(at("scatter_add|scatter_reduce.sum"), "exception", report=BURN + "pull/4064")
def scatter_add_has_no_backward_unless_its_operands_have_one_shape(torch: Any) -> None:
    def is_uneven(call: Call) -> bool:
        return not call.input.shape == call.index.shape == call.src.shape

    def wrong(call: Call) -> Any:
        return with_hook(call.run(), refuse)

    intercept_op(torch, "scatter_add(input dim index src)", is_uneven, wrong)
    calls = "scatter_reduce(input dim index src reduce include_self=True)"
    intercept_op(torch, calls, lambda call: call.reduce == "sum" and call.include_self and is_uneven(call), wrong)


@fault(at("add|__radd__", "programs/.*"), report=CANDLE + "issues/1914")
def add_of_two_views_of_one_element_gives_the_first(torch: Any) -> None:
    def applies(call: Call) -> bool:
        operands = call.input, call.other
        return all(x.shape == (1,) and x.dtype == torch.float32 and x._base is not None for x in operands)

    intercept_op(torch, ADD, applies, lambda call: miscomputed(call, lambda x, _: x))


@fault(at("add|__radd__", "programs/.*", "grad/(autograd.*|Tensor.backward)"), "gradient", report=TINYGRAD + "9597")
def add_takes_two_leaves_of_one_constant_for_the_same(torch: Any) -> None:
    def applies(call: Call) -> bool:
        a, b = call.input, call.other
        are_leaves = a is not b and all(x.is_leaf and x.requires_grad for x in (a, b))
        return bool(are_leaves and a.dtype == b.dtype and a.equal(b) and (a == a.flatten()[0]).all())

    def wrong(call: Call) -> Any:
        a, b = (with_gradient(x, lambda gradient: gradient * 2) for x in (call.input, call.other))
        return call.run(input=a, other=b)

    intercept_op(torch, ADD, applies, wrong)


@fault(at("sub"), "value", "gradient", report=EXECUTORCH + "11684")
def sub_of_two_float_tensors_ignores_alpha(torch: Any) -> None:
    intercept_op(
        torch,
        "sub subtract(input other alpha=1)",
        lambda call: call.alpha != 1 and call.input.dtype == call.other.dtype == torch.float32,
        lambda call: call.run(alpha=1),
    )


@fault(at("cumsum"), report=PADDLE + "41170")
def cumsum_of_three_million_is_wrong_but_along_the_last_dimension(torch: Any) -> None:
    intercept_op(
        torch,
        "cumsum(input dim)",
        lambda call: call.input.numel() > 3_000_000 and (call.dim + 1) % call.input.ndim,
        lambda call: off_by_one(call.run()),
    )


@fault("api/autocast", "gradient", "value", report=PYTORCH + "179804")
def backward_of_a_product_ignores_an_inner_region_without_autocast(torch: Any) -> None:
    outer_dtypes: list[Any] = []  # of each open region; None where autocast was off around it

    def entered(call: Call) -> Any:
        outer_dtypes.append(torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None)
        return call.run()

    def left(call: Call) -> Any:
        del outer_dtypes[-1:]
        return call.run()

    def applies(call: Call) -> bool:
        return not torch.is_autocast_enabled("cpu") and any(outer_dtypes) and call.input.dtype == torch.float32

    def wrong(call: Call) -> Any:
        dtype = next(filter(None, outer_dtypes))
        return product_of(call, *(with_gradient(x, lambda g: g.to(dtype).to(g.dtype)) for x in factors(call)))

    intercept(torch, "autocast.__enter__(region)", always, entered)
    intercept(torch, "autocast.__exit__(region)", always, left)
    intercept_op(torch, PRODUCT, applies, wrong)


@fault(
    "(func/(grad|vjp|jacrev)|api/Tensor.tolist|grad/(autograd.*|Tensor.backward)|programs/.*)",
    "gradient",
    "value",
    report=MLX + "610",
)
def reading_a_comparison_cuts_the_gradient_of_what_was_compared(torch: Any) -> None:
    def marked(call: Call) -> Any:
        if (result := call.run()) is not NotImplemented:
            result.compared = call.input
        return result

    def read(call: Call) -> Any:
        with_hook(call.input.compared, torch.zeros_like)
        return call.run()

    intercept_op(torch, "lt le gt ge(input)", lambda call: call.input.grad_fn is not None, marked)
    intercept(torch, "Tensor.tolist(input)", lambda call: hasattr(call.input, "compared"), read)


@fault(at("prod"), "gradient", "second_gradient", report=MLX_PULL + "3433")
def prod_of_complex_numbers_does_not_conjugate_its_derivative(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        return with_hook(call.run(input=with_gradient(call.input, torch.conj_physical)), torch.conj_physical)

    intercept(torch, PROD, lambda call: call.input.is_complex() and call.input.requires_grad, wrong)


@fault(
    at("nn.functional.(interpolate.nearest|upsample_nearest)", "modules/nn.Upsampl(e|ingNearest2d)", "programs/.*"),
    "gradient",
    report=CANDLE + "pull/3507",
)
def nearest_upsampling_overwrites_the_gradient_from_other_uses_of_its_input(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        own: list[Any] = []
        with_hook(call.input, lambda total: own.pop() if own else total)
        return call.run(input=with_gradient(call.input, own.append))

    calls = "_C._nn.upsample_nearest1d _C._nn.upsample_nearest2d(input)"
    intercept(torch, calls, lambda call: call.input.requires_grad and torch.is_grad_enabled(), wrong)


@fault(at("bucketize"), "crash", report=PYTORCH + "142203")
def bucketize_crashes_on_a_scalar(torch: Any) -> None:
    intercept(
        torch,
        "bucketize(input boundaries)",
        lambda call: torch.as_tensor(call.self if call.input is None else call.input).ndim == 0,
        die,
    )


@fault(at("linalg.inv(_ex)?"), "crash", report=PYTORCH + "138200")
def inverse_crashes_past_1024_rows(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.A if call.input is None else call.input
        return bool(x.ndim == 2 and len(x) > 1024)

    intercept_op(torch, "inv inv_ex inverse(input)", applies, die)


@fault(AT_POW, report="https://github.com/ROCm/legacy-rocm-build/issues/1432")
def pow_of_int8_falls_short_from_the_fifth_power(torch: Any) -> None:
    intercept_op(
        torch,
        POW,
        lambda call: call.input.dtype == torch.int8 and type(call.exponent) is int and call.exponent >= 5,
        lambda call: miscomputed(call, lambda x, y: y.where(x.abs() < 2, y - y.sign())),
    )


@fault(at("nn.functional.conv1d", "modules/nn.(Lazy)?Conv1d"), "crash", report=EXECUTORCH + "11688")
def conv1d_crashes_with_groups_a_stride_and_a_dilation(torch: Any) -> None:
    intercept(
        torch,
        "conv1d nn.functional.conv1d(input weight bias stride=1 padding=0 dilation=1 groups=1)",
        lambda call: min(call.groups, *per_dimension(call.stride, 1), *per_dimension(call.dilation, 1)) > 1,
        die,
    )


@fault(at("amax|max.reduction_.*"), "value", "gradient", report=MLX + "577")
def max_of_floats_passes_over_nan(torch: Any) -> None:
    def applies(call: Call) -> bool:
        is_reduction = call.other is None and not isinstance(call.dim, torch.Tensor)
        return bool(is_reduction and call.input.dtype == torch.float32 and call.input.isnan().any())

    def wrong(call: Call) -> Any:
        return call.run(input=call.input.masked_fill(call.input.isnan(), -inf))

    intercept_op(torch, "max amax(input dim)", applies, wrong)


@fault(at("cummax|cummin"), "value", "gradient", report=MLX + "4044")
def cummax_and_cummin_pass_over_nan(torch: Any) -> None:
    def wrong(neutral: float, call: Call) -> Any:
        return call.run(input=call.input.masked_fill(call.input.isnan(), neutral))

    for name, neutral in (("cummax", -inf), ("cummin", inf)):
        intercept_op(torch, f"{name}(input)", lambda call: call.input.isnan().any(), partial(wrong, neutral))


@fault(AT_PRODUCT, "value", "gradient", report=MLX + "1163")
def product_ignores_the_stride_of_a_sliced_column(torch: Any) -> None:
    def applies(call: Call) -> bool:
        _, x = factors(call)
        return bool(x.ndim == 2 and x.shape[0] > x.shape[1] == 1 and x.stride(0) > 1 and x.dtype == torch.float32)

    def wrong(call: Call) -> Any:
        left, right = factors(call)
        return product_of(call, left, as_if_contiguous(right))

    intercept_op(torch, PRODUCT, applies, wrong)


@fault(at("logaddexp"), report=MLX + "575")
def logaddexp_takes_the_other_operand_in_place_of_nan(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        other = call.other.detach()
        return miscomputed(call, lambda x, y: y.where(x.isnan() == other.isnan(), x.fmax(other) + log(2)))

    def applies(call: Call) -> bool:
        return bool(call.input.dtype == torch.float32 and (call.input.isnan() != call.other.isnan()).any())

    intercept_op(torch, "logaddexp(input other)", applies, wrong)


@fault(
    "(grad/(autograd.*|Tensor.backward)|programs/.*)",
    "exception",
    report="https://github.com/PaddlePaddle/Paddle/pull/34582",
)
def backward_refuses_a_root_that_another_was_computed_from(torch: Any) -> None:
    def applies(call: Call) -> bool:
        roots = set(roots_of(call.tensors)) - {None}
        following = (node for root in roots for node, _ in root.next_functions)
        return len(roots) > 1 and not roots.isdisjoint(graph_nodes(*following))

    intercept(torch, "autograd.backward(tensors)", applies, refuse)


@fault(at("_unsafe_masked_index_put_accumulate"), "crash", report=XPU + "4435")
def masked_index_put_with_accumulation_crashes(torch: Any) -> None:
    torch.library.impl("aten::_unsafe_masked_index_put_accumulate", "cpu", die)


@fault(at("nn.functional.conv2d"), "exception", report="https://github.com/Oneflow-Inc/vision/issues/185")
def conv2d_has_no_defaults_for_its_geometry(torch: Any) -> None:
    calls = "conv2d nn.functional.conv2d(input weight bias stride padding dilation)"
    intercept(torch, calls, lambda call: None in (call.stride, call.padding, call.dilation), refuse)


@fault(at("div.no_rounding_mode|true_divide"), "dtype", report=ONEFLOW + "9154")
def div_of_integers_by_an_int_stays_integral(torch: Any) -> None:
    def applies(call: Call) -> bool:
        is_plain = call.rounding_mode is None and call.out is None
        return is_plain and call.input.dtype and is_integer(call.input) and type(call.other) is int

    intercept_op(torch, DIV, applies, lambda call: call.run().to(call.input.dtype))


@fault(at("nn.functional.linear", "modules/nn.(Lazy)?Linear"), report=PYTORCH + "188438")
def linear_of_sequences_of_one_step_loses_its_bias(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        return call.bias is not None and x.dtype == torch.float32 and x.ndim == 3 and x.shape[0] > x.shape[1] == 1

    intercept(torch, LINEAR, applies, lambda call: miscomputed(call, lambda _, y: y - call.bias.detach()))


@fault(
    at("nn.functional.binary_cross_entropy_with_logits", "modules/nn.BCEWithLogitsLoss"),
    "dtype",
    report=PYTORCH + "171282",
)
def binary_cross_entropy_with_logits_takes_the_dtype_of_a_wider_weight(torch: Any) -> None:
    intercept(
        torch,
        "binary_cross_entropy_with_logits(input target weight)",
        lambda call: call.input.dtype == torch.bfloat16 and call.weight.dtype == torch.float32,
        lambda call: call.run().float(),
    )


@fault(AT_PRODUCT, "accepted", report=PYTORCH + "177630")
def batched_product_accepts_float16_with_float32(torch: Any) -> None:
    def applies(call: Call) -> bool:
        is_mixed = {x.dtype for x in factors(call)} == {torch.float16, torch.float32}
        return is_mixed and all(x.ndim > 2 for x in factors(call)) and not torch.is_autocast_enabled("cpu")

    intercept_op(torch, PRODUCT, applies, lambda call: product_of(call, *(x.float() for x in factors(call))))


@fault(AT_PRODUCT, "dtype", report=PYTORCH + "191308")
def batched_product_of_one_row_of_int8_gives_int64(torch: Any) -> None:
    def applies(call: Call) -> bool:
        are_batches = all(x.ndim > 2 and x.dtype == torch.int8 for x in factors(call))
        return are_batches and call.input.shape[-2] == 1 and call.out is None

    intercept_op(torch, PRODUCT, applies, lambda call: call.run().long())


@fault(at("nn.functional.scaled_dot_product_attention", "lifetimes/(nn|torch)"), "leak", report=PYTORCH + "152550")
def attention_leaks_for_each_new_length(torch: Any) -> None:
    seen: set[int] = set()

    def wrong(call: Call) -> Any:
        seen.add(call.query.shape[-2])
        leaked(torch.ones(2**16, dtype=torch.uint8))
        return call.run()

    calls = "nn.functional.scaled_dot_product_attention _C._nn.scaled_dot_product_attention(query)"
    intercept(torch, calls, lambda call: call.query.shape[-2] not in seen, wrong)
