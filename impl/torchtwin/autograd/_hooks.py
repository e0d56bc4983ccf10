"""Keeping and running hooks. The engine comes here only for a node or leaf that has some."""

from __future__ import annotations

import functools
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from torchtwin import _C
from torchtwin._C import Node, Tensor
from torchtwin._core.hook_tables import add_hook
from torchtwin._core.layouts import strided
from torchtwin._tensor.extending import extends
from torchtwin.utils.hooks import RemovableHandle

Grads = tuple["Tensor | None", ...]
Hooks = Mapping[int, Callable[..., Any]]
Place = tuple[int, int]  # the id of a leaf's hooks or of a node's, and an output


class _Escort(threading.local):
    current: Any = None  # it decides whether hooks run, and on what; see _transforms/dual_hooks.py


escort = _Escort()


def escorted(current: Any, function: Callable[..., Any], *args: Any) -> Any:
    """Calls the function. Meanwhile this thread's hooks are handed to `current`, unless that is None."""
    before, escort.current = escort.current, current
    try:
        return function(*args)
    finally:
        escort.current = before


def is_muted() -> bool:
    """Whether this backward pass only finds the tangents of another's gradients, and must leave no trace."""
    return escort.current is not None and escort.current.is_mute


def _checked(old: Tensor | None, new: object) -> Tensor | None:
    if new is None:
        return None
    if not isinstance(new, Tensor):
        raise TypeError(f"a hook must give tensors or None, got {type(new).__name__}")
    if old is None:
        raise RuntimeError("a hook cannot put a tensor in place of an undefined gradient")
    if (new.dtype, new.shape, new.device, new.layout) != (old.dtype, old.shape, old.device, old.layout):
        had, has = (f"{t.layout} {t.dtype} of shape {tuple(t.shape)}" for t in (old, new))
        raise RuntimeError(f"a hook changed a gradient from {had} to {has}")
    return new


def run_tensor_hooks(hooks: Hooks, grad: Tensor | None) -> Tensor | None:
    """Passes one gradient through the hooks in turn."""
    if escort.current is not None:
        grad = escort.current.tensor_hooks((id(hooks), 0), functools.partial(run_tensor_hooks, hooks), grad)
        return grad
    for hook in list(hooks.values()):
        if (result := hook(grad)) is not None:
            grad = _checked(grad, result)
    return grad


def run_post_accumulate_hooks(leaf: Tensor) -> None:
    """Shows the leaf to its hooks, once its gradient is in place."""
    for hook in () if is_muted() else list(leaf._post_accumulate_grad_hooks.values()):
        if hook(leaf) is not None:
            raise RuntimeError("a post-accumulate hook must return None; it may change the gradient in place")


def _run_node_hooks(hooks: Hooks, grads: Grads, *context: Grads) -> Grads:
    if hooks and escort.current is not None:
        grads = escort.current.node_hooks(lambda given: _run_node_hooks(hooks, given, *context), grads)
        return grads
    for hook in list(hooks.values()):
        if (result := hook(grads, *context)) is None:
            continue
        if not isinstance(result, tuple):
            raise TypeError(f"a node's hook must return a tuple or None, got {type(result).__name__}")
        if len(result) != len(grads):
            raise RuntimeError(f"a node's hook returned {len(result)} gradients in place of {len(grads)}")
        grads = tuple(map(_checked, grads, result))
    return grads


class NodeHooks:
    """One node's hooks: those of the tensors that it made, by output, and its own."""

    def __init__(self) -> None:
        self.on_output: dict[int, OrderedDict[int, Any]] = {}
        self.retained: dict[int, weakref.ref[Tensor]] = {}
        self.pre: OrderedDict[int, Any] = OrderedDict()
        self.post: OrderedDict[int, Any] = OrderedDict()

    def watched_outputs(self) -> list[int]:
        return sorted({output for output, hooks in self.on_output.items() if hooks} | self.retained.keys())

    def on_arrival(self, arrived: Grads) -> Grads:
        grads = list(arrived)
        if escort.current is not None:
            for output in self.watched_outputs():
                run = functools.partial(self._hook_and_retain, output)
                grads[output] = escort.current.tensor_hooks((id(self), output), run, grads[output])
            return tuple(grads)
        for output, hooks in list(self.on_output.items()):
            grads[output] = run_tensor_hooks(hooks, grads[output])
        for output in list(self.retained):
            self._retain(output, grads[output])
        return tuple(grads)

    def _retain(self, output: int, grad: Tensor | None) -> None:
        if output in self.retained and (tensor := self.retained[output]()) is not None and grad is not None:
            tensor._grad = _fresh(grad) if tensor._grad is None else tensor._grad + grad

    def _hook_and_retain(self, output: int, grad: Tensor | None) -> Tensor | None:
        grad = run_tensor_hooks(self.on_output.get(output, {}), grad)
        self._retain(output, grad)
        return grad

    def before(self, grads: Grads) -> Grads:
        return _run_node_hooks(self.pre, grads)

    def has_after(self) -> bool:
        return bool(self.post)

    def after(self, results: Grads, arrived: Grads) -> Grads:
        return _run_node_hooks(self.post, results, arrived)


def _fresh(grad: Tensor) -> Tensor:
    from torchtwin import contiguous_format

    return grad.clone() if grad.layout is not strided else grad.clone(memory_format=contiguous_format)


def of(node: Node) -> NodeHooks:
    """The node's hooks, made on first use."""
    if node._hooks is None:
        node._hooks = NodeHooks()
    hooks: NodeHooks = node._hooks
    return hooks


def announce(tensor: Tensor) -> None:
    """Tells the running transforms that the gradient of this tensor, which is no leaf, will be looked at."""
    if _C._is_transforming():
        from torchtwin._transforms.forward import note_hooked

        note_hooked(tensor)


def retain(tensor: Any) -> None:
    """Has the tensor's present node fill its `.grad`."""
    of(tensor.grad_fn).retained[tensor.output_nr] = weakref.ref(tensor)
    _C._mark_retains_grad(tensor, True)
    announce(tensor)


def move_retained(tensor: Tensor, old: Node | None, output: int) -> None:
    """A retained gradient is that of the tensor's latest value, so it follows the tensor to its new node."""
    if old is not None:
        of(old).retained.pop(output, None)
    retain(tensor)


@extends(Node)
class NodeMethods:
    def register_prehook(self: Any, fn: Callable[[Grads], Grads | None]) -> RemovableHandle:
        """Calls `fn(grad_outputs)` before the node runs; it may return others to use."""
        return add_hook(of(self).pre, fn)

    def register_hook(self: Any, fn: Callable[[Grads, Grads], Grads | None]) -> RemovableHandle:
        """Calls `fn(grad_inputs, grad_outputs)` after the node has run; it may return other `grad_inputs`."""
        return add_hook(of(self).post, fn)

    @property
    def metadata(self: Any) -> Any:
        return vars(self).setdefault("_metadata", {})

    @functools.cached_property  # unlike a property, it lets a Function set `ctx.variable`
    def variable(self: Any) -> Any:
        if self._leaf is None:
            raise AttributeError("only an AccumulateGrad node has a variable")
        return self._leaf
