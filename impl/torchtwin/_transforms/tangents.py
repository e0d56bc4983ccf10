"""How forward mode runs an op: by the rule of its kind, through its body, or else by transposing its derivative.

A rule gets the op, its arguments and their tangents, None where there is none, and gives the result and its tangent.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._names.gaps import gap
from torchtwin._ops.framework.promotion import compute_dtype
from torchtwin._transforms.batched import unwrapped
from torchtwin._transforms.described import Args, Op, decompositions, is_inexact, map_tensors, tensors_in
from torchtwin._transforms.forward import ForwardLevel
from torchtwin._transforms.reverse import Tape
from torchtwin._transforms.stack import HollowError, refresh, state
from torchtwin._transforms.tangent_layout import fitted, is_copy, laid_out_like, window

Rule = Callable[[Op, Args, Args], tuple[Any, Any]]
rules: dict[str, Rule] = {}
# The parameters of a linear op that it is not linear in, and those where a number stands for a constant tensor.
_POSITIONS, _CONSTANTS = ("index", "indices"), ("value", "other", "src")
_DECLINED: Any = object()


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Registers the rule of these ops, which takes the place of their kind's."""

    def register(function: Rule) -> Rule:
        rules.update(dict.fromkeys(names, function))
        return function

    return register


def push_forward(level: ForwardLevel, op: Op, args: Args, inplace: bool) -> Any:
    if op.tangent is None:
        op.tangent = _rule_for(op)
    if op.tangent is _through_body and not inplace:
        try:
            return op.run_body(args)
        except HollowError:
            if op.writes:
                raise
    level.is_active = False
    refresh()
    try:
        result = _run(level, op, args, inplace)
    finally:
        level.is_active = True
        refresh()
    if result is not _DECLINED:
        return result
    # These are made of other ops, which this level must see.
    if inplace:
        return op.write_by_copy(args, True)
    op.sketch(args)
    return decompositions[op.name](*args)


def _run(level: ForwardLevel, op: Op, args: Args, inplace: bool) -> Any:
    if op.takes_lists:
        tangents = [map_tensors(level.tangent, x) if any(True for _ in tensors_in([x])) else None for x in args]
        source = next(tensors_in(tangents), None)
    else:
        tangents, source = [None] * len(args), None
        for place, value in enumerate(args):
            if isinstance(value, Tensor) and (tangent := level.tangent(value)) is not None:
                tangents[place] = source = tangent
    if op.is_view:
        return _view(level, op, args, source, inplace)
    if source is None:
        return (op.call_inplace if inplace else op.call)(*args)
    if inplace or op.tangent is _by_decomposition:
        return _DECLINED
    if op.writes:
        return _write(level, op, args, tangents, source)
    result, pushed = op.tangent(op, args, tangents)
    for primal, tangent in zip(result, pushed or ()) if isinstance(result, tuple) else ((result, pushed),):
        if tangent is not None and is_inexact(primal):
            is_shared = any(tangent is given for given in tangents) and primal is not args[0]
            level.attach(primal, laid_out_like(tangent, primal) if is_shared else fitted(tangent, primal))
    if op.name == "_tracked":
        level.seeds.add(id(result))
    return result


def _rule_for(op: Op) -> Any:
    if op.name in rules:
        return rules[op.name]
    if "values" in op.kind or "memory" in op.kind or op.is_factory:
        return _constant
    if "linear" in op.kind:
        return _linear
    if op.is_composite:
        return _through_body
    if "bilinear" in op.kind:
        return _bilinear
    if "pointwise" in op.kind and op.derivative is None and op.name != "_pair":
        return _pointwise
    return _by_decomposition if op.name in decompositions else transposed


def _view(level: ForwardLevel, op: Op, args: Args, tangent: Tensor | None, inplace: bool) -> Any:
    parent, rest = args[0], args[1:]
    if op.name == "as_strided":
        take = window(parent, parent._base is None or id(parent) in level.seeds, *rest)
    else:
        take = functools.partial(_same_view, op, rest)
    if inplace:
        op.call_inplace(*args)
        if tangent is not None:
            level.attach(parent, take(tangent))
        return parent
    result = op.call(*args)
    if "linear" not in op.kind or not is_inexact(parent):
        return result
    taken: Any = None if tangent is None else take(tangent)
    # A copy would miss later writes to the parent, so it is made anew for each use.
    if tangent is not None and is_copy(taken if isinstance(taken, Tensor) else tangent):
        taken = None
    if isinstance(result, Tensor):
        level.attach(result, taken, (parent, take) if taken is None else None)
    elif taken is None:
        for place, piece in enumerate(result):
            level.attach(piece, None, (parent, functools.partial(_piece, take, place)))
    else:
        for piece, part in zip(result, taken):
            level.attach(piece, part)
    return result


