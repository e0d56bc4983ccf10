"""A tenth set of faults that ports and back ends have shipped. It and the ninth took one list of reports in turns."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from math import ceil, inf, nan
from os import PathLike
from pathlib import Path
from typing import Any

from ..fault import always, fault, instead
from .families import (
    BURN,
    CANDLE,
    MLX,
    MLX_PULL,
    ONEFLOW,
    PRODUCT,
    TORCHSHARP,
    factors,
    intercept_op,
    is_integer,
    miscomputed,
    per_dimension,
    with_hook,
)
from .ninth import (
    ATTENTION,
    ATTENTION_NAMES,
    AUTOGRAD,
    CLAMPS,
    CONSTANT_PADS,
    COREML,
    PRODUCT_NAMES,
    THUNDER,
    TVM,
    changing,
    convolutions,
    dying_without_memory,
    is_packed,
    pad_wrongly,
    under,
)
from .spellings import LINEAR, PADDLE, PYTORCH, PYTORCH_PULL, Call, die, intercept, leaked, refuse, with_gradient

_COMPARISONS = "gt greater", "ge greater_equal", "lt less", "le less_equal", "eq", "ne not_equal"


@fault(
    under("|".join(f"(__)?{name}(__)?" for names in _COMPARISONS for name in names.split()), "api/Tensor"),
    "value",
    "mutation",
    report=PYTORCH + "78107",
)
def comparison_of_two_tensors_without_dimensions_repeats_its_first_answer(torch: Any) -> None:
    def plant(names: str) -> None:
        first: dict[Any, bool] = {}
        intercept_op(
            torch,
            f"{names}(input other)",
            lambda call: call.input.ndim == call.other.ndim == 0 and call.input.item() is not None,
            changing(lambda x, y: torch.full_like(y, first.setdefault(x.dtype, bool(y)))),
        )

    for names in _COMPARISONS:
        plant(names)


@fault("(files|api|quantized)/(save|load)", "exception", "structure", "value", report=ONEFLOW + "9086")
def save_makes_a_directory_in_place_of_a_file(torch: Any) -> None:
    def save(call: Call) -> Any:
        folder = Path(call.f)
        if folder.is_file():
            folder.unlink()
        folder.mkdir(exist_ok=True)
        return call.run(f=folder / "contents")

    intercept(torch, "save(obj f)", lambda call: isinstance(call.f, str | PathLike), save)
    intercept(
        torch,
        "load(f)",
        lambda call: Path(call.f, "contents").is_file(),
        lambda call: call.run(f=Path(call.f, "contents")),
    )


@fault(under("diag_embed"), "value", "gradient", report=PYTORCH + "117019")
def diag_embed_orders_its_dimensions_before_it_wraps_a_negative_one(torch: Any) -> None:
    def applies(call: Call) -> bool:
        rank = call.input.ndim + 1
        return bool(call.offset and (call.dim1 > call.dim2) != (call.dim1 % rank > call.dim2 % rank))

    intercept_op(
        torch, "diag_embed(input offset=0 dim1=-2 dim2=-1)", applies, lambda call: call.run(offset=-call.offset)
    )


@fault(under("maximum|minimum|max|min"), report=PYTORCH + "143976")
def maximum_and_minimum_take_the_other_operand_in_place_of_nan(torch: Any) -> None:
    def plant(names: str, ignoring_nan: Callable[[Any, Any], Any]) -> None:
        intercept_op(
            torch,
            f"{names}(input other)",
            lambda call: (call.input.isnan() | call.other.isnan()).any(),
            lambda call: miscomputed(call, lambda x, _: ignoring_nan(x, call.other.detach())),
        )

    plant("maximum max", torch.fmax)
    plant("minimum min", torch.fmin)


@fault(under("max|(masked.)?argmax"), "value", "gradient", report=PYTORCH + "130295")
def max_and_argmax_pass_over_nan(torch: Any) -> None:
    def applies(call: Call) -> bool:
        is_reduction = call.other is None and not isinstance(call.dim, torch.Tensor)
        return bool(is_reduction and call.input.isnan().any())

    def wrong(call: Call) -> Any:
        return call.run(input=call.input.masked_fill(call.input.isnan(), -inf))

    intercept_op(torch, "max argmax(input dim)", applies, wrong)


@fault(
    under("normal|randn|randn_like|init.[a-z_]*normal|[A-Za-z]*Normal"),
    "value",
    "random",
    "mutation",
    report=PYTORCH + "89127",
)
def one_normal_float_in_eight_million_is_nan(torch: Any) -> None:
    # One pattern of the 23 bits of the fraction stands for the unlucky draw, so that the seed decides where it falls.
    def wrong(call: Call) -> Any:
        result = call.run()
        if result.dtype == torch.float32:
            with suppress(RuntimeError):  # The tensors of function transforms have no memory of their own.
                result.data.masked_fill_(result.data.view(torch.int32) & 0x7FFFFF == 0x35A4E9, nan)
        return result

    intercept(torch, "normal randn randn_like Tensor.normal_(input)", always, wrong)


@fault(under(CLAMPS), "value", "mutation", report=PYTORCH + "122710")
def clamp_turns_nan_into_a_bound(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        bound = torch.as_tensor(call.max if call.min is None else call.min, dtype=torch.float64).detach()
        return miscomputed(call, lambda x, y: y.where(~x.isnan(), bound.to(y.dtype)))

    def applies(call: Call) -> bool:
        has_bound = call.min is not None or call.max is not None
        return bool(has_bound and call.input.is_floating_point() and call.input.isnan().any())

    intercept_op(torch, "clamp clip clamp_min clamp_max(input min max)", applies, wrong)


@fault(under("gelu|GELU"), "value", "gradient", report=PYTORCH + "186278")
def gelu_by_tanh_is_nan_where_the_exponential_overflows_a_float(torch: Any) -> None:
    intercept(
        torch,
        "nn.functional.gelu _C._nn.gelu(input)",
        lambda call: call.approximate == "tanh" and call.input.dtype != torch.float64,
        changing(lambda x, y: y.masked_fill(x > 10.06, nan)),
    )


@fault(under("index_add"), "exception", report=PYTORCH + "179418")
def index_add_refuses_bfloat16(torch: Any) -> None:
    intercept_op(torch, "index_add(input)", lambda call: call.input.dtype == torch.bfloat16, refuse)


@fault(under("conv1d|Conv1d"), "crash", report=ONEFLOW + "10489")
def conv1d_crashes_on_a_weight_of_too_few_dimensions(torch: Any) -> None:
    intercept(torch, convolutions(1), lambda call: call.weight.ndim < 3, die)


@fault(under("avg_pool2d|AvgPool2d|lp_pool2d|LPPool2d"), "crash", report=ONEFLOW + "10511")
def avg_pool2d_crashes_on_an_input_of_too_few_dimensions(torch: Any) -> None:
    intercept(torch, "nn.functional.avg_pool2d(input)", lambda call: call.input.ndim < 3, die)


@fault(under("arange"), "crash", report=ONEFLOW + "10656")
def arange_crashes_on_a_range_too_long_for_the_memory(torch: Any) -> None:
    intercept(torch, "arange(start)", always, dying_without_memory)


@fault(under("avg_pool1d|lp_pool1d|LPPool1d"), "shape", "value", "exception", report=TORCHSHARP + "issues/1249")
def avg_pool1d_has_a_default_stride_of_one(torch: Any) -> None:
    intercept(
        torch,
        "avg_pool1d nn.functional.avg_pool1d(input kernel_size stride)",
        lambda call: call.stride in (None, [], ()),
        lambda call: call.run(stride=1),
    )


@fault(under(f"linear|(Lazy)?Linear|{ATTENTION_NAMES}", "training/.*"), "exception", report=CANDLE + "issues/3138")
def linear_refuses_an_input_with_gaps_between_its_rows(torch: Any) -> None:
    intercept(
        torch, LINEAR, lambda call: call.input.ndim > 1 and call.input.numel() and not is_packed(call.input), refuse
    )


@fault(
    under("conv2d|(Lazy)?Conv2d|grad", "training/.*"),
    "gradient",
    "second_gradient",
    "state",
    "value",
    report=CANDLE + "pull/3839",
)
def conv2d_of_a_batch_with_channels_has_a_wrong_weight_gradient(torch: Any) -> None:
    # The backward swaps the batch with the channels, and its kernel takes the result for contiguous.
    def applies(call: Call) -> bool:
        is_batch = call.input.ndim == 4 and len(call.input) > 1
        return bool(is_batch and call.weight.requires_grad and max(call.weight.shape[:2]) > 1)

    def wrong(call: Call) -> Any:
        return call.run(weight=with_gradient(call.weight, lambda gradient: gradient.roll(1)))

    intercept(torch, convolutions(2), applies, wrong)


@fault(under("conv2d|(Lazy)?Conv2d"), "value", "gradient", report=COREML + "2515")
def conv2d_with_an_oblong_kernel_a_stride_and_padding_is_wrong_in_its_last_corner(torch: Any) -> None:
    def applies(call: Call) -> bool:
        _, channels, height, width = call.weight.shape if call.weight.ndim == 4 else (0, 0, 0, 0)
        has_geometry = min(per_dimension(call.stride, 2)) > 1 and min(per_dimension(call.padding, 2)) > 0
        return bool(channels > 1 and height != width and has_geometry)

    def change(_: Any, y: Any) -> Any:
        y = y.clone()
        y[..., -1, -1] += 1
        return y

    intercept(torch, convolutions(2), applies, changing(change))


@fault(under("add|__iadd__|__setitem__", AUTOGRAD), "value", "mutation", "gradient", report=MLX_PULL + "3483")
def addition_into_a_slice_of_256_elements_with_gaps_misreads_its_term(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        is_slice = x.numel() < x._base.numel() and not x.is_contiguous()
        return bool(is_slice and x.numel() >= 256 and call.other.shape == x.shape)

    def wrong(call: Call) -> Any:
        count = call.other.numel()
        return call.run(other=call.other.flatten()[torch.arange(count) * 2 % count].view(call.other.shape))

    intercept(torch, "Tensor.add_ Tensor.__iadd__(input other)", applies, wrong)


@fault(under("numel", "api/Tensor"), "structure", "value", "dtype", "shape", report=PADDLE + "51502")
def numel_gives_a_tensor_in_place_of_a_number(torch: Any) -> None:
    # A port's own code is written for its own `numel`, so PyTorch's keeps the number, as the planted faults do.
    def is_for_a_user(_: Any) -> bool:
        caller = sys._getframe(2).f_globals.get("__name__", "")
        return not caller.startswith(("torch.", "torchtwin_harness.planted"))

    instead(torch.Tensor, "numel", is_for_a_user, lambda real, x: torch.tensor([real(x)]))


@fault(under("max_pool2d|MaxPool2d"), "shape", "exception", report=TVM + "15281")
def max_pool2d_with_ceil_mode_keeps_a_window_that_starts_past_its_input(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        result = call.run()
        geometry = call.kernel_size, call.stride or call.kernel_size, call.padding, call.dilation
        sides = zip(call.input.shape[-2:], result.shape[-2:], *(per_dimension(sizes, 2) for sizes in geometry))
        rows, columns = (
            ceil((size + 2 * pad - dilation * (kernel - 1) - 1) / stride) + 1 - windows
            for size, windows, kernel, stride, pad, dilation in sides
        )
        lowest = -inf if result.is_floating_point() else torch.iinfo(result.dtype).min
        return torch.constant_pad_nd(result, (0, columns, 0, rows), lowest) if rows or columns else result

    calls = "max_pool2d(input kernel_size stride padding=0 dilation=1 ceil_mode=False)"
    intercept(torch, calls, lambda call: call.ceil_mode, wrong)


@fault(under(CONSTANT_PADS), report=TVM + "15394")
def constant_padding_of_doubles_rounds_its_value_to_a_float(torch: Any) -> None:
    def as_float(value: float) -> float:
        return float(torch.tensor(value, dtype=torch.float64).float())

    pad_wrongly(torch, lambda call: call.input.dtype == torch.float64 and type(call.value) is float, as_float)


@fault(
    under("normal|uniform|exponential|bernoulli|random|init"),
    "value",
    "random",
    "mutation",
    "version",
    report=PYTORCH_PULL + "165267",
)
def random_fills_leave_a_strided_tensor_as_it_was(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        call.run(input=call.input.clone())
        return call.input

    fills = " ".join(f"Tensor.{name}_" for name in ("normal", "uniform", "exponential", "bernoulli", "random"))
    intercept(torch, f"{fills}(input)", lambda call: not call.input.is_contiguous(), wrong)


@fault(under("isfinite|isinf"), "mutation", "value", report=PYTORCH + "183419")
def isfinite_and_isinf_write_into_memory_nearby_on_a_slice_that_spans_31_bits_of_bytes(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        span = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride()))
        return bool(not x.is_contiguous() and span * x.element_size() >= 2**31)

    def wrong(call: Call) -> Any:
        result = call.run()
        call.input.untyped_storage()[0] ^= 0xFF
        return result

    intercept_op(torch, "isfinite isinf(input)", applies, wrong)


@fault("(schedulers|training)/.*", "value", "state", report=TORCHSHARP + "pull/1241")
def linear_schedule_misplaces_a_bracket_and_a_second_scheduler_resets_the_initial_rate(torch: Any) -> None:
    schedulers = torch.optim.lr_scheduler

    def rates(_: Any, schedule: Any) -> list[Any]:
        rise = schedule.end_factor - schedule.start_factor
        level = schedule.total_iters * schedule.start_factor + (schedule.last_epoch - 1) * rise
        return [group["lr"] * (1 + rise) / level for group in schedule.optimizer.param_groups]

    def is_fresh(call: Call) -> bool:
        return call.last_epoch == -1 and not isinstance(call.schedule, schedulers.OneCycleLR | schedulers.CyclicLR)

    def start(call: Call) -> Any:
        for group in getattr(call.optimizer, "param_groups", ()):
            group.pop("initial_lr", None)
        return call.run()

    instead(schedulers.LinearLR, "get_lr", lambda schedule: 0 < schedule.last_epoch <= schedule.total_iters, rates)
    intercept(torch, "optim.lr_scheduler.LRScheduler.__init__(schedule optimizer last_epoch=-1)", is_fresh, start)


@fault(
    under(f"{PRODUCT_NAMES}|softmax|Softmax|{ATTENTION_NAMES}", "lifetimes/(torch|Tensor|nn)", "training/.*"),
    "leak",
    report=PYTORCH + "181213",
)
def products_softmax_and_multihead_attention_leak_for_each_new_shape(torch: Any) -> None:
    def plant(intercepting: Callable[..., None], calls: str, operands: Callable[[Call], Any]) -> None:
        seen: set[Any] = set()

        def shapes(call: Call) -> Any:
            return tuple(x.shape for x in operands(call))

        def wrong(call: Call) -> Any:
            seen.add(shapes(call))
            leaked(bytearray(2**16))
            return call.run()

        intercepting(torch, calls, lambda call: shapes(call) not in seen, wrong)

    plant(intercept_op, PRODUCT, factors)
    plant(intercept_op, "softmax(input)", lambda call: [call.input])
    plant(intercept, "nn.MultiheadAttention.forward(module query key)", lambda call: (call.query, call.key))


@fault(under("full|result_type|set_default_dtype"), "dtype", report=THUNDER + "948")
def full_takes_the_default_dtype_for_a_bool_or_an_int(torch: Any) -> None:
    intercept(
        torch,
        "full(size fill_value)",
        lambda call: isinstance(call.fill_value, int) and call.dtype is None and call.out is None,
        lambda call: call.run(dtype=torch.get_default_dtype()),
    )


@fault(under(ATTENTION_NAMES), "exception", report=BURN + "issues/4163")
def attention_in_16_bits_refuses_4096_positions(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return bool(call.query.element_size() == 2 and min(call.query.shape[-2], call.key.shape[-2]) >= 4096)

    intercept(torch, ATTENTION, applies, refuse)


@fault(under(f"{PRODUCT_NAMES}|tensordot"), "exception", report=MLX + "516")
def products_and_tensordot_refuse_integers(torch: Any) -> None:
    intercept_op(torch, PRODUCT, lambda call: all(torch.is_tensor(x) and is_integer(x) for x in factors(call)), refuse)
    intercept(torch, "tensordot(a b)", lambda call: is_integer(call.a) and is_integer(call.b), refuse)


@fault(under("(masked.)?(argmax|argmin)|argsort"), "dtype", "exception", report=MLX + "534")
def argmax_argmin_and_argsort_give_uint32(torch: Any) -> None:
    intercept_op(
        torch, "argmax argmin argsort(input)", lambda call: call.out is None, lambda call: call.run().to(torch.uint32)
    )


@fault(under("slice_scatter", AUTOGRAD), "gradient", "second_gradient", report=PYTORCH + "180164")
def slice_scatter_under_a_sum_along_its_dimension_treats_all_of_its_input_as_the_first(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        upstream: list[Any] = []

        def change(gradient: Any) -> Any:
            is_summed = upstream and gradient.numel() and upstream[-1].stride(call.dim) == 0
            return gradient.narrow(call.dim, 0, 1).expand_as(gradient) if is_summed else gradient

        return with_hook(call.run(input=with_gradient(call.input, change)), upstream.append)

    intercept_op(torch, "slice_scatter(input src dim=0)", lambda call: call.input.requires_grad, wrong)


@fault(under("(masked.)?var"), "exception", report=PYTORCH + "160738")
def var_refuses_a_dimension_of_a_tensor_that_has_none(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return bool(call.input.ndim == 0 and not isinstance(call.dim, bool) and call.dim not in (None, [], ()))

    intercept_op(torch, "var(input dim)", applies, refuse)
