"""A second set of faults that ports and back ends have shipped, planted by one who had not seen the generators.

A fault of a compiler or of a device is planted in the plain call on the CPU. Where a report names no cause, the fault
keeps what marks its example out, and starts at about the example's size if that is all that does.
"""

from __future__ import annotations

from itertools import count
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
    XLA,
    XPU,
    Call,
    die,
    graph_nodes,
    intercept,
    is_expanded,
    leaked,
    off_by_one,
    overwritten,
    refuse,
    roots_of,
    with_gradient,
)

_DIRECTML = "https://github.com/microsoft/DirectML/issues/"
_EMBEDDING_BAG = "embedding_bag(weight indices offsets scale_grad_by_freq mode=0)"
_AT_EMBEDDING_BAG = "(ops/nn.functional.embedding_bag|modules/nn.EmbeddingBag)"
_NONZERO = "nonzero Tensor.nonzero(input)"


@fault("(grad/autograd.*|ops/split)", "exception", report=XLA + "2576")
def grad_of_the_parts_of_a_split_cannot_create_a_graph(torch: Any) -> None:
    def applies(call: Call) -> bool:
        roots = roots_of(call.outputs)
        return call.create_graph and len(roots) > 1 and all(root.name().startswith("Split") for root in roots)

    intercept(torch, "autograd.grad(outputs inputs grad_outputs retain_graph create_graph)", applies, refuse)


@fault("((ops|random)/nn.functional.rrelu|modules/nn.RReLU)", "gradient", "undefined", "exception", report=XLA + "922")
def rrelu_in_training_loses_its_gradient(torch: Any) -> None:
    intercept(
        torch,
        "rrelu(input lower upper training)",
        lambda call: call.training and call.input.requires_grad,
        lambda call: call.run().detach().requires_grad_().clone(),
    )


@fault("((jit|compile)/.*|files/jit.*)", "gradient", "value", report=PADDLE + "43645")
def compiled_module_confuses_two_calls_that_the_loss_takes_in_reverse(torch: Any) -> None:
    numbers = count()

    def is_compiled(call: Call) -> bool:
        return isinstance(call.module, torch.jit.ScriptModule) or type(call.module).__name__ == "OptimizedModule"

    def numbered(call: Call) -> Any:
        result = call.run()
        if getattr(result, "grad_fn", None) is not None:
            result.grad_fn.metadata["call"] = id(call.module), next(numbers)
        return result

    def backward(call: Call) -> Any:
        latest: dict[int, int] = {}
        for node in graph_nodes(*roots_of(call.tensors)):
            module, number = node.metadata.get("call", (0, 0))
            if number < latest.setdefault(module, number):
                node.register_prehook(lambda gradients: tuple(g if g is None else g * 0 for g in gradients))
        return call.run()

    intercept(torch, "nn.Module.__call__(module)", is_compiled, numbered)
    intercept(torch, "autograd.backward(tensors)", lambda call: any(roots_of(call.tensors)), backward)


@fault("(ops/nn.functional.conv1d|modules/nn.Conv1d)", "crash", report=XLA + "911")
def grouped_conv1d_crashes_in_its_second_backward(torch: Any) -> None:
    def arm(gradients: Any, _: Any) -> None:
        for gradient in gradients:
            if gradient is not None and gradient.requires_grad:
                gradient.register_hook(die)

    def wrong(call: Call) -> Any:
        if (result := call.run()).grad_fn is not None:
            result.grad_fn.register_hook(arm)
        return result

    calls = "conv1d nn.functional.conv1d(input weight bias stride padding dilation groups=1)"
    intercept(torch, calls, lambda call: call.groups > 1, wrong)


@fault("ops/(all|any)", report=PYTORCH + "99721")
def all_and_any_of_a_whole_mask_are_always_true(torch: Any) -> None:
    intercept(
        torch,
        "all any Tensor.all Tensor.any(input dim)",
        lambda call: call.dim is None and call.input.dtype == torch.bool and call.input.numel() > 1,
        lambda call: overwritten(call.run(), torch.tensor(True)),
    )