def _same_view(op: Op, rest: Args, whole: Tensor) -> Any:
    return op.call(whole, *rest)


def _piece(take: Any, place: int, whole: Tensor) -> Any:
    return take(whole)[place]


def _write(level: ForwardLevel, op: Op, args: Args, tangents: Args, source: Tensor) -> Any:
    target = args[0]
    if op.name == "requires_grad_" or not is_inexact(target):
        return op.call(*args)
    if not ("linear" in op.kind or op.is_random or op.name == "detach_"):
        raise gap(f"forward mode through {op.name}")
    op.call(*args)
    if op.name == "detach_":
        level.attach(target, None)
    elif op.is_random:
        level.writable_tangent(target, source).zero_()
    else:
        op.call(*_linear_arguments(op, args, [level.writable_tangent(target, source), *tangents[1:]]))
    return target


def _linear_arguments(op: Op, args: Args, tangents: Args) -> list[Any]:
    given = list(args)
    for place, (name, value, tangent) in enumerate(zip(op.names, args, tangents)):
        if name in _POSITIONS:
            continue
        if isinstance(value, Tensor):
            given[place] = torch.zeros_like(value) if tangent is None else tangent
        elif op.types[place] == "Tensors":
            given[place] = [torch.zeros_like(x) if part is None else part for x, part in zip(value, tangent)]
        elif name in _CONSTANTS and value is not None:
            given[place] = 0
    return given


@rule("detach", "_trials", "bernoulli")
def _constant(op: Op, args: Args, tangents: Args) -> tuple[Any, Any]:
    if op.name == "numpy" and state.open_ops:
        raise HollowError("an op handed a dual tensor to NumPy")
    return op.call(*args), None


def _linear(op: Op, args: Args, tangents: Args) -> tuple[Any, Any]:
    result = op.call(*args)
    return result, op.call(*_linear_arguments(op, args, tangents)) if is_inexact(result) else None


@rule("_tracked")
def _(op: Op, args: Args, tangents: Args) -> tuple[Any, Any]:
    return op.call(*args), tangents[0]._alias()


def _bilinear(op: Op, args: Args, tangents: Args) -> tuple[Any, Any]:
    """For a product of the first two arguments, to which a third, `bias`, may be added."""
    result, has_bias = op.call(*args), "bias" in op.names
    left, right, *rest = op.replaced(args, bias=None) if has_bias else args
    total = None if tangents[1] is None else op.call(left, tangents[1], *rest)
    if has_bias and tangents[2] is not None:
        rest[0] = tangents[2]
    elif tangents[0] is None:
        return result, total
    term = op.call(torch.zeros_like(left) if tangents[0] is None else tangents[0], right, *rest)
    return result, term if total is None else total + term


def _pointwise(op: Op, args: Args, tangents: Args) -> tuple[Any, Any]:
    result, total = op.call(*args), None
    dtype = result.dtype
    for place, tangent in enumerate(tangents) if dtype.is_floating_point or dtype.is_complex else ():
        if tangent is None:
            continue
        if dtype.is_complex or tangent.dtype.is_complex:
            term = _complex_term(op, place, tangent, result, args)
        else:
            term = _C._slope(op.call, place, tangent.to(dtype), result, args)
        if term is not None:
            total = term if total is None else total + term
    return result, total


def _complex_term(op: Op, place: int, tangent: Tensor, result: Tensor, args: Args) -> Tensor | None:
    """The gradients of a result's real and imaginary parts give those of its tangent, holomorphic or not."""
    parts = []
    for unit in (1, 1j) if result.is_complex() else (1,):
        gradient = _C._slope(op.call, place, torch.full_like(result, unit), result, args)
        if gradient is None:
            return None
        parts.append((gradient.conj() * tangent).real.to(result.dtype.to_real()))
    return torch.complex(*parts) if result.is_complex() else parts[0]


@rule("softmax", "_attention_softmax", "log_softmax")
def _(op: Op, args: Args, tangents: Args) -> tuple[Any, Any]:
    result, dim = op.call(*args), args[1] if op.dimensions else -1
    tangent = tangents[0].to(result.dtype)
    if op.name == "log_softmax":
        return result, tangent - (result.exp() * tangent).sum(dim, True)
    return result, result * (tangent - (result * tangent).sum(dim, True))


@rule("nn.functional.nll_loss", "nn.functional.cross_entropy")
def _(op: Op, args: Args, tangents: Args) -> tuple[Any, Any]:
    named = op.named(args)
    if (
        any(tangent is not None for tangent in tangents[1:])
        or args[1].is_floating_point()
        or named.get("label_smoothing")
    ):
        return transposed(op, args, tangents)
    result, tangent, dim = op.call(*args), tangents[0], min(args[0].ndim - 1, 1)
    if "label_smoothing" in named:
        tangent = tangent - (args[0].softmax(dim) * tangent).sum(dim, True)
    return result, torch.nn.functional.nll_loss(tangent, *args[1:7])


