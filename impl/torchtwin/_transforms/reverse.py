"""Backward passes inside vmap and forward mode.

Autograd stands below both, so its graph is of whole batches and has a tensor's tangent as one more tensor in it.

- Samples are independent, so one pass over a batch gives each its own gradient. Where a shared tensor met a batch,
  `_lift` has left a node. That hands on the samples' gradients as a batch, and the rules before it run under vmap.
- The tangent of a gradient is a gradient of the outputs' tangents, so a second pass finds it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._names.gaps import gap
from torchtwin._transforms.batched import Batched, BatchLevel, unwrapped
from torchtwin._transforms.batching import over_samples
from torchtwin._transforms.described import is_inexact
from torchtwin._transforms.dual_hooks import DualPasses
from torchtwin._transforms.forward import ForwardLevel
from torchtwin._transforms.jacobians import unit_vectors
from torchtwin._transforms.stack import HollowError, state
from torchtwin.autograd import _hooks

_Many = Sequence[Any]


def unlift(grad: Tensor, dim: int, rank: int) -> Tensor:
    """The derivative of `_lift`. Once its vmap has ended, a pass is one from outside, and sums the samples."""
    for level in state.levels:
        if level.rank == rank:
            batch: Tensor = level.batch_of(grad.movedim(dim, 0) if dim else grad)
            return batch
    return grad.sum(dim)


def joined(grad: Tensor, shares: bool) -> Tensor:
    """All samples of a gradient along its own first dimension, for `on_joined_samples` in C++.

    `shares` tells whether the rule also uses a tensor that requires grad.
    """
    whole, levels = unwrapped(grad)
    if not levels or not whole.numel() or (shares and _C.is_grad_enabled() and any(level.tapes for level in levels)):
        raise HollowError("this gradient cannot join a layer's batch")
    return whole.flatten(0, len(levels))


def parted(result: Tensor, grad: Tensor) -> Tensor:
    """The inverse of `joined`, for what a rule has made of that gradient."""
    levels = unwrapped(grad)[1][::-1]
    result = result.unflatten(0, (*(level.size for level in levels), len(grad)))
    for level in levels:
        result = level.wrap(result)
    return result


def rule_by_samples(node: Any, grads: _Many, needed: _Many) -> Any:
    """For a rule that was handed a batch of gradients, and needs their memory."""
    levels = [grad.level for grad in grads if type(grad) is Batched]
    if not levels:
        raise gap(f"{node.name()} for a gradient that is a wrapper subclass")
    level = max(levels, key=lambda level: level.rank)

    def run(*row: Any) -> Any:
        return _C._run_rule(node, row, needed)

    # Samples that shared a saved tensor without a `_lift` would add up their gradients for it.
    shares = node.name() == "CopySlices" or any(x is not None and x.requires_grad for x in node._saved_tensors())
    if not (shares and level.tapes and _C.is_grad_enabled()):
        return over_samples(level, node.name(), run, grads)
    grad = grads[0]
    if any(other is not None for other in grads[1:]) or grad.is_complex():
        raise gap(f"a second derivative for each sample through {node.name()} of tensors that all samples share")
    # The rule is linear in its gradient, and its matrix is the same for all samples.
    with BatchLevel(grad.numel()) as units:
        rows = [None if part is None else units.samples(part) for part in run(*unit_vectors(units, [grad]), *grads[1:])]
    return tuple(None if part is None else torch.tensordot(grad.flatten().to(part.dtype), part, 1) for part in rows)


def _forward_level() -> ForwardLevel | None:
    for level in reversed(state.levels):
        if type(level) is ForwardLevel and level.is_active:
            return level
    return None


def gradients(outputs: _Many, inputs: _Many, seeds: _Many, retain: bool, create: bool) -> _Many:
    """`autograd.grad`, with None for an input that was not used."""
    level = _forward_level()
    if level is not None:
        found: _Many = level.passing_on(_dual_gradients, level, outputs, inputs, seeds, retain, create)
        return found
    roots, whole_seeds = list(outputs), list(seeds)
    for place, output in enumerate(outputs):
        if type(output) is Batched:
            roots[place], levels = unwrapped(output)
            for inner in levels:
                whole_seeds[place] = inner.samples(whole_seeds[place])
    targets = [unwrapped(input) for input in inputs]
    state.open_ops += 1
    try:
        found = list(_C._run_engine(roots, whole_seeds, [target for target, _ in targets], retain, create, False))
    finally:
        state.open_ops -= 1
    for place, (_, levels) in enumerate(targets):
        for outer in reversed(levels) if found[place] is not None else ():
            found[place] = outer.batch_of(found[place])
    return found


def _tangent_terms(level: ForwardLevel, outputs: _Many, seeds: _Many) -> tuple[list[Any], list[Any]]:
    """The roots and the seeds of the pass that gives the gradients' tangents."""
    roots, weights = [], []
    for output, seed in zip(outputs, seeds):
        if isinstance(output, Tensor) and (tangent := level.tangent(output)) is not None and tangent.requires_grad:
            roots.append(tangent)
            weights.append(seed)
        if seed is not None and (tangent := level.tangent(seed)) is not None:
            roots.append(output)
            weights.append(tangent)
    return roots, weights


