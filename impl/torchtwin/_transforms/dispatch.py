"""`__torch_dispatch__`: modes and tensor subclasses, which see each op below autograd.

A handler runs unrecorded, and whatever it gives is then given the op's own history. For most ops a sketch makes the
usual node, whose rule the handlers will see op by op. A fused op gets a node that shows itself to them as one call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._core.layouts import strided
from torchtwin._names.gaps import gap
from torchtwin._transforms import aten
from torchtwin._transforms.described import Args, Op, is_inexact, map_tensors, needs_grad, tensors_in
from torchtwin._transforms.operators import OpOverload, ask_handlers, handled_in
from torchtwin._transforms.stack import HollowError, set_modes, state, unwatched
from torchtwin.autograd.function import Function

# Beside views and pointwise functors, the ops of one node whose rule is written in ops that the handlers see.
_SKETCHED = frozenset({
    "_cast", "_index", "addmm", "addmv", "baddbmm", "bmm", "cat", "clone", "constant_pad_nd", "copy_", "cumsum", "dot",
    "fill_", "flip", "gather", "index_add_", "index_put_", "index_select", "mean", "mm", "mv", "scatter_add_", "stack",
    "sum", "tril", "triu", "zero_",
})  # fmt: skip
_NUMBERS: dict[str, Callable[[Any], Any]] = {
    "__bool__": bool,
    "is_nonzero": bool,
    "__float__": float,
    "__int__": int,
    "__index__": int,
    "__complex__": complex,
}


def through_handlers(op: Op, args: Args, inplace: bool) -> Any:
    handled = handled_in(args)
    call = op.call_inplace if inplace else op.call
    if not (state.modes or handled) or "memory" in op.kind or op.name in ("numpy", "tolist"):
        return unwatched(call, *args)
    if not handled and ("spars" in op.name or any(x.layout is not strided for x in tensors_in(args))):
        return unwatched(call, *args)
    if op.name in _NUMBERS and args[0].numel() == 1:
        return _NUMBERS[op.name](args[0].item())
    if op.name in ("_tracked", "_untracked"):
        return _stand_in(op, args[0]) if handled else unwatched(call, *args)
    if op.name == "_cast" and op.sketch(args) is args[0]:
        return args[0]  # there is nothing to do, so a sketch would make no node
    if op.name in _SPLIT:
        op.sketch(args)
        return _SPLIT[op.name](op, *args)
    if op.is_composite and "values" not in op.kind:
        try:
            return op.write_by_copy(args, needs_grad(args)) if inplace else op.run_body(args)
        except HollowError:
            pass  # a wrapper subclass then gets the op whole
    is_recorded = needs_grad(args) and not _C.is_inference_mode_enabled() and op.name != "detach"
    if inplace and op.is_view:
        if handled:
            raise gap(f"{op.name}_ on a tensor subclass with __torch_dispatch__")
        return unwatched(call, *args) if is_recorded else _ask(op, args, True, False)
    stream = torch.get_rng_state() if is_recorded and op.is_random else None
    if inplace or op.writes:
        return _write(op, args, inplace, is_recorded, stream)
    result = _ask(op, args, False, is_recorded or not op.is_view)
    return _recorded(op, args, result, stream) if is_recorded or (op.is_view and handled) else result


def _stand_in(op: Op, input: Tensor) -> Tensor:
    if op.name == "_untracked":
        return input.detach()
    return input.view_as(input) if input.requires_grad else input.detach().requires_grad_()


def _ask(op: Op, args: Args, inplace: bool, is_quiet: bool) -> Any:
    func, shown, keywords = aten.face(op, args, inplace)
    grad_mode, on_meta = _C._set_grad_enabled(_C.is_grad_enabled() and not is_quiet), _C._set_factories_on_meta(False)
    try:
        result = ask_handlers(func, shown, keywords)
    finally:
        _C._set_grad_enabled(grad_mode)
        _C._set_factories_on_meta(on_meta)
    return tuple(result) if isinstance(result, (list, tuple)) and op.function is None else result


def _past_modes(function: Callable[..., Any], *args: Any) -> Any:
    """For the copies and aliases that recording needs, which are no ops of the user's."""
    modes = set_modes([])
    try:
        return function(*args)
    finally:
        set_modes(modes)