@rule("_sliding_max", "_adaptive_max")
def _(op: Op, args: Args, tangents: Args) -> tuple[Any, Any]:
    named = op.named(args)
    values, indices = op.call(*op.replaced(args, return_indices=True))
    start = -named["rank"] if "rank" in named else -len(named["output_size"])
    places = indices.flatten(start)
    # A window of padding alone has an index outside the plane.
    plane = tangents[1].flatten(start)
    is_inside = (places >= 0) & (places < plane.size(-1))
    tangent = plane.gather(-1, places * is_inside).where(is_inside, 0).view(values.shape)
    return (values, indices) if named["return_indices"] else (values,), (tangent,)


@rule("logsumexp")
def _(op: Op, args: Args, tangents: Args) -> tuple[Any, Any]:
    # The slope is exp(input − result), which a result of 16 bits is too coarse for.
    dtype, wide = args[0].dtype, compute_dtype(args[0].dtype)
    both = transposed(op, op.replaced(args, input=args[0].to(wide)), op.replaced(tangents, input=tangents[0].to(wide)))
    return map_tensors(lambda part: part.to(dtype), both[0]), map_tensors(lambda part: part.to(dtype), both[1])


@rule("logcumsumexp")
def _(op: Op, args: Args, tangents: Args) -> tuple[Any, Any]:
    # A running mean of the tangent, weighted by exp(input). Its two signs are summed apart, as logarithms.
    wide = torch.promote_types(args[0].dtype, torch.float64)
    input, tangent, dim = args[0].to(wide), tangents[0].to(wide), args[1]
    result, exact = op.call(*args), input.logcumsumexp(dim)
    if input.is_complex():
        return result, ((input + tangent.log()).logcumsumexp(dim) - exact).exp()
    above, below = ((input + (sign * tangent).clamp(min=0).log()).logcumsumexp(dim) - exact for sign in (1, -1))
    return result, above.exp() - below.exp()


@rule("_sum_bags")
def _(op: Op, args: Args, tangents: Args) -> tuple[Any, Any]:
    # These two change the gradient alone, which then is not the transpose of the derivative.
    return op.call(*args), transposed(op, op.replaced(args, scale_grad_by_freq=False, sparse=False), tangents)[1]


def transposed(op: Op, args: Args, tangents: Args) -> tuple[Any, Any]:
    """The rule for any op: a backward pass is linear in its gradients, so its own backward pass pushes forward."""
    with Tape() as tape:
        pairs = []

        def tracked(value: Any, tangent: Any) -> Any:
            if isinstance(tangent, tuple):
                return [tracked(*pair) for pair in zip(value, tangent)]
            if not isinstance(tangent, Tensor):
                return value
            pairs.append((tape.track(value), tangent))
            return pairs[-1][0]

        result = op.call(*map(tracked, args, tangents))
        results = result if isinstance(result, tuple) else (result,)
        outputs = [x for x in results if isinstance(x, Tensor) and x.requires_grad]
        inputs, vectors = zip(*pairs)
        probes = [tape.track(torch.zeros_like(output)) for output in outputs]
        pulled = tape.gradients(outputs, inputs, probes, True, True)
        if any(part is not None and not part.requires_grad for part in pulled):
            _require_flat(
                op, tape, outputs, [x for x, part in zip(inputs, pulled) if part is not None and not part.requires_grad]
            )
    live = [(part, vector) for part, vector in zip(pulled, vectors) if part is not None]
    create = tape.reaches_outside([*outputs, *vectors])
    found = tape.gradients([part for part, _ in live], probes, [vector for _, vector in live], create, create)
    by_output = {id(output): tangent for output, tangent in zip(outputs, found)}
    # A tangent may be a view of the one that it came from.
    pushed = [None if (tangent := by_output.get(id(x))) is None else laid_out_like(tangent, x) for x in results]
    released = tuple(tape.released(x) if isinstance(x, Tensor) else x for x in results)
    return (released, pushed) if isinstance(result, tuple) else (released[0], pushed[0])


def _require_flat(op: Op, tape: Tape, outputs: Args, inputs: Args) -> None:
    """A gradient without a history is sound only if it is zero."""
    for part in tape.gradients(outputs, inputs, [torch.ones_like(output) for output in outputs], True, False):
        if part is not None and not part.is_meta and unwrapped(part)[0].any():
            raise gap(f"forward mode through {op.name}")


# An op's body falls back on the general rule if it hands a dual tensor to NumPy.
_through_body: Rule = functools.partial(transposed)
_by_decomposition: Any = object()
