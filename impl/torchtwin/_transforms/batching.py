"""How vmap runs an op: by a rule of its own, by that of its kind, through its body, or else once for each sample.

A rule gets the level, the op and the arguments as the function gave them, and gives the results as it expects them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._transforms.batched import Batched, BatchLevel
from torchtwin._transforms.described import Args, Op, decompositions, is_inexact, map_tensors, needs_grad, tensors_in
from torchtwin._transforms.stack import HollowError, refusal, state

Rule = Callable[[BatchLevel, Op, Args], Any]
rules: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Registers the rule of these ops, which takes the place of their kind's."""

    def register(function: Rule) -> Rule:
        rules.update(dict.fromkeys(names, function))
        return function

    return register


def batch(level: BatchLevel, op: Op, args: Args, inplace: bool) -> Any:
    if inplace or op.writes:
        require_batched_target(level, op, args[0])
    if inplace:
        return _change_view(op, args) if op.is_view else op.write_by_copy(args, needs_grad(args))
    if level.tapes and _C.is_grad_enabled():
        # Each sample is to get a gradient of its own, so none may be summed by the way, as that of a broadcast is.
        args = [_lifted(level, value) for value in args]
    if op.batching is None:
        op.batching = _rule_for(op)
    result = op.batching(level, op, args)
    return args[0] if op.writes else result


def _lifted(level: BatchLevel, value: Any) -> Any:
    if isinstance(value, Tensor):
        return level.wrap(level.samples(value)) if value.requires_grad and not level.owns(value) else value
    if isinstance(value, (tuple, list)) and value and not isinstance(value[0], int):
        return [_lifted(level, item) for item in value]
    return value


def require_batched_target(level: BatchLevel, op: Op, target: Any) -> None:
    if not level.owns(target):
        raise refusal(
            f"vmap: {op.name} would write values that differ between samples inplace, into a tensor that they all "
            "share; use an op that gives a new tensor, or make the tensor with new_zeros() of a mapped one"
        )


def _change_view(op: Op, args: Args) -> Tensor:
    target: Batched = args[0]
    target.value = op.call(*args).value
    _C._hollow(target, target.value, True)
    return target


def _rule_for(op: Op) -> Rule:
    if op.name in rules:
        return rules[op.name]
    for word in op.kind & _BY_KIND.keys():
        return _BY_KIND[word]
    if op.name in decompositions:
        return decomposed
    if op.is_composite:
        return through_body
    return like_model if op.is_factory else each_sample


def decomposed(level: BatchLevel, op: Op, args: Args) -> Any:
    op.sketch(args)
    return decompositions[op.name](*args)


def through_body(level: BatchLevel, op: Op, args: Args) -> Any:
    try:
        return op.run_body(args)
    except HollowError:
        return each_sample(level, op, args)


def each_sample(level: BatchLevel, op: Op, args: Args) -> Any:
    """The rule that suits any op."""
    return over_samples(level, op.name, op.call, args, op.writes)


def over_samples(level: BatchLevel, name: str, function: Callable[..., Any], args: Args, writes: bool = False) -> Any:
    """Calls the function for each sample, and stacks its results. With `writes` it may write to its arguments."""
    slices: dict[int, Any] = {}
    for tensor in tensors_in(args):
        if level.owns(tensor):
            value = level.samples(tensor)
            if not level.size:
                slices[id(tensor)] = [value.new_zeros(tensor.shape)]  # only to learn the shapes
            else:
                slices[id(tensor)] = [value[i] for i in range(level.size)] if writes else value.unbind()
    generators = [value for value in args if isinstance(value, torch.Generator)] or [torch.default_generator]
    streams = [(generator, generator.get_state()) for generator in generators if level.randomness == "same"]
    was_looping, level.is_looping = level.is_looping, True
    rows = []
    try:
        for i in range(level.size or 1):
            for generator, start in streams:
                generator.set_state(start)
            rows.append(function(*map_tensors(lambda x, i=i: slices[id(x)][i] if id(x) in slices else x, args)))  # type: ignore[misc]
    finally:
        level.is_looping = was_looping
    return None if writes and name.endswith("_") else _stacked(level, name, rows)