def _is_sketched(op: Op) -> bool:
    return (
        op.function is None and op.derivative is None and (op.is_view or "pointwise" in op.kind or op.name in _SKETCHED)
    )


def _recorded(op: Op, args: Args, result: Any, stream: Tensor | None) -> Any:
    """The handler's result, with the history that the op would have given its own.

    `stream` is the state of the default generator from before an op that draws.
    """
    results = list(tensors_in([result]))
    if op.derivative is not None:
        return _past_modes(op.derivative, result, op.named(args))
    if op.is_factory or not any(map(is_inexact, results)):
        return result
    if not _is_sketched(op) or op.named(args).get("sparse_grad"):
        return _past_modes(_Whole.record, op, args, result, stream)
    # A handler may give a tensor that is someone else's too, such as one from a cache.
    is_fresh = [_C._is_handled(x) and not x.requires_grad and not any(x is y for y in args) for x in results]
    results = [x if fresh else _C._detach(x) for x, fresh in zip(results, is_fresh)]
    if not op.is_view:
        # The binder would resolve these within the sketch, and the node of that copy would take the results.
        args = map_tensors(lambda x: _past_modes(torch.clone, x) if x.is_conj() or x.is_neg() else x, args)
    _C._sketch(op.call, args, results)
    return results[0] if isinstance(result, Tensor) else tuple(results)


def _write(op: Op, args: Args, inplace: bool, is_recorded: bool, stream: Tensor | None) -> Any:
    target = args[0]
    is_recorded = is_recorded and is_inexact(target)
    _C._require_writable(target, is_recorded)
    before = _past_modes(torch.clone, target) if is_recorded else None
    version = None if target.is_inference() else target._version
    _ask(op, args, inplace, True)
    if version is not None and target._version == version and _C._is_handled(target):
        _C._bump_version(target)
    if before is None:
        return target
    # The write is recorded as the op on a copy of the old values, and a copy of its result.
    given = [before if value is target else value for value in args]
    if op.writes and _is_sketched(op):
        after = _C._sketch(op.call, given, ())
    else:
        with torch.no_grad():
            after = _past_modes(torch.clone, target)
        after = _recorded(op, given, after, stream)
    _C._sketch(Tensor.copy_, (target, after, False), ())
    return target


def _gradients(op: Op, func: OpOverload, grads: Args, needs: Args, stream: Any, *args: Any) -> Any:
    """The gradients of the op's tensor arguments, from running it again."""
    if state.modes or handled_in((grads, *args)):
        return ask_handlers(func, (grads, needs, stream, *args), {})
    create = _C.is_grad_enabled()
    flags, inputs = iter(needs), []

    def again(tensor: Tensor) -> Tensor:
        if not next(flags):
            return tensor.clone() if "batch_norm" in op.name else tensor  # its running statistics
        inputs.append(torch._tracked(tensor))
        return inputs[-1].clone() if op.writes else inputs[-1]

    with torch.enable_grad(), torch.random.fork_rng(enabled=stream is not None):
        if stream is not None:
            torch.set_rng_state(stream)
        outputs = tensors_in([op.call(*map_tensors(again, args))])
    live = [(output, grad) for output, grad in zip(outputs, grads) if grad is not None and output.requires_grad]
    roots, seeds = [output for output, _ in live], [grad for _, grad in live]
    found = iter(_C._run_engine(roots, seeds, inputs, create, create, False) if live else [None] * len(inputs))
    return [next(found) if need else None for need in needs]


@functools.cache
def _backward_of(op: Op) -> OpOverload:
    name = op.name.rpartition(".")[2].strip("_") + "_backward"
    func = OpOverload(aten.own_packet(name, _gradients), "default", _gradients, False)
    func.function = functools.partial(_gradients, op, func)
    return func