def _retaining(create: bool) -> Callable[[_Many, _Many, _Many], _Many]:
    return functools.partial(gradients, retain=True, create=create)


def _dual_gradients(
    level: ForwardLevel, outputs: _Many, inputs: _Many, seeds: _Many, retain: bool, create: bool
) -> _Many:
    roots, weights = _tangent_terms(level, outputs, seeds)
    if not roots:
        return gradients(outputs, inputs, seeds, retain, create)
    for input in inputs:
        while type(input) is Batched and input.level.rank > level.rank:
            input = input.value
        tangent = level.tangent(input) if isinstance(input, Tensor) else None
        if tangent is not None and tangent.requires_grad and id(input) not in level.seeds:
            raise gap("the tangent of the gradient of an intermediate dual tensor", "Use func.grad or func.vjp.")
    passes = DualPasses(level, _retaining(create), _nodes(outputs), (roots, weights), inputs)
    tangents, found = passes.run(
        lambda keeps: gradients(outputs, inputs, seeds, keeps, create), retain, _forward_level() is not None
    )
    return [
        part if part is None or tangent is None else level.dual(part, tangent) for part, tangent in zip(found, tangents)
    ]


def run_backward(outputs: _Many, seeds: _Many, inputs: _Many, retain: bool, create: bool, accumulate: bool) -> _Many:
    """Stands in for the engine while a transform runs."""
    batches = [level for x in outputs if isinstance(x, Tensor) for level in unwrapped(x)[1]]
    is_batched = batches or any(type(seed) is Batched for seed in seeds)
    if (accumulate and is_batched) or not all(level.tapes for level in batches):
        raise RuntimeError(
            "vmap: backward() and autograd.grad() cannot be called on a batch; use func.grad or func.vjp"
        )
    seeds = [
        torch.ones_like(x)
        if seed is None and isinstance(x, Tensor) and x.numel() == 1 and x.is_floating_point()
        else seed
        for x, seed in zip(outputs, seeds)
    ]
    if not accumulate:
        return gradients(outputs, inputs, seeds, retain, create)
    if _hooks.is_muted():
        _hooks.escort.current.set_aside(inputs or _leaves(_nodes(outputs)))
        retain = True  # the pass for the gradients themselves comes this way too
    level = _forward_level()
    if level is None:
        found: _Many = _C._run_engine(outputs, seeds, inputs, retain, create, True)
    else:
        found = level.passing_on(_accumulate_duals, level, outputs, seeds, inputs, retain, create)
    return found


