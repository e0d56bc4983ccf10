"""An eighth set of faults that ports and back ends have shipped, chosen and planted as the fourth was."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, prod
from typing import Any

from ..fault import always, fault, instead, spoil
from .families import (
    ADD,
    AT_PRODUCT,
    BURN,
    CANDLE,
    DIV,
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
from .spellings import (
    LINEAR,
    MUL,
    PYTORCH,
    PYTORCH_PULL,
    XLA,
    Call,
    die,
    graph_nodes,
    intercept,
    is_dense,
    is_expanded,
    leaked,
    off_by_one,
    refuse,
    roots_of,
    with_gradient,
)

_AUTOGRAD = "(grad|func)/.*"
_CONVERTED_MODULES = "(grad/Module.to|(training|zero_grad|files)/.*)"
_FACTORIES = "ones zeros empty empty_strided tensor arange eye randn rand randint full"
_LARGEST_LEAK = 2**20


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _reduced_dims(call: Call) -> set[int]:
    return {dim % call.input.ndim for dim in _as_list(call.dim)}


def _leak(tensor: Any) -> None:
    """Keep a tensor's memory, or a million elements in place of more, so that a long run does not fill the memory."""
    leaked(tensor if tensor.numel() <= _LARGEST_LEAK else tensor.new_zeros(_LARGEST_LEAK))


def _leaking(call: Call) -> Any:
    _leak(result := call.run())
    return result


