"""An eleventh set of faults that ports and back ends have shipped."""

from __future__ import annotations

import sys
from collections.abc import Callable
from math import nan
from typing import Any

import numpy as np

from ..fault import always, fault, instead
from .families import (
    BURN,
    MLX,
    MLX_PULL,
    ONEFLOW,
    TINYGRAD,
    intercept_op,
    marking,
    per_dimension,
    with_hook,
)
from .ninth import AUTOGRAD, changing, convolutions, under
from .spellings import PADDLE, PYTORCH, XLA, Call, die, intercept, refuse, with_gradient

_MINDSPORE = "https://github.com/mindspore-ai/mindspore/issues/"

_SUBTRACTIONS = "sub|subtract|__r?sub__"


def _on_refusal(words: str, answer: Callable[[Call], Any]) -> Callable[[Call], Any]:
    """Give `answer(call)` in place of an error of PyTorch's that has these words."""

    def wrong(call: Call) -> Any:
        try:
            return call.run()
        except (RuntimeError, IndexError) as error:
            if words not in str(error):
                raise
        return answer(call)

    return wrong


@fault(under("rms_norm|RMSNorm"), "accepted", report=MLX_PULL + "1562")
def rms_norm_accepts_a_weight_of_another_length(torch: Any) -> None:
    def applies(call: Call) -> bool:
        is_vector = call.weight.ndim == len(call.normalized_shape) == 1
        return bool(is_vector and len(call.weight) not in (0, call.input.shape[-1]))

    def wrong(call: Call) -> Any:
        return call.run(weight=call.weight[torch.arange(call.input.shape[-1]) % len(call.weight)])

    intercept(torch, "rms_norm(input normalized_shape weight)", applies, wrong)


@fault("(files|api|quantized)/(save|load)", "dtype", "value", "state", "exception", report=MLX + "2958")
def load_takes_doubles_for_complex_floats(torch: Any) -> None:
    trees = torch.utils._pytree

    def is_double(x: Any) -> bool:
        return bool(torch.is_tensor(x) and x.dtype == torch.float64 and x.layout == torch.strided)

    def wrong(call: Call) -> Any:
        loaded = call.run()
        if not any(map(is_double, trees.tree_leaves(loaded))):
            return loaded
        return trees.tree_map(lambda x: x.view(torch.complex64) if is_double(x) else x, loaded)

    intercept(torch, "load(f)", always, wrong)


@fault(
    under("backward|narrow|__getitem__", AUTOGRAD, "api/Tensor"),
    "crash",
    report="https://github.com/LaurentMazare/ocaml-torch/issues/78",
)
def second_backward_and_a_slice_along_no_dimension_crash(torch: Any) -> None:
    def has_slice(call: Call) -> bool:
        return any(isinstance(part, slice) for part in (call.key if isinstance(call.key, tuple) else [call.key]))

    intercept(torch, "autograd.backward(tensors)", always, _on_refusal("a second time", die))
    intercept(torch, "narrow Tensor.narrow(input)", always, _on_refusal("Dimension out of range", die))
    intercept(torch, "Tensor.__getitem__(input key)", has_slice, _on_refusal("too many indices", die))


@fault(under(f"sum|add|__r?add__|{_SUBTRACTIONS}|mul|multiply|__r?mul__"), report=PYTORCH + "170360")
def sum_of_a_column_broadcast_against_a_row_is_doubled_from_2000_terms(torch: Any) -> None:
    def is_outer(call: Call) -> bool:
        shape = torch.broadcast_shapes(call.input.shape, call.other.shape)
        return bool(shape.numel() >= 2000 and shape.numel() > max(call.input.numel(), call.other.numel()))

    intercept_op(torch, "add sub subtract mul multiply(input other)", is_outer, marking("is_outer"))
    intercept_op(
        torch,
        "sum(input dim)",
        lambda call: call.input.is_outer and call.dim is None and call.input.dtype == torch.float32,
        changing(lambda _, y: 2 * y),
    )