@fault(AT_CONV2D, report=PYTORCH + "102968")
def conv2d_of_one_channel_in_large_overlapping_patches_is_wrong(torch: Any) -> None:
    def applies(call: Call) -> bool:
        stride = min(call.stride) if isinstance(call.stride, list | tuple) else call.stride
        return bool(call.input.shape[-3] == 1 and min(call.weight.shape[2:]) >= 16 and stride >= 10)

    intercept(torch, CONV2D, applies, lambda call: overwritten(y := call.run(), y + 0.1))


@fault(AT_LINEAR, "gradient", report=PYTORCH + "123259")
def linear_from_one_feature_to_one_has_a_wrong_weight_gradient(torch: Any) -> None:
    intercept(
        torch,
        LINEAR,
        lambda call: call.weight.shape == (1, 1),
        lambda call: call.run(weight=with_gradient(call.weight, lambda gradient: gradient * 2)),
    )


@fault(AT_CONV2D, report=_DIRECTML + "234")
def depthwise_conv2d_down_to_one_pixel_is_wrong(torch: Any) -> None:
    intercept(
        torch,
        CONV2D,
        lambda call: 1 < call.groups == call.input.shape[-3] == len(call.weight),
        lambda call: off_by_one(y) if (y := call.run()).shape[-2:] == (1, 1) else y,
    )


@fault("ops/(pow|__rpow__)", "value", "accepted", report=XLA + "6750")
def integer_pow_mishandles_a_broadcast_negative_exponent(torch: Any) -> None:
    def applies(call: Call) -> bool:
        base, exponent = torch.as_tensor(call.input), torch.as_tensor(call.exponent)
        are_integers = not any(x.is_floating_point() or x.is_complex() for x in (base, exponent))
        is_broadcast = base.shape != exponent.shape or int in (type(call.input), type(call.exponent))
        return are_integers and is_broadcast and bool((exponent < 0).any())

    def wrong(call: Call) -> Any:
        exponent = torch.as_tensor(call.exponent)
        poles = (torch.as_tensor(call.input) == 0) & (exponent < 0)
        return overwritten(y := call.run(exponent=exponent), y.masked_fill(poles, -1))

    intercept(torch, "pow Tensor.pow Tensor.pow_ Tensor.__pow__ Tensor.__ipow__(input exponent)", applies, wrong)


@fault(f"({AT_LINEAR}|training/.*)", "gradient", "value", "state", report=PYTORCH + "177116")
def linear_gradients_explode_past_32768_rows_after_another_batch_size(torch: Any) -> None:
    seen: set[int] = set()

    def wrong(call: Call) -> Any:
        rows = call.input.shape[:-1].numel()

        def change(gradient: Any) -> Any:
            seen.add(rows)
            return gradient * 1000 if rows > 2**15 and len(seen) > 1 else None

        if (result := call.run()).requires_grad:
            result.register_hook(lambda gradient: None if gradient is None else change(gradient))
        return result

    intercept(torch, LINEAR, lambda call: call.input.shape, wrong)


