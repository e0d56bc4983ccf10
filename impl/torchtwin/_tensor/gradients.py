"""A tensor's methods that talk to autograd."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from torchtwin._C import Tensor, _has_history, _run_backward
from torchtwin._core.hook_tables import add_hook
from torchtwin._tensor.extending import extends
from torchtwin.autograd import _hooks
from torchtwin.autograd._backward import backward
from torchtwin.overrides import _shown_to_subclasses
from torchtwin.utils.hooks import RemovableHandle


def _require_grad(method: str, tensor: Tensor) -> None:
    if not tensor.requires_grad:
        raise RuntimeError(f"{method}: the tensor does not require grad")


@extends(Tensor)
class Gradients:
    _backward_hooks: Any
    _post_accumulate_grad_hooks: Any

    @_shown_to_subclasses
    def backward(
        self: Any,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Adds this tensor's gradient with respect to each leaf, or each of `inputs`, into that one's `.grad`."""
        if gradient is None and inputs is None and not (retain_graph or create_graph):
            _run_backward((self,), (None,), (), False, False, True)
        else:
            backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    @_shown_to_subclasses
    def retain_grad(self: Any) -> None:
        """Makes backward fill `.grad` although this is not a leaf."""
        _require_grad("retain_grad", self)
        if _has_history(self) and not self.retains_grad:
            _hooks.retain(self)

    @_shown_to_subclasses
    def register_hook(self: Any, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Calls `hook` with each gradient of this tensor; it may return one to use instead."""
        _require_grad("register_hook", self)
        try:
            node = self.grad_fn
        except RuntimeError:
            # A view whose base was written behind its back is refused only its first hook, as in PyTorch.
            if self._backward_hooks is None:
                self._backward_hooks = OrderedDict()
                raise
            node = None
        if node is not None:
            hooks = _hooks.of(node).on_output.setdefault(self.output_nr, OrderedDict())
            if self._base is not None:
                self._backward_hooks = hooks  # where later hooks go, once the node is out of reach
            _hooks.announce(self)
            return add_hook(hooks, hook)
        if self._backward_hooks is None:
            self._backward_hooks = OrderedDict()
        return add_hook(self._backward_hooks, hook)

    @_shown_to_subclasses
    def register_post_accumulate_grad_hook(self: Any, hook: Callable[[Tensor], None]) -> RemovableHandle:
        """Calls `hook` with this leaf each time that backward has updated its `.grad`."""
        _require_grad("register_post_accumulate_grad_hook", self)
        if not self.is_leaf:
            raise RuntimeError("register_post_accumulate_grad_hook: the tensor is not a leaf")
        if self._post_accumulate_grad_hooks is None:
            self._post_accumulate_grad_hooks = OrderedDict()
        return add_hook(self._post_accumulate_grad_hooks, hook)


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """What `zero_grad` does, for modules and optimizers alike."""
    for parameter in parameters:
        if set_to_none:
            parameter.grad = None
        elif (grad := parameter.grad) is not None:
            (grad.requires_grad_(False) if grad.grad_fn is None else grad.detach_()).zero_()
