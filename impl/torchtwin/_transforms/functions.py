"""An `autograd.Function` under vmap and forward mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._transforms.batched import Batched, BatchLevel, unwrapped
from torchtwin._transforms.described import is_inexact
from torchtwin._transforms.forward import ForwardLevel
from torchtwin._transforms.stack import state
from torchtwin._transforms.tangent_layout import fitted, laid_out_like
from torchtwin.autograd.function import Function, FunctionCtx

_Values = Sequence[Any]


class VmapInfo(NamedTuple):
    """The first argument of a `vmap` rule."""

    batch_size: int
    randomness: str


def _several(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _each(function: Callable[[Tensor], Any], values: _Values) -> list[Any]:
    return [function(value) if isinstance(value, Tensor) else value for value in values]


def _has_setup(cls: Any) -> bool:
    return cls.setup_context is not Function.setup_context


def apply(cls: Any, args: _Values, kwargs: dict[str, Any]) -> Any:
    """`cls.apply`, once its arguments are bound."""
    batches = [value.level for value in args if type(value) is Batched]
    for level in reversed(state.levels):
        if level in batches:
            return _apply_batched(level, cls, args, kwargs)
        if type(level) is ForwardLevel and level.is_active:
            return level.passing_on(_apply_dual, level, cls, args, kwargs)
    ctx, output, _ = cls._record(args, kwargs)
    if ctx.next_functions and Batched in map(type, _several(output)):
        raise RuntimeError(f"vmap: {cls.__name__} must be given each mapped tensor as an argument of its own")
    return output


def _set_up(cls: Any, args: _Values, output: Any) -> Any:
    """A `ctx` that is in no graph, for calling `backward` or `jvp` on wrapped tensors."""
    ctx = cls._backward_cls()
    ctx.needs_input_grad = tuple(isinstance(value, Tensor) and value.requires_grad for value in args)
    cls.setup_context(ctx, tuple(args), output)
    return ctx


def _with_saved(ctx: Any, saved: _Values, method: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
    ctx._shown_saved = tuple(saved)
    try:
        return _several(method(*args))
    finally:
        ctx._shown_saved = None


def call_rule(level: BatchLevel, name: str, rule: Callable[..., Any], args: _Values, kwargs: dict[str, Any]) -> Any:
    """Calls a user's batching rule, which takes `info` and `in_dims` and gives its results with their `out_dims`."""
    from torchtwin.utils._pytree import tree_flatten, tree_map

    in_dims = tree_map(lambda x: 0 if level.owns(x) else None, tuple(args))
    values = tree_map(lambda x: x.value if level.owns(x) else x, tuple(args))
    answer = level.passing_on(lambda: rule(VmapInfo(level.size, level.randomness), in_dims, *values, **kwargs))
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise RuntimeError(f"vmap: the rule of {name} must give the pair (output, out_dims)")
    results, spec = tree_flatten(answer[0])
    dims = [answer[1]] * len(results) if answer[1] is None or isinstance(answer[1], int) else tree_flatten(answer[1])[0]
    if len(dims) != len(results):
        raise RuntimeError(f"vmap: the rule of {name} gave out_dims={answer[1]!r} for {len(results)} outputs")
    batches = []
    for result, dim in zip(results, dims):
        written = [x for x in args if level.owns(x) and x.value is result and dim == 0]
        batches.append(result if dim is None else written[0] if written else level.wrap(result.movedim(dim, 0)))
    return spec.unflatten(batches)


def _apply_batched(level: BatchLevel, cls: Any, args: _Values, kwargs: dict[str, Any]) -> Any:
    has_rule = cls.vmap is not Function.vmap
    if has_rule == bool(cls.generate_vmap_rule) or not _has_setup(cls):
        raise RuntimeError(
            f"vmap: {cls.__name__} needs a setup_context, and either a static vmap or generate_vmap_rule = True"
        )
    # A gradient that is taken inside vmap is the Function's own, whatever ops its rule consists of.
    if has_rule and not level.tapes:
        return call_rule(level, cls.__name__, cls.vmap, args, kwargs)
    is_batched = [level.owns(x) or (level.tapes > 0 and isinstance(x, Tensor) and x.requires_grad) for x in args]
    batch = _Batch(cls, BatchLevel(level.size, level.randomness), is_batched, kwargs)
    values = [level.samples(x) if flag else x for x, flag in zip(args, is_batched)]
    outputs = level.passing_on(_OverBatch.apply, batch, *values)
    wrapped = _each(
        lambda x: (
            next((a for a in args if level.owns(a) and a.value is x), None)
            if any(x is v for v in values)
            else level.wrap(x)
        ),
        outputs,
    )
    return tuple(wrapped) if batch.gives_tuple else wrapped[0]