class _Whole(Function):
    """The node of a fused op. Handlers see its rule as one call, `NAME_backward(grads, needs, stream, *arguments)`."""

    @staticmethod
    def record(op: Op, args: Args, result: Any, stream: Tensor | None) -> Any:
        results = _Whole._record((op, args, (stream, *tensors_in([result])), *tensors_in(args)), {})[1]
        return results[0] if isinstance(result, Tensor) else results

    @staticmethod
    def forward(ctx: Any, op: Op, args: Args, made: Args, *tensors: Tensor) -> Any:
        ctx.stream, *results = made
        ctx.op, ctx.args = op, map_tensors(lambda _: _SAVED, args)
        is_statistic = [op.name.endswith("batch_norm") and not x.requires_grad and x.ndim == 1 for x in tensors]
        ctx.save_for_backward(*[x.clone() if flag else x for x, flag in zip(tensors, is_statistic)])
        ctx.set_materialize_grads(False)
        if op.name.startswith("native_"):
            ctx.mark_non_differentiable(*results[1:])
        return tuple(x if op.name.startswith("native_") else _C._detach(x) for x in results)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        saved = iter(ctx.saved_tensors)

        def restored(value: Any) -> Any:
            return next(saved) if value is _SAVED else tuple(map(restored, value)) if type(value) is tuple else value

        found = _backward_of(ctx.op)(list(grads), ctx.needs_input_grad[3:], ctx.stream, *restored(ctx.args))
        return None, None, None, *found


_SAVED: Any = object()


def _linear(op: Op, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None or weight.ndim < 2 or input.ndim < 2 or bias.ndim > 1 or bias.dtype is not input.dtype:
        product = input @ weight.t()
        return product if bias is None else product.add_(bias)
    if input.ndim == 2:
        return torch.addmm(bias, input, weight.t())
    return torch.addmm(bias, input.flatten(0, -2), weight.t()).view(*input.shape[:-1], len(weight))


def _matmul(op: Op, left: Tensor, right: Tensor) -> Tensor:
    if right.ndim == 1:
        if left.ndim < 3:
            return left.mv(right) if left.ndim == 2 else left.dot(right)
        return left.flatten(0, -2).mv(right).view(left.shape[:-1])
    if left.ndim == 1:
        return _matmul(op, left.unsqueeze(0), right).squeeze(-2)
    if right.ndim == 2:
        return left.mm(right) if left.ndim == 2 else left.flatten(0, -2).mm(right).view(*left.shape[:-1], right.size(1))
    batch = torch.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    a, b = (x.expand(*batch, *x.shape[-2:]).flatten(0, -3) for x in (left, right))
    return a.bmm(b).view(*batch, a.size(1), b.size(2))


def _convolution(op: Op, input: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    named, rank = op.named((input, weight, bias, *rest)), weight.ndim - 2
    if input.ndim == rank + 1:
        return _convolution(op, input.unsqueeze(0), weight, bias, *rest).squeeze(0)
    stride, padding, dilation, extra = (
        value if isinstance(value, str) or len(value) > 1 else value * rank
        for value in (named.get(name, (0,)) for name in ("stride", "padding", "dilation", "output_padding"))
    )
    if isinstance(padding, str):
        spans = [(size - 1) * step * (padding == "same") for size, step in zip(weight.shape[2:], dilation)]
        if any(span % 2 for span in spans):
            input = torch.constant_pad_nd(input, [amount for span in reversed(spans) for amount in (0, span % 2)])
        padding = [span // 2 for span in spans]
    return torch.convolution(
        input, weight, bias, stride, padding, dilation, "transpose" in op.name, extra, named["groups"]
    )


# Ops that ATen splits before its dispatcher sees them.
_SPLIT: dict[str, Callable[..., Tensor]] = {"nn.functional.linear": _linear, "matmul": _matmul}
_SPLIT |= {f"conv{form}{rank}d": _convolution for form in ("", "_transpose") for rank in (1, 2, 3)}
