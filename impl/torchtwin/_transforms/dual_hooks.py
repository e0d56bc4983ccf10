"""Hooks in a backward pass from dual tensors.

One pass gives the gradients, and another their tangents. Hooks run in the first alone, on a dual tensor whose tangent
is what reached the same place in the second. If a hook changes its gradient, the second is run again with that change.

A `Function`'s backward may start a pass of its own, as a reentrant checkpoint does. What that adds to a leaf's gradient
during the second pass is the gradient's tangent, so it is collected apart.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._names.gaps import gap
from torchtwin._transforms.batched import unwrapped
from torchtwin._transforms.forward import ForwardLevel
from torchtwin._transforms.stack import RANDOM_OPS, Level
from torchtwin.autograd import _hooks
from torchtwin.autograd._hooks import Grads, Place

_Many = Sequence[Any]
_Run = Callable[[Any], Any]
# From roots, targets and seeds to gradients.
_Differentiate = Callable[[_Many, _Many, _Many], _Many]


class Muted(Level):
    """Stands in for the hooks in a pass for tangents. It notes what arrives, and puts `given` in its place."""

    is_mute = True
    watches = RANDOM_OPS  # the least for which a pass inside this one goes to reverse.py

    def __init__(self, given: dict[Place, Any]) -> None:
        self.given, self.arrived = given, dict[Place, Any]()
        # By a leaf's id: the leaf and its gradient, and what passes inside this one would have added to that.
        self.kept: dict[int, tuple[Tensor, Any]] = {}
        self.added: dict[int, Any] = {}

    def run(self, differentiate: _Differentiate, *args: _Many) -> _Many:
        try:
            with self:
                found: _Many = _hooks.escorted(self, differentiate, *args)
            return found
        finally:
            for key, (leaf, grad) in self.kept.items():
                self.added[key], leaf._grad = leaf._grad, grad

    def set_aside(self, leaves: Iterable[Tensor]) -> None:
        """Empties their gradients until the end of this pass."""
        for leaf in leaves:
            if id(leaf) not in self.kept:
                self.kept[id(leaf)], leaf._grad = (leaf, leaf._grad), None

    def tensor_hooks(self, place: Place, run: _Run, grad: Tensor | None) -> Any:
        self.arrived[place] = grad
        return self.given.get(place, grad)

    def node_hooks(self, run: _Run, grads: Grads) -> Grads:
        return grads


def _versions(grads: Iterable[Any]) -> list[Any]:
    return [None if grad is None else (id(grad), unwrapped(grad)[0]._version) for grad in grads]


def _hooked_edges(nodes: Iterable[Any]) -> dict[Place, tuple[Any, int]]:
    edges = {}
    for node in nodes:
        if node._leaf is not None and node._leaf._backward_hooks:
            edges[id(node._leaf._backward_hooks), 0] = node, 0
        if node._hooks is not None:
            edges |= {(id(node._hooks), output): (node, output) for output in node._hooks.watched_outputs()}
    return edges


class DualPasses:
    """Both passes over `nodes`. `roots` and `weights` are those of the one for the tangents of `inputs`' gradients."""

    is_mute = False

    def __init__(
        self,
        level: ForwardLevel,
        differentiate: _Differentiate,
        nodes: Iterable[Any],
        terms: tuple[_Many, _Many],
        inputs: _Many,
    ) -> None:
        self._level, self._differentiate, self._inputs = level, differentiate, inputs
        self._roots, self._weights = map(list, terms)
        self._edges = _hooked_edges(nodes)
        self._given: dict[Place, Any] = {}
        self._latest: tuple[_Many, Muted] | None = None
        self._is_nested = False
        # By a leaf's id: the tangent that its gradient has, apart from what the pass for `inputs` gives it.
        self.held: dict[int, Any] = {}

    def run(self, backward: Callable[[bool], _Many], retain: bool, is_nested: bool) -> tuple[_Many, _Many]:
        """The tangents, and what `backward` gives. `is_nested` tells of another forward level outside this one."""
        outer = _hooks.escort.current
        if isinstance(outer, Muted):
            return self._differentiate(self._roots, self._inputs, self._weights), backward(retain)
        self._is_nested = is_nested or outer is not None
        self._tangent_pass()
        found = _hooks.escorted(self, backward, retain or bool(self._edges))
        tangents, muted = self._tangent_pass()
        for key, (leaf, _) in muted.kept.items():
            if leaf._grad is not None and (added := muted.added[key]) is not None:
                self.held[key] = added if self.held[key] is None else self.held[key] + added
                self._level.attach(leaf._grad, self.held[key])
        return tangents, found

    def _tangent_pass(self) -> tuple[_Many, Muted]:
        if self._latest is None:
            muted = Muted(self._given)
            self._latest = muted.run(self._differentiate, self._roots, self._inputs, self._weights), muted
            for key, (_, grad) in muted.kept.items():
                self.held.setdefault(key, None if grad is None else self._level.tangent(grad))
        return self._latest

    def _by_own_tangent(self, place: Place, grad: Tensor) -> Any:
        """What reaches a tensor because its tangent was computed from it. That is no part of its gradient's tangent."""
        if (tangent := self._level.hooked.get(self._edges[place])) is None:
            return None
        return Muted({}).run(self._differentiate, [tangent], [self._edges[place]], [grad])[0]

    def tensor_hooks(self, place: Place, run: _Run, grad: Tensor | None) -> Any:
        level, edge = self._level, self._edges.get(place)
        if (
            edge is None
            or grad is None
            or grad.layout is not torch.strided
            or self._is_nested
            or edge in level.entangled
        ):
            return self.node_hooks(lambda grads: (run(grads[0]),), (grad,))[0]
        tangent, own = self._tangent_pass()[1].arrived.get(place), self._by_own_tangent(place, grad)
        if tangent is not None:
            tangent = tangent.clone() if own is None else tangent - own
        shown = level.dual(grad.clone(), tangent)
        before = _versions([shown])
        result = _hooks.escorted(None, level.taking_part, run, shown)
        if _versions([result]) == before:
            return grad
        parts = [part for part in (level.tangent(result), self._by_own_tangent(place, result)) if part is not None]
        self._given[place] = functools.reduce(torch.add, parts) if parts else None
        self._roots.append(edge)  # the pass may not have come this way
        self._weights.append(torch.zeros_like(grad))
        if edge in level.hooked:
            self._roots.append(level.hooked[edge])
            self._weights.append(result - grad)
        self._latest = None
        return result.clone()  # without its tangent

    def node_hooks(self, run: _Run, grads: Grads) -> Grads:
        before = _versions(grads)
        results: Grads = _hooks.escorted(None, run, grads)
        if _versions(results) != before:
            raise gap("the tangent of a gradient that this hook changes", "Put the change into a Function's backward.")
        return results