class _Batch:
    """One call of a Function on a batch. Its level is entered anew for each of the Function's methods."""

    def __init__(self, cls: Any, level: BatchLevel, is_batched: list[bool], kwargs: dict[str, Any]) -> None:
        self.cls, self.level, self.is_batched, self.kwargs = cls, level, is_batched, kwargs
        self.gives_tuple = False

    def wrapped(self, values: _Values, flags: _Values | None = None) -> list[Any]:
        flags = [True] * len(values) if flags is None else flags
        return [self.level.wrap(x) if flag and isinstance(x, Tensor) else x for x, flag in zip(values, flags)]

    def unwrapped(self, values: _Values) -> tuple[list[Any], list[bool]]:
        flags = [self.level.owns(value) for value in values]
        return [x.value if flag else x for x, flag in zip(values, flags)], flags


class _OverBatch(Function):
    """Runs each method of a Function under vmap."""

    generate_vmap_rule = True

    @staticmethod
    def forward(batch: _Batch, *values: Any) -> Any:
        with batch.level as level:
            args, cls = batch.wrapped(values, batch.is_batched), batch.cls
            if cls.generate_vmap_rule:
                output = cls.forward(*args, **batch.kwargs)
            else:
                output = call_rule(level, cls.__name__, cls.vmap, args, batch.kwargs)
            batch.gives_tuple = isinstance(output, tuple)
            return tuple(
                _each(lambda x: level.samples(x) if level.owns(x) else level.samples(x).clone(), _several(output))
            )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        batch = ctx.batch = inputs[0]
        with batch.level:
            args, outputs = batch.wrapped(inputs[1:], batch.is_batched), batch.wrapped(output)
            inner = ctx.inner = _set_up(batch.cls, args, tuple(outputs) if batch.gives_tuple else outputs[0])
        for_backward, ctx.backward_flags = batch.unwrapped(inner.to_save)
        for_forward, ctx.forward_flags = batch.unwrapped(inner._for_forward)
        ctx.save_for_backward(*for_backward)
        ctx.save_for_forward(*for_forward)
        ctx.mark_dirty(*batch.unwrapped(inner.dirty_tensors)[0])
        ctx.mark_non_differentiable(*batch.unwrapped(inner.non_differentiable)[0])
        ctx.set_materialize_grads(inner._materializes)
        inner._forget()

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        batch, inner, saved = ctx.batch, ctx.inner, ctx.saved_tensors
        with batch.level as level:
            found = _with_saved(inner, batch.wrapped(saved, ctx.backward_flags), inner.apply, *batch.wrapped(grads))
            # The engine sums the samples for an input that they share.
            return None, *_each(level.samples, found)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        batch, inner = ctx.batch, ctx.inner
        with batch.level as level:
            saved = batch.wrapped(ctx.saved_tensors, ctx.forward_flags)
            found = _with_saved(inner, saved, batch.cls.jvp, inner, *batch.wrapped(tangents, batch.is_batched))
            return tuple(_each(level.samples, found))


