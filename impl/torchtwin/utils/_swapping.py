"""Exchanging what two tensor objects hold."""

from __future__ import annotations

import copyreg
import gc
import weakref
from typing import Any

from torchtwin import _C
from torchtwin._C import Node, Tensor
from torchtwin._core.watches import Watch


def _refuse_backward(grads: Any) -> None:
    raise RuntimeError("backward: a leaf of this graph was given to swap_tensors after the graph was built")


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Exchanges the tensors' data, history, attributes and classes, while every reference stays with its object."""
    for tensor in (t1, t2):
        if not isinstance(tensor, Tensor):
            raise TypeError(f"swap_tensors: expected two tensors, got a {type(tensor).__name__}")
        if any(type(reference) is not Watch for reference in weakref.getweakrefs(tensor)):
            raise RuntimeError("swap_tensors: a tensor has a weak reference, or retains its gradient")
    # A view or a graph would follow the object to its new contents.
    holders = [holder for holder in gc.get_referrers(t1, t2) if issubclass(type(holder), (Tensor, Node))]
    accumulators = [h for h in holders if isinstance(h, Node) and (h._leaf is t1 or h._leaf is t2)]
    if len(holders) > len(accumulators):
        raise RuntimeError("swap_tensors: a tensor has a view, is a gradient, or is saved for a backward pass")
    classes = type(t1), type(t2)
    slots, other_slots = (set(copyreg._slotnames(kind)) for kind in classes)  # type: ignore[attr-defined]
    if slots != other_slots:
        raise RuntimeError("swap_tensors: the two classes must have the same __slots__")
    t1.__class__, t2.__class__ = classes[::-1]
    attributes = [(dict(vars(t)), {name: getattr(t, name) for name in slots if hasattr(t, name)}) for t in (t1, t2)]
    for tensor, (_, own_slots), (others, others_slots) in zip((t1, t2), attributes, attributes[::-1]):
        vars(tensor).clear()
        vars(tensor).update(others)
        for name in own_slots:
            delattr(tensor, name)
        for name, value in others_slots.items():
            setattr(tensor, name, value)
    _C._swap_tensors(t1, t2)
    for accumulator in accumulators:
        accumulator.register_prehook(_refuse_backward)