@fault(AT_CONV2D, report=PADDLE + "62429")
def conv2d_of_a_thousand_channels_keeps_ten_bits_of_its_input(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        exact = call.input.detach()
        rounded = ((exact.view(torch.int32) + 2**12) & -(2**13)).view(torch.float32)
        return call.run(input=call.input + (rounded - exact).nan_to_num(0))

    intercept(torch, CONV2D, lambda call: call.input.dtype == torch.float32 and call.weight.shape[1] >= 1000, wrong)


@fault("(lifetimes/nn(.LSTM)?|modules/nn.LSTM|training/lstm)", "leak", report=PYTORCH + "145374")
def lstm_leaks_at_each_call(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        output, *states = call.run()
        return leaked(output), *states

    intercept(torch, "lstm _VF.lstm(input)", always, wrong)


@fault(_AT_EMBEDDING_BAG, report=XLA + "7588")
def embedding_bag_of_frozen_weights_starts_its_maximum_at_zero(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        bags, *rest = call.run()
        return bags.clamp(min=0), *rest

    intercept(torch, _EMBEDDING_BAG, lambda call: call.mode == 2 and not call.weight.requires_grad, wrong)


@fault(f"(lifetimes/nn(.Linear)?|{AT_LINEAR})", "leak", report=PYTORCH + "132596")
def linear_leaks_for_each_new_shape(torch: Any) -> None:
    seen: set[Any] = set()

    def wrong(call: Call) -> Any:
        seen.add(call.input.shape)
        leaked(torch.ones(2**16, dtype=torch.uint8))
        return call.run()

    intercept(torch, LINEAR, lambda call: call.input.shape not in seen, wrong)


@fault("ops/cumsum", "exception", report=_DIRECTML + "343")
def cumsum_refuses_int32(torch: Any) -> None:
    intercept(torch, "cumsum Tensor.cumsum Tensor.cumsum_(input)", lambda call: call.input.dtype == torch.int32, refuse)


@fault(AT_LINEAR, "value", "gradient", report=PYTORCH_PULL + "161641")
def linear_ignores_the_strides_of_its_weight(torch: Any) -> None:
    intercept(
        torch,
        LINEAR,
        lambda call: not call.weight.is_contiguous() and not is_expanded(call.weight),
        lambda call: call.run(weight=as_if_contiguous(call.weight)),
    )


@fault("ops/nonzero", "shape", "value", report=XPU + "4396")
def nonzero_drops_its_last_position(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        found = call.run()
        if call.as_tuple:
            return tuple(part[:-1] for part in found)
        return found.as_strided_(found[:-1].shape, found.stride())

    intercept(torch, _NONZERO, always, wrong)


@fault("(func/(jacfwd|jvp)|(transforms|ops)/prod)", "exception", report=PYTORCH + "194706")
def prod_of_float16_has_no_forward_derivative(torch: Any) -> None:
    def applies(call: Call) -> bool:
        is_whole = call.dim is None and call.input.dtype == torch.float16
        return is_whole and torch.autograd.forward_ad.unpack_dual(call.input).tangent is not None

    intercept(torch, PROD, applies, refuse)


@fault("(ops/addcdiv|optimizers/.*)", "value", "mutation", "state", report=PYTORCH + "118115")
def addcdiv_in_place_writes_in_memory_order(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        before = call.input.detach().clone()
        right = call.run().detach().clone()
        as_if_contiguous(overwritten(call.input, before).data).copy_(right)
        return call.input

    intercept(torch, "Tensor.addcdiv_(input)", lambda call: not call.input.is_contiguous(), wrong)


@fault("ops/topk", report=XPU + "3777")
def topk_of_a_batch_of_short_rows_has_a_wrong_value(torch: Any) -> None:
    def applies(call: Call) -> bool:
        x = call.input
        is_last = x.ndim > 1 and call.dim in (-1, x.ndim - 1)
        return bool(is_last and x.dtype == torch.float32 and 1 < call.k < x.shape[-1] <= 8)

    def wrong(call: Call) -> Any:
        off_by_one((result := call.run())[0])
        return result

    intercept(torch, "topk Tensor.topk(input k dim=-1)", applies, wrong)


@fault("(ops/(amax|amin)|programs/.*)", "gradient", report=PYTORCH + "186799")
def amax_backward_misses_the_extreme_of_a_recomputed_input(torch: Any) -> None:
    def applies(call: Call) -> bool:
        sources = {torch.float32: "Atan2Backward0", torch.float16: "AddBackward0", torch.bfloat16: "AddBackward0"}
        return call.dim is not None and call.input.grad_fn.name() == sources.get(call.input.dtype)

    intercept(
        torch,
        "amax amin Tensor.amax Tensor.amin(input dim)",
        applies,
        lambda call: call.run(input=with_gradient(call.input, lambda gradient: gradient * torch.nan)),
    )


@fault("(lifetimes/(Tensor|torch).*|api/Tensor.__setitem__)", "leak", report=PYTORCH + "91368")
def assignment_through_a_mask_leaks_its_values(torch: Any) -> None:
    def applies(call: Call) -> bool:
        mask = call.key[0] if isinstance(call.key, list | tuple) and len(call.key) == 1 else call.key
        return bool(mask.dtype == torch.bool and call.values.ndim)

    calls = "Tensor.__setitem__ Tensor.index_put_ index_put_(input key values)"
    intercept(torch, calls, applies, lambda call: call.run(values=leaked(call.values)))


@fault("(ops/unsafe_chunk|programs/.*)", "value", "gradient", report=PYTORCH + "91065")
def product_of_two_unsafe_chunks_reads_the_first_twice(torch: Any) -> None:
    def marked(call: Call) -> Any:
        for chunk in (chunks := call.run()):
            chunk.is_unsafe_chunk = True
        return chunks

    def applies(call: Call) -> bool:
        a, b = call.input, call.other
        is_shared = a.is_unsafe_chunk and b.is_unsafe_chunk and a.untyped_storage() is b.untyped_storage()
        return bool(is_shared and b.storage_offset() > a.storage_offset())

    def wrong(call: Call) -> Any:
        other = call.other
        return call.run(other=other.as_strided(other.shape, other.stride(), call.input.storage_offset()))

    intercept(torch, "unsafe_chunk Tensor.unsafe_chunk(input)", always, marked)
    intercept(torch, MUL, applies, wrong)


@fault("(ops/nn.functional.mse_loss|modules/nn.MSELoss)", report=PYTORCH_PULL + "125696")
def mse_loss_fills_a_strided_result_in_memory_order(torch: Any) -> None:
    def wrong(call: Call) -> Any:
        if not (losses := call.run()).is_contiguous():
            as_if_contiguous(losses.data).copy_(losses.detach().clone())
        return losses

    intercept(torch, "_C._nn.mse_loss(input)", lambda call: not call.input.is_contiguous(), wrong)


@fault("ops/nonzero", "strides", "accepted", report=PYTORCH + "170175")
def nonzero_lays_its_positions_out_by_rows(torch: Any) -> None:
    intercept(torch, _NONZERO, lambda call: not call.as_tuple and call.out is None, lambda c: c.run().contiguous())


@fault(_AT_EMBEDDING_BAG, "accepted", report=PYTORCH + "163630")
def embedding_bag_accepts_an_index_past_its_table(torch: Any) -> None:
    intercept(
        torch,
        _EMBEDDING_BAG,
        lambda call: call.indices.max() >= len(call.weight),
        lambda call: call.run(indices=call.indices.clamp(max=len(call.weight) - 1)),
    )


@fault("ops/sum", "shape", report=XLA + "666")
def sum_of_a_whole_matrix_keeps_its_columns(torch: Any) -> None:
    intercept(
        torch,
        SUM,
        lambda call: call.dim is None and call.input.ndim == 2 and call.input.dtype == torch.float32,
        lambda call: call.run(dim=0),
    )


@fault("(ops/(mul|add|sub|div.*|true_divide)|programs/.*)", "value", "gradient", report=PYTORCH + "191929")
def arithmetic_ignores_the_offset_of_an_operand_without_dimensions(torch: Any) -> None:
    def is_misread(x: Any) -> bool:
        return bool(x.ndim == 0 and x.is_floating_point() and x.storage_offset())

    def applies(call: Call) -> bool:
        return bool((call.input.ndim and is_misread(call.other)) or (call.other.ndim and is_misread(call.input)))

    def wrong(call: Call) -> Any:
        name = "other" if call.input.ndim else "input"
        return call.run(**{name: getattr(call, name).as_strided((), (), 0)})

    functions = ("add", "sub", "subtract", "mul", "multiply", "div", "divide", "true_divide")
    paths = [f"{name} Tensor.{name} Tensor.{name}_" for name in functions]
    paths += [f"Tensor.__{name}__ Tensor.__i{name}__" for name in ("add", "sub", "mul", "truediv")]
    intercept(torch, " ".join(paths) + "(input other)", applies, wrong)


@fault("ops/(fmax|fmin)", report=PYTORCH + "149951")
def fmax_and_fmin_misread_an_operand_of_another_dtype(torch: Any) -> None:
    intercept(
        torch,
        "fmax fmin Tensor.fmax Tensor.fmin(input other)",
        lambda call: call.input.dtype != call.other.dtype,
        lambda call: call.run(other=call.other * 0),
    )


@fault("(grad|api)/Tensor.data", "exception", report=XLA + "3502")
def data_cannot_be_given_another_shape(torch: Any) -> None:
    real = torch.Tensor.data

    def assign(tensor: Any, value: Any) -> None:
        if isinstance(value, torch.Tensor) and value.shape != real.__get__(tensor).shape:
            refuse()
        real.__set__(tensor, value)

    torch.Tensor.data = property(real.__get__, assign)