def _stacked(level: BatchLevel, name: str, rows: Any) -> Any:
    first = rows[0]
    if isinstance(first, (tuple, list)):
        return tuple(_stacked(level, name, column) for column in zip(*rows, strict=True))
    if not isinstance(first, Tensor):
        if any(row != first for row in rows):
            raise refusal(f"vmap: {name} gives a Python value that differs between samples")
        return first
    if any(row.shape != first.shape for row in rows):
        raise refusal(f"vmap: {name} gives results whose shape differs between samples")
    return level.wrap(torch.stack(rows) if level.size else first.unsqueeze(0)[:0])


def padded(samples: Tensor, rank: int) -> Tensor:
    """With dimensions of 1 after the first, so that each sample has this rank."""
    for _ in range(rank + 1 - samples.ndim):
        samples = samples.unsqueeze(1)
    return samples


def shifted(op: Op, dim: Any, rank: int) -> Any:
    """The dimensions of the batch that are these of a sample."""
    if type(dim) is tuple:
        return tuple([shifted(op, each, rank) for each in dim])
    if not -rank <= dim < rank:
        raise IndexError(f"{op.name}: dimension {dim} is out of range; expected {-rank} to {rank - 1}")
    return dim + 1 if dim >= 0 else dim


def pointwise(level: BatchLevel, op: Op, args: Args) -> Any:
    rank, has_lone_number = 0, False
    for value in args:
        if isinstance(value, Tensor):
            ndim = value.ndim
            rank = max(rank, ndim)
            has_lone_number = has_lone_number or not ndim
    given = list(args)
    for place, value in enumerate(args):
        if type(value) is Batched and value.level is level:
            given[place] = value.value if value.ndim == rank else padded(value.value, rank)
    if has_lone_number and len({x.dtype for x in args if isinstance(x, Tensor)} - {torch.bool}) > 1:
        return _promoted_as_samples(level, op, args, given)
    return level.wrap_all(op.call(*given))


def _promoted_as_samples(level: BatchLevel, op: Op, args: Args, given: list[Any]) -> Any:
    """A 0-dim tensor gives way in promotion, but a batch of them would not, nor would a lone one be heard beside it."""
    if op.function is not None:
        return each_sample(level, op, args)
    dtype = op.sketch(args).dtype
    members = [place for place, x in enumerate(args) if isinstance(x, Tensor) and x.dtype is not torch.bool]
    common = torch._result_type([args[place] for place in members])
    for place in members:
        if not args[place].ndim:
            given[place] = given[place].to(common)
    return level.wrap(op.call(*given).to(dtype))


def along(level: BatchLevel, op: Op, args: Args, adds: int = 0) -> Any:
    """For an op whose tensors have one rank, and which treats alike all dimensions that it is not given."""
    first = args[0] if isinstance(args[0], Tensor) else args[0][0]
    rank = first.ndim + adds
    if not rank or any(args[place] is None for place in op.dimensions):
        return each_sample(level, op, args)
    given = [level.samples(value) if isinstance(value, Tensor) else value for value in args]
    if first is not args[0]:
        given[0] = [level.samples(tensor) for tensor in args[0]]
    for place in op.dimensions:
        given[place] = shifted(op, args[place], rank)
    return level.wrap_all(op.call(*given))


def reduction(level: BatchLevel, op: Op, args: Args) -> Any:
    """For an op of one tensor that takes `dim` and `keepdim`, and reduces all dimensions if it is given none."""
    if not op.dimensions or not level.owns(args[0]):
        return each_sample(level, op, args)
    place, given = op.dimensions[0], list(args)
    dim, rank, given[0] = args[place], args[0].ndim, args[0].value
    takes_several = op.types[place] == "Ints"
    if rank and dim is not None and dim != ():
        given[place] = shifted(op, dim, rank)
    elif rank and takes_several:
        given[place] = tuple(range(1, rank + 1))
    else:
        shifted(op, dim or 0, 1)
        given[0], given[place] = given[0].reshape(level.size, args[0].numel()), (1,) if takes_several else 1
        shape = (level.size, *[1] * rank) if op.named(args).get("keepdim") else (level.size,)
        return level.wrap_all(map_tensors(lambda result: result.view(shape), op.call(*given)))
    return level.wrap_all(op.call(*given))