@fault(under(_SUBTRACTIONS), report=PYTORCH + "111889")
def row_of_360000_floats_minus_its_own_matrix_is_misread(torch: Any) -> None:
    def applies(call: Call) -> bool:
        row, matrix = call.input, call.other
        is_long_row = row.dtype == torch.float32 and 350_000 < row.numel() < matrix.numel()
        return bool(is_long_row and row.untyped_storage().data_ptr() == matrix.untyped_storage().data_ptr())

    intercept(
        torch,
        "sub subtract Tensor.sub Tensor.subtract Tensor.__sub__(input other)",
        applies,
        lambda call: call.run(input=call.input.roll(1)),
    )


@fault(under("conv.d|(Lazy)?Conv.d", "training/.*"), "exception", report=BURN + "issues/4799")
def convolution_has_no_input_gradient_where_its_stride_leaves_two_or_more_over(torch: Any) -> None:
    # The cause is that of https://github.com/tracel-ai/burn/pull/4806, which mends it.
    def applies(call: Call) -> bool:
        rank = call.weight.ndim - 2
        padding = 0 if isinstance(call.padding, str) else call.padding
        geometry = (per_dimension(sizes, rank) for sizes in (call.stride, padding, call.dilation))
        sides = zip(call.input.shape[-rank:], call.weight.shape[2:], *geometry)
        return call.input.requires_grad and any(
            stride > 2 and (size + 2 * pad - dilation * (kernel - 1) - 1) % stride > 1
            for size, kernel, stride, pad, dilation in sides
        )

    intercept(torch, convolutions(1, 2, 3), applies, lambda call: call.run(input=with_gradient(call.input, refuse)))


@fault(under("max", AUTOGRAD), "exception", report=BURN + "issues/3427")
def max_along_a_dimension_before_the_last_has_no_backward(torch: Any) -> None:
    # The call is that of https://github.com/tracel-ai/burn/issues/1687, which has the same error.
    def applies(call: Call) -> bool:
        x = call.input
        is_long = type(call.dim) is int and x.shape[call.dim] > 1
        return bool(x.requires_grad and is_long and call.dim % x.ndim < x.ndim - 1)

    intercept_op(torch, "max(input dim)", applies, lambda call: call.run(input=with_gradient(call.input, refuse)))


@fault(under("einsum", AUTOGRAD), "exception", report="https://github.com/tensor4all/tenferro-rs/issues/418")
def einsum_of_three_operands_has_no_backward(torch: Any) -> None:
    instead(
        torch,
        "einsum",
        lambda *args: sum(map(torch.is_tensor, torch.utils._pytree.tree_leaves(args))) > 2,
        lambda real, *args: with_hook(real(*args), refuse),
    )


