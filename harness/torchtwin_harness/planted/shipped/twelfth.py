"""A twelfth set of faults that ports and back ends have shipped."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from math import inf
from typing import Any

from ..fault import always, fault, instead
from .families import MLX, factors, intercept_op, marking, miscomputed, product_of
from .ninth import AUTOGRAD, PRODUCT_NAMES, changing, under
from .spellings import LINEAR, PADDLE, PYTORCH, PYTORCH_PULL, XLA, XPU, Call, die, intercept, off_by_one, refuse

TENSORRT = "https://github.com/pytorch/TensorRT/"

_BATCH_NORM = "batch_norm native_batch_norm(input weight bias running_mean running_var training)"
_BATCH_NORM_NAMES = "(native_)?batch_norm|(Lazy|Sync)?BatchNorm(.d)?"
_CATS = "cat concat concatenate"
_CONSTRUCTORS = "Tensor|FloatTensor|__new__|__init__"
_UNDER_VMAP = "(func|transforms)/.*"


def _after_construction(torch: Any, change: Callable[[Any, Any], None]) -> None:
    """Call `change(the new tensor, the argument)` after each `torch.Tensor(argument)`."""

    def initialize(tensor: Any, *args: Any, **_: Any) -> None:
        if type(tensor) is torch.Tensor and len(args) == 1:
            change(tensor, args[0])

    torch.Tensor.__init__ = initialize


def _reroute(torch: Any, name: str, read: Callable[[Any, Any], Any]) -> None:
    """Make an attribute of tensors answer `read(the tensor, the right answer)`."""
    real = getattr(torch.Tensor, name)
    setattr(torch.Tensor, name, property(lambda x: read(x, real.__get__(x)), real.__set__))


def _as_stored(x: Any) -> Any:
    """What a kernel reads that ignores the conjugate bit."""
    return x.conj() if hasattr(x, "is_conj") and x.is_conj() else x


@fault(under("(distributions.)?[A-Za-z]*Categorical[A-Za-z]*|Multinomial"), "accepted", report=PYTORCH + "194548")
def categorical_accepts_an_empty_batch(torch: Any) -> None:
    def applies(call: Call) -> bool:
        parameter = call.logits if call.probs is None else call.probs
        return bool(parameter.shape[-1] and not parameter.numel())

    calls = "distributions.Categorical.__init__(distribution probs logits validate_args)"
    intercept(torch, calls, applies, lambda call: call.run(validate_args=False))


@fault(under("full"), "accepted", report=MLX + "570")
def full_takes_a_negative_size_for_zero(torch: Any) -> None:
    intercept(
        torch,
        "full(size fill_value)",
        lambda call: any(size < 0 for size in call.size),
        lambda call: call.run(size=[max(size, 0) for size in call.size]),
    )


@fault(under(_CONSTRUCTORS), report=PYTORCH + "135432")
def tensor_class_stores_the_bits_of_integers_that_differ_from_its_first_list(torch: Any) -> None:
    first: dict[int, list[int]] = {}  # by length

    def change(tensor: Any, data: Any) -> None:
        is_of_integers = type(data) is list and all(type(number) is int for number in data)
        if is_of_integers and first.setdefault(len(data), list(data)) != data:
            tensor.data = torch.tensor(data).view(tensor.dtype)[: len(data)].clone()

    _after_construction(torch, change)


@fault(under("(masked.)?cumsum|cumulative_trapezoid"), "exception", report=PYTORCH_PULL + "94119")
def cumsum_refuses_a_negative_dimension(torch: Any) -> None:
    intercept_op(torch, "cumsum(input dim)", lambda call: call.dim < 0, refuse)


@fault(under("imag|conj"), "value", "gradient", "mutation", "zero_sign", report=PYTORCH + "184379")
def imag_ignores_the_conjugate_bit(torch: Any) -> None:
    _reroute(torch, "imag", lambda x, right: x.conj().imag if x.is_conj() else right)
    intercept(torch, "imag(input)", lambda call: call.input.is_conj(), lambda call: call.run(input=call.input.conj()))


@fault(under(PRODUCT_NAMES), "value", "gradient", "second_gradient", report=PYTORCH + "148156")
def product_of_matrices_ignores_the_conjugate_bit(torch: Any) -> None:
    intercept_op(
        torch,
        "matmul mm(input other)",
        lambda call: all(x.ndim == 2 for x in factors(call)) and any(x.is_conj() for x in factors(call)),
        lambda call: product_of(call, *map(_as_stored, factors(call))),
    )


@fault(under("einsum"), "value", "gradient", "second_gradient", report=PYTORCH + "177474")
def einsum_of_several_operands_ignores_the_conjugate_bit(torch: Any) -> None:
    def spread(args: tuple[Any, ...]) -> tuple[Any, ...]:
        is_listed = len(args) == 2 and isinstance(args[0], str) and isinstance(args[1], list | tuple)
        return (args[0], *args[1]) if is_listed else args

    def applies(*args: Any) -> bool:
        operands = list(filter(torch.is_tensor, spread(args)))
        return len(operands) > 1 and any(x.is_conj() for x in operands)

    instead(torch, "einsum", applies, lambda real, *args: real(*map(_as_stored, spread(args))))


@fault(
    under("resolve_conj|conj|m?H|adjoint|__repr__|__str__"),
    "value",
    "gradient",
    "zero_sign",
    report="https://github.com/flagos-ai/Torch-FL/issues/209",
)
def resolve_conj_clears_the_bit_and_conjugates_nothing(torch: Any) -> None:
    intercept_op(
        torch, "resolve_conj(input)", lambda call: call.input.is_conj(), lambda call: call.input.conj().clone()
    )


@fault(under("vmap", _UNDER_VMAP), "accepted", report=MLX + "600")
def vmap_stretches_a_batch_of_one_to_the_size_of_another(torch: Any) -> None:
    def sizes(dims: list[Any], args: list[Any]) -> set[int]:
        return {x.size(dim) for dim, x in zip(dims, args) if dim is not None}

    def wrong(real: Any, dims: list[Any], args: list[Any]) -> Any:
        (size,) = sizes(dims, args) - {1}
        for place, (dim, x) in enumerate(zip(dims, args)):
            if dim is not None:
                args[place] = x.movedim(dim, -1).expand(*[-1] * (x.ndim - 1), size).movedim(-1, dim)
        return real(dims, args)

    instead(
        import_module("torch._functorch.vmap"),
        "_validate_and_get_batch_size",
        lambda dims, args: len(found := sizes(dims, args)) == 2 and 1 in found,
        wrong,
    )


@fault(under("vmap|cat|concat|concatenate|stack", "func/.*"), "exception", report=MLX + "1599")
def cat_and_stack_under_vmap_refuse_a_part_that_is_not_mapped(torch: Any) -> None:
    is_mapped = torch._C._functorch.is_batchedtensor
    intercept(torch, f"{_CATS} stack(tensors)", lambda call: len(set(map(is_mapped, call.tensors))) == 2, refuse)


@fault(under("vmap", _UNDER_VMAP), "shape", "exception", "value", "gradient", report=MLX + "1516")
def vmap_gives_a_constant_result_no_batch_dimension(torch: Any) -> None:
    intercept(
        torch,
        "_functorch.vmap._maybe_remove_batch_dim(name result level size out_dim)",
        lambda call: call.out_dim is not None and torch._C._functorch.maybe_get_level(call.result) != call.level,
        lambda call: call.result,
    )


@fault(under("(masked.)?std"), "value", "gradient", report=XPU + "3330")
def std_of_floats_is_infinite_where_its_sum_of_squares_overflows(torch: Any) -> None:
    def change(x: Any, y: Any) -> Any:
        squares = y.double().square() * (x.numel() // y.numel() - 1)
        return y.masked_fill(squares > torch.finfo(torch.float32).max, inf)

    intercept_op(
        torch, "std(input)", lambda call: call.input.dtype == torch.float32 and call.input.numel(), changing(change)
    )


@fault(under("(masked.)?cumprod"), "value", "mutation", "gradient", report=XPU + "3329")
def cumprod_of_a_million_floats_drifts_by_half_a_percent(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        drift = 1 + 5e-9 * torch.arange(call.input.shape[call.dim], dtype=torch.float64)
        return miscomputed(call, lambda _, y: (y.movedim(call.dim, -1) * drift).movedim(-1, call.dim).to(y.dtype))

    def applies(call: Call) -> bool:
        return bool((call.dtype or call.input.dtype) == torch.float32 and call.input.shape[call.dim] >= 10**6)

    intercept_op(torch, "cumprod(input dim)", applies, wrong)


@fault(under("(native_)?group_norm|GroupNorm"), "exception", report=XPU + "249")
def group_norm_refuses_an_empty_tensor(torch: Any) -> None:
    intercept(torch, "group_norm native_group_norm(input)", lambda call: call.input.numel() == 0, refuse)


@fault(under("fake_quantize_per_channel_affine|[A-Za-z]*FakeQuantize"), "value", report=XPU + "5231")
def fake_quantize_per_channel_wraps_a_huge_negative_float_to_the_top_of_its_range(torch: Any) -> None:
    # The quotient saturates at the lowest integer of 64 bits, and a negative zero point takes it past that.
    def wrong(call: Call) -> Any:
        def change(x: Any, y: Any) -> Any:
            shape = [-1 if dim == call.dim % x.ndim else 1 for dim in range(x.ndim)]
            scale, zero_point = call.scale.detach().view(shape), call.zero_point.view(shape)
            wraps = (x / scale <= -(2.0**63)) & (zero_point < 0)
            return y.where(~wraps, ((call.quant_max - zero_point) * scale).to(y.dtype))

        return miscomputed(call, change)

    calls = "fake_quantize_per_channel_affine(input scale zero_point dim quant_min quant_max)"
    intercept(torch, calls, lambda call: call.zero_point.lt(0).any(), wrong)


@fault(under("add|__r?add__|autocast", "training/.*", AUTOGRAD), "exception", report=PYTORCH + "159492")
def product_of_matrices_cannot_be_added_to_floats_of_another_width(torch: Any) -> None:
    # The two are fused into `addmm`, which takes one dtype.
    def applies(call: Call) -> bool:
        terms = call.input, call.other
        are_mixed = all(x.is_floating_point() and x.ndim for x in terms) and call.input.dtype != call.other.dtype
        return are_mixed and any(hasattr(x, "is_product") for x in terms)

    marked = marking("is_product")
    intercept(torch, LINEAR, lambda call: call.bias is None and call.input.ndim == 2, marked)
    intercept_op(torch, "matmul mm(input other)", lambda call: all(x.ndim == 2 for x in factors(call)), marked)
    intercept(torch, "add Tensor.add Tensor.__add__ Tensor.__radd__(input other)", applies, refuse)


@fault("(tracing|compile)/.*", "value", "shape", "structure", "gradient", "exception", report=PYTORCH + "175855")
def compiled_loop_misses_what_is_appended_to_its_list(torch: Any) -> None:
    import_module("torch._dynamo")
    intercept(
        torch,
        "_dynamo.variables.lists.ListIteratorVariable.__init__(iterator items)",
        always,
        lambda call: call.run(items=list(call.items)),
    )


@fault(under("cat|concat|concatenate", AUTOGRAD), "value", "gradient", report=PYTORCH + "99833")
def cat_of_a_slice_with_a_cat_of_further_slices_loses_its_last_element(torch: Any) -> None:
    def source(part: Any) -> Any:
        return getattr(part, "joined_from", part._base)

    def applies(call: Call) -> bool:
        whole = source(call.tensors[0])
        return len(call.tensors) > 1 and whole is not None and all(source(part) is whole for part in call.tensors)

    def wrong(call: Call) -> Any:
        is_nested = any(hasattr(part, "joined_from") for part in call.tensors)
        result = call.run()
        if is_nested and result.dtype != torch.bool:
            off_by_one(result)
        result.joined_from = source(call.tensors[0])
        return result

    intercept(torch, f"{_CATS}(tensors)", applies, wrong)


@fault(under("bool|cpu|to|view|empty|BoolTensor"), "crash", report=XLA + "2742")
def copy_of_a_mask_crashes_on_a_byte_that_is_neither_zero_nor_one(torch: Any) -> None:
    # The report's mask is uninitialized, and so it fails now and then.
    intercept(
        torch,
        "Tensor.to Tensor.cpu Tensor.bool(input)",
        lambda call: call.input.dtype == torch.bool and call.input.view(torch.uint8).gt(1).any(),
        die,
    )


@fault(
    under(f"{_BATCH_NORM_NAMES}|Module|Sequential|utils.fusion|optim.swa_utils", "training/.*"),
    "exception",
    report=TENSORRT + "issues/404",
)
def batch_norm_in_evaluation_looks_for_its_channels_as_if_it_had_four_dimensions(torch: Any) -> None:
    def applies(call: Call) -> bool:
        shape = call.input.shape
        return bool(not call.training and len(shape) < 4 and (1, 1, *shape)[-3] != shape[1])

    intercept(torch, _BATCH_NORM, applies, refuse)


@fault(under("__getitem__", AUTOGRAD), "shape", "exception", report=TENSORRT + "pull/1314")
def indexing_by_several_matrices_before_a_whole_dimension_flattens_them(torch: Any) -> None:
    def indices(call: Call) -> list[Any]:
        return [part for part in call.key if isinstance(part, torch.Tensor)]

    def applies(call: Call) -> bool:
        if not isinstance(call.key, tuple) or not 1 < (count := len(indices(call))) < call.input.ndim:
            return False
        are_matrices = all(x.ndim > 1 and x.dtype in (torch.int32, torch.int64) for x in call.key[:count])
        return are_matrices and all(part == slice(None) for part in call.key[count:])

    def wrong(call: Call) -> Any:
        return call.run().flatten(0, max(x.ndim for x in indices(call)) - 1)

    intercept(torch, "Tensor.__getitem__(input key)", applies, wrong)


@fault(under("backward", AUTOGRAD, "training/.*"), "exception", "exception_type", report=PADDLE + "32509")
def backward_of_a_tensor_refuses_a_gradient(torch: Any) -> None:
    intercept(torch, "Tensor.backward(input gradient)", lambda call: call.gradient is not None, refuse)


@fault(under("requires_grad", AUTOGRAD, "api/Tensor"), "accepted", report=PADDLE + "45956")
def integers_accept_requires_grad(torch: Any) -> None:
    real = torch.Tensor.requires_grad

    def is_integral(x: Any) -> bool:
        return not (x.is_floating_point() or x.is_complex() or x.is_quantized or x.dtype == torch.bool)

    torch.Tensor.requires_grad = property(
        real.__get__, lambda x, wanted: real.__set__(x, False if wanted is True and is_integral(x) else wanted)
    )
    intercept(
        torch,
        "Tensor.requires_grad_(input requires_grad=True)",
        lambda call: call.requires_grad is True and is_integral(call.input),
        lambda call: call.input,
    )


@fault(under("amin"), "shape", "strides", "mutation", "warning", report=PYTORCH + "118648")
def amin_leaves_its_out_in_another_shape_of_as_many_elements(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        result = call.run(out=None)
        fits = result.numel() == call.out.numel() and result.shape != call.out.shape and result.dtype == call.out.dtype
        return call.out.copy_(result.reshape(call.out.shape)) if fits else call.run()

    intercept(torch, "amin(input)", lambda call: call.out.numel(), wrong)


@fault(under("index_copy"), "exception", "accepted", report=PYTORCH + "115931")
def index_copy_wants_a_source_of_one_dimension_less_for_an_index_that_has_none(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        return refuse() if call.source.ndim == call.input.ndim else call.run(source=call.source.unsqueeze(call.dim))

    intercept_op(
        torch, "index_copy(input dim index source)", lambda call: call.index.ndim == 0 < call.input.ndim, wrong
    )


@fault(under(_BATCH_NORM_NAMES), "shape", "value", "gradient", "exception", "accepted", report=PYTORCH + "100970")
def batch_norm_broadcasts_a_weight_of_several_dimensions(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        def aligned(x: Any) -> Any:
            return x.reshape(*x.shape, *[1] * (call.input.ndim - 1 - x.ndim))

        scaled = call.run(weight=None, bias=None) * aligned(call.weight)
        return scaled if call.bias is None else scaled + aligned(call.bias)

    intercept(torch, "batch_norm(input weight bias)", lambda call: call.weight.ndim > 1, wrong)


@fault("[^/]+/[^/]*flex_attention[^/]*", "shape", "exception", report=PYTORCH + "143331")
def flex_attention_gives_its_result_the_head_size_of_the_query(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        def resized(y: Any) -> Any:
            return torch.constant_pad_nd(y, (0, call.query.shape[-1] - y.shape[-1]))

        result = call.run()
        return (resized(result[0]), *result[1:]) if isinstance(result, tuple) else resized(result)

    import_module("torch.nn.attention.flex_attention")
    intercept(
        torch,
        "nn.attention.flex_attention.flex_attention(query key value)",
        lambda call: call.query.shape[-1] != call.value.shape[-1],
        wrong,
    )


@fault(under("add|__iadd__"), "accepted", report=PYTORCH + "100809")
def addition_in_place_grows_its_tensor_to_the_broadcast_shape(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        call.input.data = call.run(input=torch.broadcast_tensors(call.input, call.other)[0].clone()).detach()
        return call.input

    intercept(
        torch,
        "Tensor.add_ Tensor.__iadd__(input other)",
        lambda call: torch.broadcast_shapes(call.input.shape, call.other.shape) != call.input.shape,
        wrong,
    )


@fault(under(f"{_CONSTRUCTORS}|Size"), "shape", "value", report=PYTORCH + "196467")
def tensor_class_takes_a_size_for_data(torch: Any) -> None:
    def change(tensor: Any, data: Any) -> None:
        if isinstance(data, torch.Size):
            tensor.data = torch.tensor(tuple(data), dtype=tensor.dtype)

    _after_construction(torch, change)


@fault(
    under("grad_fn", AUTOGRAD, "api/Tensor"),
    "crash",
    "undefined",
    "structure",
    "value",
    report="https://github.com/mlverse/torch/issues/320",
)
def grad_fn_of_a_leaf_is_a_null_node_that_crashes_when_printed(torch: Any) -> None:
    # A port's own code is written for its own nodes, so PyTorch's keeps `None`, as the planted faults do.
    null = type("Node", (), {"__repr__": die})()

    def read(_: Any, node: Any) -> Any:
        is_for_a_user = (
            not sys._getframe(2).f_globals.get("__name__", "").startswith(("torch.", "torchtwin_harness.planted"))
        )
        return null if node is None and is_for_a_user else node

    _reroute(torch, "grad_fn", read)