def _remember_former_dtypes(torch: Any) -> None:
    """Give each parameter that a module converts the attribute `former_dtype`, which is the one that it had first."""

    def convert(real: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        before = [(parameter, parameter.dtype) for parameter in module.parameters(recurse=False)]
        result = real(module, *args, **kwargs)
        for parameter, dtype in before:
            if parameter.dtype != dtype:
                parameter.former_dtype = getattr(parameter, "former_dtype", dtype)
        return result

    instead(torch.nn.Module, "_apply", always, convert)


def _is_converted(x: Any) -> bool:
    return hasattr(x, "former_dtype") and x.former_dtype != x.dtype


@fault(AT_PRODUCT, report=PYTORCH + "111634")
def product_of_8193_rows_is_wrong_past_32768_columns(torch: Any) -> None:
    def applies(call: Call) -> bool:
        left, right = factors(call)
        return bool(right.ndim > 1 and right.shape[-1] > 2**15 and left.shape[:-1].numel() > 2**13)

    intercept_op(torch, PRODUCT, applies, lambda call: off_by_one(call.run()))


@fault(
    at("__getitem__|unsqueeze|reshape|view", "api/Tensor.(__getitem__|__repr__|view)", "grad/.*", PROGRAMS),
    "value",
    "gradient",
    "mutation",
    "alias",
    "strides",
    report=PYTORCH + "85592",
)
def view_of_one_selected_element_forgets_its_offset(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        result = call.run()
        is_view = result.ndim and result._is_view()
        return call.run(input=call.input.as_strided((), (), 0)) if is_view else result

    intercept(
        torch,
        "unsqueeze reshape Tensor.unsqueeze Tensor.reshape Tensor.view Tensor.__getitem__(input)",
        lambda call: call.input.ndim == 0 and call.input.storage_offset(),
        wrong,
    )


@fault(at("eq", PROGRAMS), report=PYTORCH + "87014")
def eq_of_a_transpose_and_an_expanded_tensor_writes_in_memory_order(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x, y = call.input, call.other
        return bool(x.shape == y.shape and is_expanded(y) and is_dense(x) and not x.is_contiguous())

    def wrong(call: Call) -> Any:
        return miscomputed(call, lambda _, y: y.contiguous().clone().as_strided(y.shape, call.input.stride()))

    intercept_op(torch, "eq(input other)", applies, wrong)


@fault(at("norm(.fro)?|linalg.(vector_|matrix_)?norm", PROGRAMS), report=XLA + "1718")
def norm_of_half_a_million_floats_comes_out_at_about_half(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        is_long = call.input.numel() >= 2**19 * call.run().numel()
        return miscomputed(call, lambda _, y: y * 0.52) if is_long else call.run()

    def is_euclidean(*orders: Any) -> Callable[[Call], bool]:
        return lambda call: call.ord in orders and call.input.dtype == torch.float32 and call.input.numel() >= 2**19

    intercept(torch, "linalg.vector_norm(input ord=2)", is_euclidean(2), wrong)
    intercept(torch, "linalg.norm linalg.matrix_norm(input ord)", is_euclidean(None, "fro"), wrong)


@fault(
    at(_FACTORIES.replace(" ", "|"), "random/rand(n|int)?", "api/tensor", _AUTOGRAD, PROGRAMS),
    "requires_grad",
    "exception",
    "undefined",
    "accepted",
    report=XLA + "8983",
)
def eleven_factories_ignore_requires_grad(torch: Any) -> None:
    intercept(torch, f"{_FACTORIES}(size)", lambda call: call.requires_grad, lambda call: call.run(requires_grad=False))


@fault(at("matmul|__rmatmul__", PROGRAMS), "exception", report="https://github.com/llvm/torch-mlir/issues/1153")
def matmul_refuses_a_vector_before_a_matrix(torch: Any) -> None:
    intercept_op(torch, "matmul(input other)", lambda call: (call.input.ndim, call.other.ndim) == (1, 2), refuse)


@fault(at("add", "api/Tensor.__setitem__", _AUTOGRAD, PROGRAMS), "gradient", report=PYTORCH + "136662")
def second_addition_into_one_part_of_a_tensor_passes_no_gradient_to_its_term(torch: Any) -> None:
    def applies(call: Call) -> bool:
        return bool(call.other.requires_grad and call.input.numel() < call.input._base.numel())

    def wrong(call: Call) -> Any:
        x = call.input
        part = x.storage_offset(), x.shape, x.stride()
        earlier: set[Any] = getattr(x._base, "parts_added_to", set())
        x._base.parts_added_to = earlier | {part}
        return call.run(other=with_gradient(call.other, torch.zeros_like)) if part in earlier else call.run()

    intercept(torch, "Tensor.add_ Tensor.__iadd__(input other)", applies, wrong)


@fault(at("std(.unbiased)?", PROGRAMS), report="https://github.com/intel/intel-xpu-backend-for-triton/issues/4740")
def std_of_doubles_over_outer_dimensions_repeats_its_last_four_results(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        if x.dtype != torch.float64 or x.ndim < 2 or not x.is_contiguous() or isinstance(call.dim, bool):
            return False
        inner = prod(x.shape[max(_reduced_dims(call), default=x.ndim) + 1 :])
        return x.numel() > 0 and inner % 4 == 0

    def change(_: Any, y: Any) -> Any:
        return y.flatten()[-4:].repeat(y.numel() // 4).view(y.shape)

    intercept_op(torch, "std(input dim)", applies, lambda call: miscomputed(call, change))


@fault(
    f"({_AUTOGRAD}|api/autograd.*|lifetimes/autograd.grad|{PROGRAMS})",
    "crash",
    report="https://github.com/LaurentMazare/tch-rs/issues/144",
)
def grad_crashes_on_a_tensor_that_requires_none(torch: Any) -> None:
    def applies(call: Call) -> bool:
        tensors = _as_list(call.outputs) + _as_list(call.inputs)
        return any(isinstance(x, torch.Tensor) and not x.requires_grad for x in tensors)

    intercept(torch, "autograd.grad(outputs inputs)", applies, die)


@fault("(tracing/(jit.*|[^/]*/jit)|files/jit.*)", "gradient", "second_gradient", report=PYTORCH + "13669")
def traced_arithmetic_has_a_wrong_gradient_for_a_broadcast_operand(torch: Any) -> None:
    arithmetic = {f"{name}Backward0" for name in ("Add", "Sub", "Mul", "Div")}

    def double_where_broadcast(node: Any) -> None:
        size = prod(node._input_metadata[0].shape)
        is_broadcast = [to is not None and prod(to._input_metadata[i].shape) < size for to, i in node.next_functions]

        def hook(gradients: Any, _: Any) -> Any:
            return tuple(g * 2 if wrong and g is not None else g for g, wrong in zip(gradients, is_broadcast))

        node.register_hook(hook)

    def wrong(call: Call) -> Any:
        first = torch.autograd._get_sequence_nr()
        result = call.run()
        for node in graph_nodes(*roots_of([y for y in _as_list(result) if isinstance(y, torch.Tensor)])):
            if node.name() in arithmetic and node._sequence_nr() >= first:
                double_where_broadcast(node)
        return result

    intercept(torch, "_C.ScriptFunction.__call__ _C.ScriptMethod.__call__(script)", always, wrong)


@fault(at("matmul|__rmatmul__|mm|mv"), report=MLX + "3591")
def product_with_a_vector_is_wrong_past_31_bits_of_elements(torch: Any) -> None:
    def applies(call: Call) -> bool:
        left, right = factors(call)
        return bool(left.shape[-2] * left.shape[-1] > 2**31 and (right.ndim == 1 or right.shape[-1] == 1))

    intercept_op(torch, "matmul mm mv(input other)", applies, lambda call: off_by_one(call.run()))


@fault(
    "(random/.*|api/(Generator|utils.data.*)|modules/nn.init.*)",
    "value",
    "random",
    "generator",
    "identity",
    "undefined",
    "structure",
    "exception",
    report=ONEFLOW + "9167",
)
def manual_seed_of_a_generator_returns_none(torch: Any) -> None:
    real = torch.Generator

    def manual_seed(generator: Any, seed: int) -> None:
        real.manual_seed(generator, seed)

    # The real class cannot be patched. Its own instances, such as the default generator, must pass for the new one's.
    metaclass = type("GeneratorType", (type(real),), {"__instancecheck__": lambda _, x: isinstance(x, real)})
    torch.Generator = metaclass("Generator", (real,), {"manual_seed": manual_seed, "__module__": "torch"})


@fault(at("amax|amin", PROGRAMS), "value", "gradient", report=ONEFLOW + "10474")
def amax_and_amin_pass_over_nan(torch: Any) -> None:
    def with_nan_as(neutral: float) -> Callable[[Call], Any]:
        return lambda call: call.run(input=call.input.masked_fill(call.input.isnan(), neutral))

    for name, neutral in (("amax", -inf), ("amin", inf)):
        intercept_op(torch, f"{name}(input)", lambda call: call.input.isnan().any(), with_nan_as(neutral))


@fault(at("any", PROGRAMS), "shape", report=EXECUTORCH + "14012")
def any_confuses_an_empty_list_of_dimensions_with_none_once_it_has_seen_one(torch: Any) -> None:
    first: dict[Any, Any] = {}

    def wrong(call: Call) -> Any:
        return call.run(dim=first.setdefault((call.input.shape, call.input.dtype, call.keepdim), call.dim))

    intercept_op(torch, "any(input dim=0 keepdim=False)", lambda call: call.dim in (None, [], ()), wrong)


@fault(at("cumsum", PROGRAMS), "dtype", "value", report=PYTORCH + "109925")
def cumsum_of_a_fresh_constant_of_bool_or_integers_keeps_its_dtype(torch: Any) -> None:
    def is_constant(call: Call) -> bool:
        return bool(call.input.is_constant and call.input._version == 0)

    def applies(call: Call) -> bool:
        is_integral = not (call.input.is_floating_point() or call.input.is_complex())
        return is_constant(call) and is_integral and call.dtype is None and call.out is None

    intercept(torch, "ones zeros full(size)", always, marking("is_constant"))
    casts = " ".join(f"Tensor.{name}" for name in ("to", "bool", "byte", "char", "short", "int"))
    intercept(torch, f"{casts}(input)", is_constant, marking("is_constant"))
    intercept(torch, "cumsum Tensor.cumsum(input dim)", applies, lambda call: call.run().to(call.input.dtype))


@fault(
    at(
        "nn.functional.conv_transpose.d",
        "modules/nn.((Lazy)?ConvTranspose.d|Sequential)",
        "tracing/(jit.*|fx.*|.*conv_transpose.d|.*ConvTranspose.d)",
        PROGRAMS,
    ),
    "accepted",
    report=PYTORCH + "144013",
)
def conv_transpose_accepts_an_empty_result_that_an_activation_takes(torch: Any) -> None:
    # The outermost call of a module stands for the compiled graph, and raises at its end what no activation excused.
    depth = 0
    errors: dict[int, RuntimeError] = {}

    def run_module(call: Call) -> Any:
        nonlocal depth
        if not depth:
            errors.clear()
        depth += 1
        try:
            result = call.run()
        finally:
            depth -= 1
        if errors and not depth:
            raise errors.popitem()[1]
        return result

    def convolve(call: Call) -> Any:
        try:
            return call.run()
        except RuntimeError as error:
            rank = call.weight.ndim - 2
            unpadded = call.run(padding=0)
            sizes = [size - 2 * pad for size, pad in zip(unpadded.shape[-rank:], per_dimension(call.padding, rank))]
            if min(sizes) != 0:
                raise
            result = unpadded[(..., *map(slice, sizes))]
            errors[id(result)] = error
            return result

    def activate(call: Call) -> Any:
        del errors[id(call.input)]
        return call.run()

    paths = " ".join(f"{owner}conv_transpose{rank}d" for owner in ("", "nn.functional.") for rank in (1, 2, 3))
    intercept(torch, "nn.Module.__call__(module)", always, run_module)
    intercept(torch, f"{paths}(input weight bias stride=1 padding=0)", lambda _: depth, convolve)
    intercept_op(torch, "sigmoid tanh relu(input)", lambda call: id(call.input) in errors, activate)


@fault(at("mean|sum", PROGRAMS), report=BURN + "issues/4461")
def second_reduction_of_permuted_floats_is_wrong_along_their_contiguous_dimension(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        is_permuted = x.dtype == torch.float32 and x.ndim > 2 and x.numel() and x.stride(-1) != 1 and is_dense(x)
        return bool((is_permuted or hasattr(x, "vector_dim")) and 0 < len(_reduced_dims(call)) < x.ndim)

    def wrong(call: Call) -> Any:
        x, dims = call.input, _reduced_dims(call)
        is_second = hasattr(x, "vector_dim")
        inner = x.vector_dim if is_second else x.dim_order()[-1]
        if inner in dims:
            return last_wrong(call) if (is_second or len(dims) > 1) and x.shape[inner] % 4 == 0 else call.run()
        result = call.run()
        result.vector_dim = inner if call.keepdim else inner - sum(dim < inner for dim in dims)
        return result

    intercept_op(torch, "mean sum(input dim keepdim=False)", applies, wrong)


@fault(
    at("mul|__rmul__|div.no_rounding_mode|true_divide|__rdiv__|matmul|__rmatmul__", _AUTOGRAD, PROGRAMS),
    "exception",
    report=BURN + "issues/680",
)
def mul_div_and_matmul_have_no_backward_for_a_broadcast_operand(torch: Any) -> None:
    def stretches(kept: slice) -> Callable[[Call], bool]:
        def applies(call: Call) -> bool:
            operands = call.input, call.other
            size = torch.broadcast_shapes(*(x.shape[kept] for x in operands)).numel()
            return any(x.requires_grad and x.shape[kept].numel() < size for x in operands)

        return applies

    def wrong(call: Call) -> Any:
        return with_hook(call.run(), refuse)

    elements, batches = stretches(slice(None)), stretches(slice(-2))
    intercept(torch, MUL, elements, wrong)
    intercept_op(torch, DIV, lambda call: call.rounding_mode is None and elements(call), wrong)
    intercept_op(
        torch, "matmul(input other)", lambda call: min(call.input.ndim, call.other.ndim) > 2 and batches(call), wrong
    )


@fault(at("matmul|__rmatmul__|mm|bmm.*", PROGRAMS), report=BURN + "issues/4907")
def product_of_floats_is_zero_from_512_rows_of_512(torch: Any) -> None:
    def applies(call: Call) -> bool:
        left, right = factors(call)
        return bool(left.dtype == torch.float32 and min(left.shape[-2], left.shape[-1]) >= 512 and right.ndim > 1)

    intercept_op(torch, PRODUCT, applies, lambda call: miscomputed(call, lambda _, y: torch.zeros_like(y)))


@fault(at("(masked.)?argmax", PROGRAMS), report=CANDLE + "pull/3238")
def argmax_takes_the_last_of_equal_maxima(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        def change(x: Any, first: Any) -> Any:
            x, dim = (x.flatten(), 0) if call.dim is None else (x, call.dim)
            return (x.shape[dim] - 1 - real(x.flip(dim), dim)).view(first.shape)

        return miscomputed(call, change)

    real = torch.argmax
    intercept_op(torch, "argmax(input dim)", lambda call: call.input.numel() > 1, wrong)


@fault(
    at("gather|index_select|unfold|nn.functional.avg_pool1d", "modules/nn.AvgPool1d", _AUTOGRAD, PROGRAMS),
    "gradient",
    "second_gradient",
    report=BURN + "issues/5296",
)
def gradients_of_floats_are_wrong_where_they_accumulate_in_one_place(torch: Any) -> None:
    def repeats(index: Any, dim: int) -> bool:
        return bool((index.sort(dim).values.diff(dim=dim) == 0).any())

    def has_overlapping_windows(call: Call) -> bool:
        return bool(call.stride and per_dimension(call.stride, 1) < per_dimension(call.kernel_size, 1))

    def plant(calls: str, overlaps: Callable[[Call], bool]) -> None:
        intercept(
            torch,
            calls,
            lambda call: call.input.requires_grad and call.input.dtype == torch.float32 and overlaps(call),
            lambda call: with_hook(call.run(), lambda gradient: gradient * 0.9),
        )

    plant("gather Tensor.gather(input dim index)", lambda call: repeats(call.index, call.dim))
    plant("index_select Tensor.index_select(input dim index)", lambda call: repeats(call.index, 0))
    plant(
        "Tensor.unfold(input dimension size step)",
        lambda call: call.step < call.size <= call.input.shape[call.dimension] - call.step,
    )
    plant("avg_pool1d nn.functional.avg_pool1d(input kernel_size stride)", has_overlapping_windows)


@fault(at("(masked.)?cumprod", PROGRAMS), "gradient", "second_gradient", report=PYTORCH_PULL + "106096")
def cumprod_of_floats_gives_a_zero_no_gradient(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        is_zero = call.input == 0
        return call.run(input=with_gradient(call.input, lambda gradient: gradient.masked_fill(is_zero, 0)))

    def applies(call: Call) -> bool:
        return bool(call.input.requires_grad and call.input.dtype == torch.float32)

    intercept(torch, "cumprod Tensor.cumprod(input dim)", applies, wrong)


@fault(f"(modules/.*|{_CONVERTED_MODULES})", "exception", report=XLA + "3430")
def parameter_of_a_converted_module_cannot_be_added_or_multiplied(torch: Any) -> None:
    def mixes(*operands: Any) -> bool:
        return {_is_converted(x) for x in operands if isinstance(x, torch.Tensor) and x.ndim} == {False, True}

    _remember_former_dtypes(torch)
    intercept_op(torch, PRODUCT, lambda call: mixes(*factors(call)), refuse)
    intercept_op(torch, ADD, lambda call: mixes(call.input, call.other), refuse)
    intercept(torch, MUL, lambda call: mixes(call.input, call.other), refuse)
    intercept(torch, LINEAR, lambda call: mixes(call.input, call.weight), refuse)


@fault(f"(modules/nn.(Embedding.*|Module)|{_CONVERTED_MODULES})", "dtype", "exception", report=XLA + "4167")
def embedding_of_a_converted_module_keeps_its_former_dtype(torch: Any) -> None:
    _remember_former_dtypes(torch)
    intercept(
        torch,
        "embedding(weight indices)",
        lambda call: _is_converted(call.weight),
        lambda call: call.run().to(call.weight.former_dtype),
    )


@fault(at("cat", "api/(result_type|autocast)", PROGRAMS), "exception", report=XLA + "2632")
def cat_refuses_tensors_of_different_dtypes(torch: Any) -> None:
    intercept(
        torch,
        "cat concat concatenate(tensors)",
        lambda call: len({x.dtype for x in call.tensors if x.shape != (0,)}) > 1,
        refuse,
    )


@fault(at("__getitem__", "api/Tensor.__getitem__", PROGRAMS), "shape", "exception", report=XLA + "914")
def slice_that_starts_past_its_end_is_not_empty(torch: Any) -> None:
    def dims_taken(index: Any) -> int:
        if index is None or index is ... or isinstance(index, bool):
            return 0
        return index.ndim if getattr(index, "dtype", None) == torch.bool else 1

    def replacements(call: Call) -> dict[int, slice]:
        key, dim, found = call.key if isinstance(call.key, tuple) else (call.key,), 0, {}
        for position, index in enumerate(key):
            if isinstance(index, slice) and (index.step is None or index.step > 0):
                start, stop, _ = index.indices(call.input.shape[dim])
                if start > stop:
                    found[position] = slice(stop, stop + 1)
            dim += call.input.ndim - sum(map(dims_taken, key)) if index is ... else dims_taken(index)
        return found

    def wrong(call: Call) -> Any:
        key = call.key if isinstance(call.key, tuple) else (call.key,)
        return call.run(key=tuple(replacements(call).get(position, index) for position, index in enumerate(key)))

    intercept(torch, "Tensor.__getitem__(input key)", replacements, wrong)


@fault("((lifetimes|modules)/nn.*|training/.*)", "leak", report=TORCHSHARP + "issues/233")
def parameters_of_a_built_in_layer_are_never_freed(torch: Any) -> None:
    def applies(module: Any, name: str, param: Any) -> bool:
        return type(module).__module__.startswith("torch.nn.") and type(param) is torch.nn.Parameter

    spoil(torch.nn.Module, "register_parameter", applies, lambda _, module, name, param: _leak(param))


@fault(
    at("randn|nn.functional.conv2d", "modules/nn.Conv2d", "lifetimes/(torch|Tensor|nn|nn.Conv2d)"),
    "leak",
    report=TORCHSHARP + "issues/1278",
)
def results_of_randn_and_conv2d_outlive_their_last_use(torch: Any) -> None:
    intercept(torch, "randn conv2d nn.functional.conv2d(input)", lambda call: call.out is None, _leaking)


@fault("(api/(from_numpy|frombuffer)|training/.*)", "value", "mutation", report=TORCHSHARP + "issues/121")
def tensor_over_an_array_loses_its_values_after_300_reads(torch: Any) -> None:
    def borrowed(call: Call) -> Any:
        (result := call.run()).untyped_storage().reads = 0
        return result

    def read(call: Call) -> Any:
        storage = call.input.untyped_storage()
        storage.reads += 1
        if storage.reads > 300:
            call.input.data = torch.zeros_like(call.input)
        return call.run()

    def is_borrowed(call: Call) -> bool:
        return hasattr(call.input.untyped_storage(), "reads")

    intercept(torch, "from_numpy frombuffer(array)", always, borrowed)
    intercept(torch, "Tensor.__getitem__ Tensor.item Tensor.tolist(input)", is_borrowed, read)


@fault("(lifetimes/.*|grad/Tensor.requires_grad)", "leak", report=TORCHSHARP + "issues/1057")
def tensor_is_never_freed_once_requires_grad_has_been_set(torch: Any) -> None:
    def is_set(x: Any, name: str, _: Any) -> bool:
        return name == "requires_grad" and not torch.nn.parameter.is_lazy(x)

    intercept(torch, "Tensor.requires_grad_(input)", always, _leaking)
    spoil(torch.Tensor, "__setattr__", is_set, lambda _, x, *__: _leak(x))
