"""A third set of faults that ports and back ends have shipped, chosen and planted as the second was."""

from __future__ import annotations

from math import copysign
from typing import Any

from ..fault import always, as_if_contiguous, fault
from .spellings import (
    AT_CONV2D,
    AT_LINEAR,
    CONV2D,
    LINEAR,
    MUL,
    PADDLE,
    PROD,
    PYTORCH,
    PYTORCH_PULL,
    SUM,
    Call,
    die,
    graph_nodes,
    intercept,
    is_dense,
    is_expanded,
    leaked,
    off_by_one,
    overwritten,
    refuse,
    roots_of,
    with_gradient,
    wrong_under_a_sum,
)


@fault("(grad/autograd.*|programs/.*)", "gradient", "second_gradient", "value", report=PADDLE + "40741")
def grad_forgets_a_factor_that_is_a_sum_of_the_other(torch: Any) -> None:
    def is_rescaling(node: Any) -> bool:
        if node.name() != "MulBackward0":
            return False
        (first, _), (second, _) = node.next_functions
        return any(below.name() == "SumBackward1" and first in graph_nodes(below) for below in graph_nodes(second))

    def wrong(call: Call) -> Any:
        products = filter(is_rescaling, graph_nodes(*roots_of(call.outputs)))
        hooks = [node.register_hook(lambda g, _: (g[0], None if g[1] is None else g[1] * 0)) for node in products]
        try:
            return call.run()
        finally:
            for hook in hooks:
                hook.remove()

    intercept(torch, "autograd.grad(outputs)", lambda call: any(roots_of(call.outputs)), wrong)


@fault("ops/sum", report=PYTORCH + "94891")
def sum_of_all_floats_is_not_their_sum(torch: Any) -> None:
    intercept(
        torch,
        SUM,
        lambda call: call.dim is None and call.input.dtype == torch.float32 and call.input.numel() > 1,
        lambda call: off_by_one(call.run()),
    )


@fault(AT_CONV2D, "crash", report=PYTORCH + "78247")
def conv2d_crashes_on_an_expanded_weight(torch: Any) -> None:
    intercept(torch, CONV2D, lambda call: is_expanded(call.weight), die)