def _accumulate_duals(
    level: ForwardLevel, outputs: _Many, seeds: _Many, inputs: _Many, retain: bool, create: bool
) -> _Many:
    roots, weights = _tangent_terms(level, outputs, seeds)
    nodes = _nodes(outputs) if roots else []
    leaves = inputs or _leaves(nodes)
    if not (roots and leaves):
        return run_backward(outputs, seeds, inputs, retain, create, True)
    passes = DualPasses(level, _retaining(create), nodes, (roots, weights), leaves)
    passes.held |= {id(leaf): None if leaf._grad is None else level.tangent(leaf._grad) for leaf in leaves}
    tangents, _ = passes.run(
        lambda keeps: run_backward(outputs, seeds, inputs, keeps, create, True), retain, _forward_level() is not None
    )
    for leaf, tangent in zip(leaves, tangents):
        if leaf._grad is not None and tangent is not None:
            earlier = passes.held[id(leaf)]
            level.attach(leaf._grad, tangent if earlier is None else earlier + tangent)
    return ()


def _leaves(nodes: _Many) -> list[Tensor]:
    return [node._leaf for node in nodes if node._leaf is not None]


def _nodes(outputs: _Many) -> list[Any]:
    waiting = [_C._gradient_edge(unwrapped(x)[0])[0] if isinstance(x, Tensor) else x[0] for x in outputs]
    seen = dict.fromkeys(node for node in waiting if node is not None)
    waiting = list(seen)
    while waiting:
        fresh = dict.fromkeys(node for node, _ in waiting.pop().next_functions if node is not None and node not in seen)
        seen |= fresh
        waiting += fresh
    return list(seen)


def _parts(tensor: Tensor) -> list[Tensor]:
    """The tensors that autograd knows this one by: what is inside its wrappers, and its tangents."""
    level = _forward_level()
    if level is None:
        return [unwrapped(tensor)[0]]

    def with_tangent() -> list[Tensor]:
        tangent = level.tangent(tensor)
        return _parts(tensor) + ([] if tangent is None else _parts(tangent))

    parts: list[Tensor] = level.passing_on(with_tangent)
    return parts


class Tape:
    """The scope of one reverse-mode transform, in which ops are recorded whatever the grad mode outside.

    What it gives out has a history only if it depends on a tensor that requires grad outside it. So transforms nest,
    and a lone one gives plain tensors.
    """

    def __enter__(self) -> Tape:
        self._first = _C.Node()._sequence_nr()
        self._levels: list[BatchLevel | ForwardLevel] = list(state.levels)
        for level in self._levels:
            level.tapes += 1
        self._modes = _C._set_inference_mode(False), _C._set_grad_enabled(True)
        return self

    def __exit__(self, *_: object) -> None:
        _C._set_inference_mode(self._modes[0])
        _C._set_grad_enabled(self._modes[1])
        for level in self._levels:
            level.tapes -= 1

    def track(self, tensor: Tensor) -> Tensor:
        """A stand-in to differentiate by."""
        if not is_inexact(tensor):
            raise RuntimeError(f"only floating-point and complex tensors have gradients, got {tensor.dtype}")
        return torch._tracked(tensor.clone() if unwrapped(tensor)[0].is_inference() else tensor)

    def reaches_outside(self, tensors: _Many) -> bool:
        if not _C.is_grad_enabled():
            return False
        return bool(_C._reaches_outside([part for tensor in tensors for part in _parts(tensor)], self._first))

    def released(self, tensor: Tensor) -> Tensor:
        if not tensor.requires_grad or self.reaches_outside([tensor]):
            return tensor
        return torch._untracked(tensor)

    def gradients(self, outputs: _Many, inputs: _Many, seeds: _Many, retain: bool, create: bool) -> _Many:
        """With None for an input that no output depends on."""
        live = [place for place, output in enumerate(outputs) if output.requires_grad]
        if not live:
            return [None] * len(inputs)
        return gradients([outputs[i] for i in live], inputs, [seeds[i] for i in live], retain or create, create)