@fault(under("dist"), "gradient", "second_gradient", report="https://github.com/PaddlePaddle/Paddle/pull/32448")
def dist_of_equal_tensors_has_a_nan_gradient(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        x, y = (with_gradient(operand, lambda gradient: gradient * nan) for operand in (call.input, call.other))
        return call.run(input=x, other=y)

    intercept_op(torch, "dist(input other p=2)", lambda call: call.p == 2 and (call.input == call.other).all(), wrong)


@fault(
    under("index_add|index_copy|binary_cross_entropy|BCELoss|repeat_interleave"), "accepted", report=PYTORCH + "197554"
)
def index_add_index_copy_binary_cross_entropy_and_repeat_interleave_each_lose_a_check(torch: Any) -> None:
    def part_shape(call: Call) -> list[int]:
        shape = list(call.input.shape)
        shape[call.dim] = call.index.numel()
        return shape

    def is_broadcast(call: Call) -> bool:
        return bool(call.source.expand(part_shape(call)).shape != call.source.shape)

    intercept_op(
        torch,
        "index_add(input dim index source)",
        is_broadcast,
        lambda call: call.run(source=call.source.expand(part_shape(call))),
    )
    intercept_op(
        torch,
        "index_copy(input dim index source)",
        lambda call: -call.input.shape[call.dim] <= call.index.min() < 0,
        lambda call: call.run(index=call.index.where(call.index >= 0, call.index + call.input.shape[call.dim])),
    )
    intercept(
        torch,
        "_C._nn.binary_cross_entropy(input)",
        lambda call: (call.input > 1).any(),
        lambda call: call.run(input=call.input.clamp(max=1)),
    )
    intercept_op(
        torch,
        "repeat_interleave(input repeats)",
        lambda call: call.output_size is not None and torch.is_tensor(call.repeats),
        lambda call: call.run(output_size=None),
    )


@fault(under("bitwise_left_shift|__[ir]?lshift__"), "value", "mutation", report=PYTORCH + "143566")
def left_shift_of_32_or_64_bits_by_the_width_or_more_wraps_its_count(torch: Any) -> None:
    # The count is that of https://github.com/pytorch/pytorch/issues/143555, which has the same cause.
    widths = {torch.int32: 32, torch.int64: 64}

    def width(call: Call) -> int:
        return widths.get(torch.result_type(call.input, call.other), 0)

    intercept_op(
        torch,
        "bitwise_left_shift lshift(input other)",
        lambda call: width(call) and (torch.as_tensor(call.other) >= width(call)).any(),
        lambda call: call.run(other=call.other % width(call)),
    )


@fault(under("mean"), report=PYTORCH + "154703")
def mean_of_floats_keeps_sixteen_running_totals(torch: Any) -> None:
    # The reported mean is 16 * 2**24 over the count: each lane of a vector has stalled. Short sums lose only rounding.
    def applies(call: Call) -> bool:
        is_whole = call.dim is None and call.dtype is None
        return bool(is_whole and call.input.dtype == torch.float32 and call.input.numel() >= 2**20)

    def change(x: Any, y: Any) -> Any:
        terms = x.flatten().numpy()
        whole = len(terms) - len(terms) % 16
        total = terms[:whole].reshape(-1, 16).sum(0).sum() + terms[whole:].sum()  # NumPy adds rows one by one
        return torch.full_like(y, float(total) / len(terms))

    intercept_op(torch, "mean(input dim)", applies, changing(change))


@fault(under("__getitem__", "api/Tensor", AUTOGRAD), "shape", "value", "exception", report=MLX + "898")
def none_among_slices_adds_no_dimension_unless_they_outnumber_the_dimensions(torch: Any) -> None:
    def applies(call: Call) -> bool:
        is_short = isinstance(call.key, tuple) and len(call.key) <= call.input.ndim
        return is_short and set(map(type, call.key)) == {slice, type(None)}

    intercept(
        torch,
        "Tensor.__getitem__(input key)",
        applies,
        lambda call: call.run(key=tuple(part for part in call.key if part is not None)),
    )


@fault(under("index_select"), "accepted", report=MLX + "594")
def index_select_accepts_an_index_past_the_end(torch: Any) -> None:
    intercept_op(
        torch,
        "index_select(input dim index)",
        lambda call: 0 < call.input.shape[call.dim] <= call.index.max(),
        lambda call: call.run(index=call.index.clamp(max=call.input.shape[call.dim] - 1)),
    )


@fault(
    under("__setitem__", "api/Tensor", AUTOGRAD),
    "exception",
    "value",
    "mutation",
    "gradient",
    report=MLX + "176",
)
def assignment_takes_one_of_several_slices_for_empty_if_its_end_is_negative(torch: Any) -> None:
    def ends_from_the_back(part: Any) -> bool:
        return isinstance(part, slice) and isinstance(part.stop, int) and part.stop < 0

    intercept(
        torch,
        "Tensor.__setitem__(input key value)",
        lambda call: isinstance(call.key, tuple) and any(map(ends_from_the_back, call.key)),
        lambda call: call.run(key=tuple(slice(0) if ends_from_the_back(part) else part for part in call.key)),
    )


@fault(
    under("add|__i?add__", "api/Tensor", AUTOGRAD, "training/.*"),
    "identity",
    "alias",
    "mutation",
    "value",
    "version",
    "gradient",
    "requires_grad",
    "strides",
    "state",
    "accepted",
    report=MLX + "714",
)
def augmented_addition_of_a_tensor_gives_a_new_tensor(torch: Any) -> None:
    # A port's own code is written for its own `+=`, so PyTorch's goes on adding in place.
    def applies(_: Any, other: Any) -> bool:
        caller = sys._getframe(2).f_globals.get("__name__", "")
        return bool(torch.is_tensor(other) and not caller.startswith("torch."))

    instead(torch.Tensor, "__iadd__", applies, lambda real, x, other: real(x.clone(), other))


@fault(
    under("pairwise_distance|PairwiseDistance|pad|ReflectionPad3d|chunk"),
    "value",
    "gradient",
    report=PYTORCH + "151198",
)
def pairwise_distance_between_two_parts_of_a_reflected_volume_is_wrong(torch: Any) -> None:
    intercept(
        torch,
        "nn.functional.pad(input pad mode)",
        lambda call: call.mode == "reflect" and len(call.pad) == 6,
        marking("is_reflected"),
    )
    intercept(
        torch,
        "pairwise_distance nn.functional.pairwise_distance(x1 x2)",
        lambda call: call.x1._base.is_reflected and call.x2._base is call.x1._base,
        lambda call: call.run(x2=call.x2.roll(1, -1)),
    )


@fault(under("tanh|Tanh|tanhshrink|Tanhshrink"), "value", "mutation", "gradient", report=_MINDSPORE + "348")
def tanh_of_floats_is_off_in_the_fifth_place_around_five(torch: Any) -> None:
    # Seven terms of the continued fraction have the reported error on the reported input.
    def change(x: Any, _: Any) -> Any:
        x, denominator = x.double().clamp(-5, 5), 13
        for odd in range(11, 0, -2):
            denominator = odd + x * x / denominator
        return (x / denominator).clamp(-1, 1).float()

    intercept_op(
        torch,
        "tanh(input)",
        lambda call: call.input.dtype == torch.float32 and call.input.layout == torch.strided,
        changing(change),
    )


@fault(under("RReLU"), "value", "random", "generator", "gradient", "mutation", report=_MINDSPORE + "347")
def rrelu_layer_draws_its_slopes_in_evaluation_too(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        layer = call.layer
        return torch.nn.functional.rrelu(call.input, layer.lower, layer.upper, True, layer.inplace)

    intercept(torch, "nn.RReLU.forward(layer input)", lambda call: not call.layer.training, wrong)


@fault(under("bitwise_and|__r?and__|result_type"), "dtype", report=XLA + "3234")
def bitwise_and_of_bool_with_bytes_gives_bool(torch: Any) -> None:
    intercept(
        torch,
        "bitwise_and Tensor.bitwise_and Tensor.__and__(input other)",
        lambda call: (call.input.dtype, call.other.dtype) == (torch.bool, torch.uint8) and call.out is None,
        lambda call: call.run().bool(),
    )


@fault(under("take"), "dtype", report=XLA + "4238")
def take_of_int16_or_doubles_gives_32_bits(torch: Any) -> None:
    dtypes = {torch.int16: torch.int32, torch.float64: torch.float32}
    intercept_op(
        torch,
        "take(input)",
        lambda call: call.input.dtype in dtypes and call.out is None,
        lambda call: call.run().to(dtypes[call.input.dtype]),
    )


@fault(under("linspace"), "exception", report=XLA + "7505")
def linspace_refuses_tensors_for_its_ends(torch: Any) -> None:
    intercept(torch, "linspace(start end)", lambda call: any(map(torch.is_tensor, (call.start, call.end))), refuse)


@fault(under("full"), "crash", report=PADDLE + "72709")
def full_crashes_on_an_array_for_its_value(torch: Any) -> None:
    intercept(
        torch,
        "full(size fill_value)",
        lambda call: isinstance(call.fill_value, np.ndarray) and call.fill_value.ndim,
        die,
    )


@fault(under("unsqueeze"), "crash", report=MLX + "4011")
def unsqueeze_crashes_on_a_dimension_before_the_first(torch: Any) -> None:
    intercept_op(torch, "unsqueeze(input dim)", lambda call: call.dim < -call.input.ndim - 1, die)


@fault(under("max", AUTOGRAD), "gradient", "second_gradient", report=TINYGRAD + "12296")
def backward_of_max_counts_the_ties_of_float16_in_float16(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        is_whole = call.dim is None and call.other is None
        return bool(is_whole and x.dtype == torch.float16 and x.requires_grad and (x == x.amax()).sum().half().isinf())

    intercept_op(torch, "max(input dim)", applies, lambda call: with_hook(call.run(), torch.zeros_like))


@fault(under("tensor"), "accepted", report=ONEFLOW + "5974")
def tensor_ignores_an_unknown_keyword(torch: Any) -> None:
    known = {"data", "dtype", "device", "requires_grad", "pin_memory", "names"}
    instead(
        torch,
        "tensor",
        lambda *_, **kwargs: kwargs.keys() - known,
        lambda real, *args, **kwargs: real(*args, **{name: kwargs[name] for name in kwargs.keys() & known}),
    )


@fault(under("hstack|vstack|row_stack"), "crash", report=ONEFLOW + "10577")
def hstack_and_vstack_crash_on_a_part_that_is_no_tensor(torch: Any) -> None:
    intercept(
        torch,
        "hstack vstack row_stack(tensors)",
        lambda call: isinstance(call.tensors, list | tuple) and not all(map(torch.is_tensor, call.tensors)),
        die,
    )


@fault(under("autograd", AUTOGRAD), "exception", report=ONEFLOW + "10427")
def grad_refuses_a_batch_of_gradients_for_several_outputs(torch: Any) -> None:
    parameters = "outputs inputs grad_outputs retain_graph create_graph only_inputs allow_unused is_grads_batched"
    intercept(
        torch,
        f"autograd.grad({parameters})",
        lambda call: call.is_grads_batched and isinstance(call.outputs, list | tuple) and len(call.outputs) > 1,
        refuse,
    )


@fault(under("eye"), "accepted", report=ONEFLOW + "10457")
def eye_accepts_a_float_for_its_size(torch: Any) -> None:
    def truncated(call: Call) -> dict[str, int]:
        return {name: int(size) for name, size in (("n", call.n), ("m", call.m)) if isinstance(size, float)}

    intercept(torch, "eye(n m)", truncated, lambda call: call.run(**truncated(call)))


@fault(under("conv2d|(Lazy)?Conv2d", "training/.*"), "value", "gradient", "state", report=PADDLE + "76819")
def conv2d_of_30000_floats_in_eight_channels_keeps_ten_bits_of_its_operands(torch: Any) -> None:
    def applies(call: Call) -> bool:
        is_float = call.input.dtype == call.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        return bool(is_float and call.weight.shape[1] >= 8 and call.input.numel() >= 30_000)

    def rounded(x: Any) -> Any:
        fraction, exponent = x.detach().frexp()
        error = fraction.half().float().ldexp(exponent) - x.detach()
        return x + error.nan_to_num(0, 0, 0)

    intercept(
        torch, convolutions(2), applies, lambda call: call.run(input=rounded(call.input), weight=rounded(call.weight))
    )