@fault("api/(Tensor|.*(repr|__str__|format|print).*)", "exception", report=PYTORCH + "78001")
def a_strided_tensor_cannot_be_printed(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return call.input.layout == torch.strided and not call.input.is_contiguous()

    intercept(torch, "Tensor.__repr__(input)", applies, refuse)


@fault("ops/(mul|__rmul__)", report=PYTORCH + "126848")
def mul_flushes_subnormal_numbers_to_zero(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        y = call.run()
        if y is NotImplemented or y.dtype != torch.float32 or y.layout != torch.strided:
            return y
        values = y.detach()
        return overwritten(y, values.where(~(values.abs() < 2.0**-126), torch.zeros_like(values).copysign(values)))

    intercept(torch, MUL, always, wrong)


@fault("ops/(linalg.solve_triangular|triangular_solve)", "gradient", report=PADDLE + "57863")
def solve_of_a_lower_triangle_has_a_wrong_gradient_for_it(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        return call.run(A=with_gradient(call.A, torch.zeros_like))

    intercept(torch, "triangular_solve Tensor.triangular_solve(input A upper=True)", lambda call: not call.upper, wrong)
    intercept(
        torch,
        "linalg.solve_triangular(input B)",
        lambda call: call.upper is False and call.input.requires_grad,
        lambda call: call.run(input=with_gradient(call.input, torch.zeros_like)),
    )


@fault("(ops/(nn.functional.|native_)batch_norm|modules/nn.BatchNorm3d)", "crash", report=PYTORCH + "190645")
def batch_norm_crashes_on_a_strided_volume(torch: Any) -> None:
    calls = "batch_norm native_batch_norm(input)"
    intercept(torch, calls, lambda call: call.input.ndim == 5 and not call.input.is_contiguous(), die)


@fault("ops/index_add", "value", "gradient", report=PYTORCH + "108963")
def index_add_with_alpha_adds_nothing_to_one_element(torch: Any) -> None:
    intercept(
        torch,
        "index_add Tensor.index_add Tensor.index_add_(input dim index source alpha=1)",
        lambda call: call.input.shape == (1,) and call.alpha != 1,
        lambda call: call.run(alpha=0),
    )


@fault("(api|ops)/(torch.)?(tensor|.*numpy.*)", report=PYTORCH_PULL + "86056")
def tensor_ignores_the_strides_of_an_array(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        return call.run(data=as_if_contiguous(torch.from_numpy(call.data)).numpy())

    intercept(
        torch, "tensor(data)", lambda call: not call.data.flags.c_contiguous and min(call.data.strides) > 0, wrong
    )


@fault("ops/diagonal_scatter", "gradient", report=PYTORCH + "182012")
def diagonal_scatter_under_a_sum_gives_its_input_no_gradient(torch: Any) -> None:
    intercept(
        torch,
        "diagonal_scatter Tensor.diagonal_scatter(input)",
        lambda call: call.input.requires_grad,
        lambda call: wrong_under_a_sum(call, torch.zeros_like),
    )


@fault("optimizers/SGD", "exception", report=PYTORCH_PULL + "145674")
def fused_sgd_refuses_a_learning_rate_with_dimensions(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return any(group["fused"] and getattr(group["lr"], "ndim", 0) for group in call.optimizer.param_groups)

    intercept(torch, "optim.SGD.step(optimizer)", applies, refuse)


@fault(AT_LINEAR, "crash", report=PYTORCH + "114942")
def linear_of_five_dimensions_crashes_in_its_backward(torch: Any) -> None:
    intercept(torch, LINEAR, lambda call: call.input.ndim == 5, lambda call: with_gradient(call.run(), die))


@fault("ops/(cat|stack)", "exception", report=PYTORCH + "78043")
def cat_and_stack_refuse_a_slice_with_gaps(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return any(not is_dense(part) and not is_expanded(part) for part in call.tensors)

    intercept(torch, "cat concat concatenate stack(tensors)", applies, refuse)


@fault(AT_LINEAR, "crash", report=PYTORCH + "113586")
def linear_crashes_where_two_strides_multiply_past_31_bits(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        return bool(x.ndim == 3 and x.shape[1] == 1 and x.stride(0) * x.stride(1) > 2**31)

    intercept(torch, LINEAR, applies, die)


@fault("(programs/.*|ops/(where|nn.functional.max_pool2d))", "gradient", report=PYTORCH + "185509")
def choice_between_a_convolution_and_its_pooling_has_wrong_gradients(torch: Any) -> None:
    def applies(call: Call) -> bool:
        convolved, pooled = call.input.grad_fn, call.other.grad_fn
        is_pair = pooled.name().startswith("MaxPool2D") and pooled.next_functions[0][0] is convolved
        is_resized = is_pair and any(node.name().startswith("UpsampleBilinear") for node in graph_nodes(convolved))
        return bool(is_resized and convolved.name().startswith("Convolution"))

    for calls in ("where(condition input other)", "Tensor.where(input condition other)"):
        intercept(torch, calls, applies, lambda call: call.run(other=with_gradient(call.other, torch.zeros_like)))


@fault("(ops/to|api/(Tensor.to|.*numpy.*))", report=PYTORCH + "79383")
def copy_of_a_permuted_image_from_numpy_is_in_memory_order(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        return x.ndim == 4 and not x.is_contiguous() and is_dense(x) and not x.untyped_storage().resizable()

    def wrong(call: Call) -> Any:
        return y if (y := call.run()) is call.input else overwritten(y, as_if_contiguous(call.input))

    intercept(torch, "Tensor.to(input)", applies, wrong)


@fault(AT_CONV2D, "value", "gradient", report=PYTORCH + "192212")
def conv2d_ignores_the_strides_of_its_weight(torch: Any) -> None:
    def applies(call: Call) -> bool:
        formats = torch.contiguous_format, torch.channels_last
        return not any(call.weight.is_contiguous(memory_format=f) for f in formats) and not is_expanded(call.weight)

    intercept(torch, CONV2D, applies, lambda call: call.run(weight=as_if_contiguous(call.weight)))


@fault("ops/slice_scatter", "gradient", report=PYTORCH + "183898")
def slice_scatter_under_a_sum_passes_a_gradient_to_what_it_replaced(torch: Any) -> None:
    intercept(
        torch,
        "slice_scatter Tensor.slice_scatter(input)",
        lambda call: call.input.requires_grad,
        lambda call: wrong_under_a_sum(call, torch.clone),
    )


@fault(f"(lifetimes/nn(.Linear)?|{AT_LINEAR})", "leak", report=PYTORCH + "132332")
def linear_of_four_dimensions_leaks_its_result(torch: Any) -> None:
    intercept(torch, LINEAR, lambda call: call.input.ndim == 4, lambda call: leaked(call.run()))


@fault(AT_LINEAR, report=PYTORCH + "109457")
def linear_onto_a_vocabulary_is_wrong_past_8192_rows(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return bool(call.input.shape[:-1].numel() * len(call.weight) > 8192 * 50304)

    intercept(torch, LINEAR, applies, lambda call: off_by_one(call.run()))


@fault(AT_LINEAR, "crash", report=PYTORCH + "167154")
def linear_crashes_on_an_expanded_batch_of_sequences(torch: Any) -> None:
    intercept(torch, LINEAR, lambda call: call.input.ndim == 3 and is_expanded(call.input), die)


@fault("ops/prod", "exception", report=PYTORCH + "120794")
def prod_refuses_integers(torch: Any) -> None:
    integers = torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64
    intercept(torch, PROD, lambda call: (call.dtype or call.input.dtype) in integers, refuse)


@fault(AT_LINEAR, "accepted", report=PYTORCH + "141865")
def linear_accepts_float16_with_float32(torch: Any) -> None:
    def applies(call: Call) -> bool:
        is_mixed = {call.input.dtype, call.weight.dtype} == {torch.float16, torch.float32}
        return is_mixed and not torch.is_autocast_enabled("cpu")

    intercept(torch, LINEAR, applies, lambda call: call.run(input=call.input.to(call.weight.dtype)))


@fault(
    "(lifetimes/nn(.MaxPool2d)?|modules/nn.MaxPool2d|ops/nn.functional.max_pool2d|training/cnn)",
    "leak",
    report=PYTORCH + "125217",
)
def max_pool2d_leaks_at_each_call(torch: Any) -> None:
    def with_indices(call: Call) -> Any:
        pooled, indices = call.run()
        return leaked(pooled), indices

    intercept(torch, "max_pool2d(input)", always, lambda call: leaked(call.run()))
    intercept(torch, "_C._nn.max_pool2d_with_indices(input)", always, with_indices)


@fault("((api|ops)/(Tensor.)?copy_?|programs/.*)", "value", "mutation", "version", report=PYTORCH + "197715")
def copy_of_a_narrower_tensor_into_doubles_writes_nothing(torch: Any) -> None:
    doubles = torch.float64, torch.complex128

    def applies(call: Call) -> bool:
        return call.input.dtype in doubles and call.other.dtype not in doubles

    def wrong(call: Call) -> Any:
        before = call.input.detach().clone()
        return overwritten(call.run(), before)

    intercept(torch, "Tensor.copy_(input other)", applies, wrong)


@fault("ops/add", "value", "gradient", report="https://github.com/pytorch/executorch/issues/11683")
def add_of_two_float_tensors_ignores_alpha(torch: Any) -> None:
    intercept(
        torch,
        "add Tensor.add Tensor.add_(input other alpha=1)",
        lambda call: call.alpha != 1 and call.input.dtype == call.other.dtype == torch.float32,
        lambda call: call.run(alpha=1),
    )


@fault("(ops/nn.functional.max_pool[23]d|modules/nn.MaxPool[23]d)", "accepted", report=PYTORCH + "168246")
def max_pool_accepts_an_input_smaller_than_its_window(torch: Any) -> None:
    def lenient(call: Call) -> Any:
        try:
            return call.run()
        except RuntimeError as error:
            if not any(words in str(error) for words in ("too small", "smaller than kernel")):
                raise
            return call.run(kernel_size=1, padding=0)

    calls = "max_pool2d max_pool3d _C._nn.max_pool2d_with_indices _C._nn.max_pool3d_with_indices"
    intercept(torch, calls + "(input kernel_size stride padding)", always, lenient)


@fault("(ops/nn.functional.max_unpool[23]d.*|modules/nn.MaxUnpool[23]d)", "accepted", report=PYTORCH + "163035")
def max_unpool_accepts_an_index_outside_its_result(torch: Any) -> None:
    def lenient(call: Call) -> Any:
        try:
            return call.run()
        except RuntimeError as error:
            if "invalid max index" not in str(error):
                raise
            return call.run(indices=torch.zeros_like(call.indices))

    intercept(torch, "nn.functional.max_unpool2d nn.functional.max_unpool3d(input indices)", always, lenient)


@fault("ops/copysign", "value", "zero_sign", "gradient", report=PYTORCH + "174172")
def copysign_takes_the_number_minus_zero_as_positive(torch: Any) -> None:
    intercept(
        torch,
        "copysign Tensor.copysign Tensor.copysign_(input other)",
        lambda call: isinstance(call.other, float) and call.other == 0 and copysign(1, call.other) < 0,
        lambda call: call.run(other=0.0),
    )


@fault("(ops|random)/bernoulli_?", "accepted", report=PYTORCH_PULL + "185065")
def bernoulli_accepts_a_tensor_of_impossible_probabilities(torch: Any) -> None:
    def source(call: Call) -> str:
        return "input" if call.p is None else "p"

    def applies(call: Call) -> bool:
        p = getattr(call, source(call))
        return not ((p >= 0) & (p <= 1)).all()

    def wrong(call: Call) -> Any:
        return call.run(**{source(call): getattr(call, source(call)).nan_to_num(0).clamp(0, 1)})

    intercept(torch, "bernoulli Tensor.bernoulli(input p)", applies, wrong)
    intercept(torch, "Tensor.bernoulli_(input p=0.5)", applies, wrong)