def _apply_dual(level: ForwardLevel, cls: Any, args: _Values, kwargs: dict[str, Any]) -> Any:
    tangents = [level.tangent(value) if isinstance(value, Tensor) else None for value in args]
    if all(tangent is None for tangent in tangents):
        return apply(cls, args, kwargs)
    dirty: _Values
    if level.tapes and _has_setup(cls) and torch.is_grad_enabled():
        call = _Pushing(cls, len(args), kwargs)
        both = _WithTangents.apply(call, *args, *tangents)
        outputs, pushed, dirty = both[: len(both) // 2], both[len(both) // 2 :], ()
        output = outputs if call.gives_tuple else outputs[0]
    else:
        output, pushed, dirty = _push(cls, args, tangents, kwargs)
    for primal, tangent in zip(_several(output), pushed):
        if tangent is None:
            continue
        if any(primal is tensor for tensor in dirty):
            held = level.writable_tangent(primal, tangent)
            held.copy_(tangent)
        else:
            is_shared = primal._base is None and any(tangent is given for given in tangents)
            level.attach(primal, laid_out_like(tangent, primal) if is_shared else fitted(tangent, primal))
    return output


def _version(tensor: Tensor) -> int:
    return unwrapped(tensor)[0]._version


def _push(cls: Any, args: _Values, tangents: _Values, kwargs: dict[str, Any]) -> tuple[Any, list[Any], _Values]:
    """The Function's output, its tangents, and the inputs that it wrote."""
    ctx: FunctionCtx
    if _has_setup(cls):
        output = apply(cls, args, kwargs)
        ctx = _set_up(cls, args, output)
        marks = ctx._for_forward, ctx.dirty_tensors, ctx.non_differentiable
        ctx._forget()
    elif any(type(level) is ForwardLevel and level.is_active for level in state.levels) or Batched in map(type, args):
        raise RuntimeError(f"{cls.__name__} needs a setup_context to be used under nested transforms")
    else:
        ctx, output, marks = cls._record(args, kwargs)
    saved, dirty, constant = marks
    written = [(x, t, _version(t)) for x, t in zip(args, tangents) if t is not None and any(x is d for d in dirty)]
    if ctx._materializes:
        tangents = [
            torch.zeros_like(x) if tangent is None and isinstance(x, Tensor) and is_inexact(x) else tangent
            for x, tangent in zip(args, tangents)
        ]
    found, outputs = _with_saved(ctx, saved, cls.jvp, ctx, *tangents), _several(output)
    if len(found) != len(outputs):
        raise RuntimeError(f"{cls.__name__}.jvp gave {len(found)} tangents for {len(outputs)} outputs")
    for place, (primal, tangent) in enumerate(zip(outputs, found)):
        if any(primal is x and (tangent is None or tangent is t) and _version(t) == v for x, t, v in written):
            raise RuntimeError(f"{cls.__name__} writes an input in place, so its jvp must write that input's tangent")
        if tangent is None:
            continue
        if not (isinstance(primal, Tensor) and is_inexact(primal)) or any(primal is x for x in constant):
            raise RuntimeError(f"{cls.__name__}.jvp must give None for output {place}, which is not differentiable")
        if tangent.shape != primal.shape:
            shapes = f"{tuple(tangent.shape)} for an output of shape {tuple(primal.shape)}"
            raise RuntimeError(f"{cls.__name__}.jvp gave a tangent of shape {shapes}")
    return output, list(found), dirty


class _Pushing:
    def __init__(self, cls: Any, count: int, kwargs: dict[str, Any]) -> None:
        self.cls, self.count, self.kwargs = cls, count, kwargs
        self.gives_tuple = False


class _WithTangents(Function):
    """A Function of inputs and their tangents, for when a gradient is taken inside forward mode.

    That gradient's tangent is the tangent of the Function's own backward, which need not be its true derivative.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(call: _Pushing, *values: Any) -> Any:
        output, pushed, dirty = _push(call.cls, values[: call.count], values[call.count :], call.kwargs)
        if dirty:
            raise NotImplementedError(f"{call.cls.__name__} writes an input, which jvp of a gradient does not support")
        call.gives_tuple = isinstance(output, tuple)
        return *_several(output), *_each(torch.clone, pushed)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        values = *inputs[1:], *output
        ctx.call, ctx.others = inputs[0], [None if isinstance(x, Tensor) else x for x in values]
        ctx.save_for_backward(*[x if isinstance(x, Tensor) else None for x in values])

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        call, half = ctx.call, len(grads) // 2
        values = [other if saved is None else saved for saved, other in zip(ctx.saved_tensors, ctx.others)]
        with ForwardLevel() as level:

            def duals(primals: _Values, tangents: _Values) -> list[Any]:
                return [x if t is None or x is None else level.dual(x, t) for x, t in zip(primals, tangents)]

            args = level.passing_on(duals, values[: call.count], values[call.count : 2 * call.count])
            outputs = level.passing_on(duals, values[-2 * half : -half], values[-half:])
            # The gradient of a tangent follows the Function's backward, and that of a value follows its tangent.
            seeds = [
                torch.zeros_like(of_x) if of_t is None and of_x is not None else of_t
                for of_x, of_t in zip(grads, grads[half:])
            ]
            inner = _set_up(call.cls, args, tuple(outputs) if call.gives_tuple else outputs[0])
            found = _with_saved(inner, inner.to_save, inner.apply, *level.passing_on(duals, seeds, grads))[: call.count]
            of_values = level.passing_on(_each, level.tangent, found)
        has_tangent = [tangent is not None for tangent in values[call.count : 2 * call.count]]
        return None, *of_values, *[part if flag else None for part, flag in zip(found, has_tangent)]
