"""Which tensors have tangents.

A dual tensor is an ordinary one that its level has a tangent for, so that any tensor can become one by being written.
A tangent is laid out like its tensor, and that of a view is the same view of its parent's. Writes therefore reach the
tangents of all aliases, as they reach their values.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._names.gaps import gap
from torchtwin._transforms.batched import Batched
from torchtwin._transforms.described import is_inexact
from torchtwin._transforms.stack import EVERY_OP, Level, state
from torchtwin._transforms.tangent_layout import fitted, is_copy, mirrored, zeros_for

# A view's parent, and how to take that view of another tensor.
Origin = tuple[Tensor, Callable[[Tensor], Tensor]]


class ForwardLevel(Level):
    """Its methods run ops on tangents, so they are called while it is passing ops on."""

    watches = EVERY_OP

    def __init__(self) -> None:
        # By a tensor's id: a weak reference to end the entry, the tangent, and for a view without one its origin.
        self._entries: dict[int, tuple[Any, Tensor | None, Origin | None]] = {}
        # The ids of those whose tangent was not computed from their own value. See reverse.py.
        self.seeds: set[int] = set()
        # By the edge of a tensor that has hooks: a copy of its tangent, if that requires grad. See dual_hooks.py.
        self.hooked: dict[tuple[Any, int], Tensor] = {}
        self.entangled: set[tuple[Any, int]] = set()  # those on which the tangents of an op's other results may depend

    def __exit__(self, *_: object) -> None:
        self._entries.clear()
        self.hooked.clear()
        self.entangled.clear()
        super().__exit__()

    def attach(self, tensor: Tensor, tangent: Tensor | None, origin: Origin | None = None) -> None:
        key = id(tensor)
        self.seeds.discard(key)
        self._entries[key] = weakref.ref(tensor, functools.partial(self._entries.pop, key)), tangent, origin

    def seed(self, primal: Tensor, tangent: Tensor, mirrors: bool = False) -> Tensor:
        """`dual`, for a user's tensors. See tangent_layout.py for a mirror."""
        if not (is_inexact(primal) and is_inexact(tangent)):
            raise ValueError(
                f"a dual tensor needs floating-point or complex parts, got {primal.dtype} and {tangent.dtype}"
            )
        if primal.shape != tangent.shape:
            raise RuntimeError(
                f"a tangent of shape {tuple(tangent.shape)} does not suit a tensor of {tuple(primal.shape)}"
            )
        if self.tangent(primal) is not None or self.tangent(tangent) is not None:
            raise RuntimeError("a dual tensor cannot be made of tensors that have tangents already; use unpack_dual")
        return self.dual(primal, mirrored(tangent, primal) if mirrors else tangent)

    def dual(self, primal: Tensor, tangent: Tensor | None) -> Tensor:
        """A view of the primal that has this tangent. Either may be batched by a level inside this one."""
        inner = [x.level for x in (primal, tangent) if type(x) is Batched and x.level.rank > self.rank]
        if inner:
            level = max(inner, key=lambda level: level.rank)
            return level.wrap(self.dual(level.samples(primal), None if tangent is None else level.samples(tangent)))
        view: Tensor = primal._alias()
        self.attach(view, None if tangent is None else fitted(tangent, view))
        self.seeds.add(id(view))
        return view

    def tangent(self, tensor: Tensor) -> Tensor | None:
        entry = self._entries.get(id(tensor))
        if entry is None:
            if type(tensor) is Batched:
                if tensor.level.rank < self.rank or (inside := self.tangent(tensor.value)) is None:
                    return None
                return tensor.level.wrap(inside)
            origin = None if tensor._base is None else _origin_by_geometry(tensor)
        elif entry[2] is None:
            return entry[1]
        else:
            origin = entry[2]
        whole = None if origin is None else self.tangent(origin[0])
        return None if origin is None or whole is None else origin[1](whole)

    def writable_tangent(self, tensor: Tensor, source: Tensor) -> Tensor:
        """The tensor's tangent. If it has none, then all of the memory that it is a view of gets zeros."""
        tangent = self._tangent_or_zeros(tensor, source)
        if is_copy(tangent):
            raise gap("forward mode through a write to this as_strided view", "Take it of a clone.")
        return tangent

    def _tangent_or_zeros(self, tensor: Tensor, source: Tensor) -> Tensor:
        tangent = self.tangent(tensor)
        if tangent is not None:
            return tangent
        entry = self._entries.get(id(tensor))
        origin = entry[2] if entry else None if tensor._base is None else _origin_by_geometry(tensor)
        if origin is not None:
            return origin[1](self._tangent_or_zeros(origin[0], source))
        tangent = zeros_for(tensor, source)
        self.attach(tensor, tangent)
        return tangent


def innermost_tangent(tensor: Tensor) -> Tensor | None:
    """Its tangent in the innermost scope of forward mode that is watching."""
    for level in reversed(state.levels):
        if type(level) is ForwardLevel and level.is_active:
            tangent: Tensor | None = level.passing_on(level.tangent, tensor)
            return tangent
    return None


def with_present_levels(function: Callable[[], Any]) -> Callable[[], Any]:
    """The function, under the scopes of forward mode that are watching now. A backward pass would hide them."""
    for level in state.levels:
        if type(level) is ForwardLevel and level.is_active:
            function = functools.partial(level.taking_part, function)
    return function


def share_tangents(alias: Tensor, tensor: Tensor) -> None:
    """For an alias that no op has made."""
    for level in state.levels:
        if type(level) is ForwardLevel and level.is_active:
            level.attach(alias, None, (tensor, lambda whole: whole))


def note_hooked(tensor: Tensor) -> None:
    """Keeps the tangent of the tensor's present value, which its hooks may outlive."""

    def note(level: ForwardLevel) -> None:
        if (tangent := level.tangent(tensor)) is not None and tangent.requires_grad:
            node, output = _C._gradient_edge(tensor)
            level.hooked[node, output] = tangent.clone()
            if tensor._base is None and len(node._outputs) > 1:
                level.entangled.add((node, output))

    with torch.enable_grad():
        for level in state.levels:
            if type(level) is ForwardLevel and level.is_active:
                level.passing_on(note, level)


def _origin_by_geometry(view: Tensor) -> Origin:
    """For a view that was made before the level began."""
    root: Any = view._base
    shape, strides, start = view.shape, view.stride(), view.storage_offset() - root.storage_offset()
    is_plain = view.dtype is root.dtype and (view.is_conj(), view.is_neg()) == (root.is_conj(), root.is_neg())

    def take(whole: Tensor) -> Tensor:
        if not is_plain or whole.stride() != root.stride():
            raise gap("forward mode through this view, which is older than the tangent of its base,", "Take it again.")
        return whole.as_strided(shape, strides, whole.storage_offset() + start)

    return root, take