def leading(level: BatchLevel, op: Op, args: Args) -> Any:
    """For a native op of one tensor to which a further leading dimension makes no difference."""
    if not op.name.startswith("_"):
        op.sketch(args)
    return level.wrap_all(op.call(args[0].value, *args[1:]))


def matrices(level: BatchLevel, op: Op, args: Args) -> Any:
    """For an op on stacks of matrices, which broadcast. A tensor of integers has a vector of pivots for each."""
    ranks = [x.ndim + (not is_inexact(x)) if isinstance(x, Tensor) else None for x in args]
    known = [rank for rank in ranks if rank is not None]
    if min(known) < 2:
        return each_sample(level, op, args)
    given = [
        x if rank is None else padded(level.samples(x), x.ndim + max(known) - rank) for x, rank in zip(args, ranks)
    ]
    # A result that the op was told to leave out is one empty vector.
    return map_tensors(lambda x: x if x.shape == (0,) and level.size else level.wrap(x), op.call(*given))


def folded(level: BatchLevel, op: Op, args: Args) -> Any:
    """For an op that treats each slice along its tensors' first dimension apart, as a layer treats its batch."""
    if not level.size or not all(tensor.ndim for tensor in tensors_in(args)):
        return each_sample(level, op, args)
    result = op.call(*[level.samples(x).flatten(0, 1) if isinstance(x, Tensor) else x for x in args])
    return map_tensors(lambda x: level.wrap(x.unflatten(0, (level.size, len(x) // level.size))), result)


def like_model(level: BatchLevel, op: Op, args: Args) -> Any:
    """For a factory that takes a tensor for its shape or its dtype. The result is batched if that one is."""
    if not level.owns(args[0]) or op.types[0] != "Tensor":
        return each_sample(level, op, args)
    named = op.named(args)
    given = [level.samples(args[0]), *args[1:]]
    if "data" in named:
        return op.call(*given)
    if "size" in named:
        given = op.replaced(given, size=(level.size, *named["size"]))
        if "stride" in named:
            span = 1 + sum((size - 1) * step for size, step in zip(named["size"], named["stride"]))
            given = op.replaced(given, stride=(max(span, 1), *named["stride"]))
        return level.wrap(op.call(*given))
    return in_format(level, op, given)


def in_format(level: BatchLevel, op: Op, given: Args) -> Tensor:
    """Runs an op on the samples in `given[0]`, so that each is laid out in its `memory_format`."""
    layout = op.named(given).get("memory_format")
    if layout not in (torch.channels_last, torch.channels_last_3d):
        return level.wrap(op.call(*given))
    if given[0].ndim != (5 if layout is torch.channels_last else 6):
        raise RuntimeError(f"{op.name}: {layout} does not suit a tensor of shape {tuple(given[0].shape[1:])}")
    given = op.replaced([given[0].movedim(2, -1), *given[1:]], memory_format=torch.contiguous_format)
    return level.wrap(op.call(*given).movedim(-1, 2))


def _shared_value(level: BatchLevel, op: Op, args: Args) -> Any:
    """An op's own checks and choices may read a value on which all samples agree. A user's code may not."""
    if state.open_ops and level.size and len(args) == 1:
        samples = level.samples(args[0])
        if samples.is_meta or (samples == samples[0]).all():
            return op.call(samples[0])
    raise refusal(
        f"vmap: {op.name} reads a tensor's values, which differ between samples, so neither a Python number nor "
        "data-dependent control flow can follow from them; use torch.where or a mask"
    )


def _refuse_dynamic(level: BatchLevel, op: Op, args: Args) -> NoReturn:
    raise refusal(f"vmap: {op.name} has a dynamic shape, which would differ between samples; use torch.where")


def _refuse_memory(level: BatchLevel, op: Op, args: Args) -> NoReturn:
    raise refusal(f"vmap: {op.name} needs a tensor with a storage and a history of its own, which a sample lacks")


_BY_KIND: dict[str, Rule] = {
    "pointwise": pointwise,
    "along": along,
    "reduction": reduction,
    "leading": leading,
    "matrices": matrices,
    "samples": folded,
    "values": _shared_value,
    "dynamic": _refuse_dynamic,
    "memory": _refuse_memory,
}
