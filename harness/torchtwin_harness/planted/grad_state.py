"""Faults in what becomes of gradients and tensors between calls. The first five are ones that ports have shipped."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import Any

from .fault import always, fault, instead, spoil


def _assign_through(torch: Any, store: Callable[[Any, Any, Any], None]) -> None:
    """Make `tensor.grad = value` call `store(the real setter, tensor, value)`."""
    real = torch._C.TensorBase.grad
    torch.Tensor.grad = property(
        real.__get__, lambda tensor, value: store(real.__set__, tensor, value), real.__delete__
    )


def _also(effect: Callable[[Any], object]) -> Callable[..., Any]:
    """A change for `spoil` that leaves the result as it is, but has an effect."""

    def change(result: Any, *_: Any, **__: Any) -> Any:
        effect(result)
        return result

    return change


def _keeps_gradients(owner: Any, set_to_none: bool = True) -> bool:
    return not set_to_none


def _listed(optimizer: Any) -> list[Any]:
    return [param for group in optimizer.param_groups for param in group["params"]]


@fault("grad/Tensor.grad", "identity")
def assigned_grad_loses_its_identity(torch: Any) -> None:
    def store(assign: Any, tensor: Any, value: Any) -> None:
        assign(tensor, value)
        if value is not None and not value.requires_grad:
            assign(tensor, value.detach())

    _assign_through(torch, store)


@fault("zero_grad/Module", "crash")
def zero_grad_of_a_nested_module_ends_the_process(torch: Any) -> None:
    instead(
        torch.nn.Module, "zero_grad", lambda module, *_, **__: list(module.children()), lambda *_, **__: os._exit(0)
    )


@fault("zero_grad/Optimizer", "undefined")
def zero_grad_defines_undefined_gradients(torch: Any) -> None:
    def define(result: Any, optimizer: Any, *_: Any, **__: Any) -> None:
        for param in _listed(optimizer):
            if param.grad is None:
                param.grad = torch.zeros_like(param)

    spoil(torch.optim.Optimizer, "zero_grad", _keeps_gradients, define)


@fault("lifetimes/Adamax", "leak")
def step_leaks_a_scalar_tensor(torch: Any) -> None:
    leaked: list[Any] = []
    spoil(torch.optim.Adamax, "step", always, _also(lambda loss: leaked.append(torch.tensor(0.5))))


@fault("lifetimes/Adadelta", "leak")
def step_leaks_a_native_scalar(torch: Any) -> None:
    malloc = ctypes.CDLL(None).malloc
    spoil(torch.optim.Adadelta, "step", always, _also(lambda loss: malloc(16)))


@fault("lifetimes/nn.GroupNorm", "leak")
def group_norm_keeps_its_graph(torch: Any) -> None:
    kept: list[Any] = []
    spoil(torch.nn.GroupNorm, "forward", always, _also(lambda result: kept.append(result.grad_fn)))


@fault("grad/Tensor.grad", "accepted")
def assigned_grad_of_another_dtype_is_cast(torch: Any) -> None:
    def store(assign: Any, tensor: Any, value: Any) -> None:
        casts = torch.is_tensor(value) and value.is_floating_point() and value.dtype != tensor.dtype
        assign(tensor, value.to(tensor.dtype) if casts else value)

    _assign_through(torch, store)


@fault("grad/Tensor.backward", "identity")
def backward_replaces_a_gradient_that_it_should_add_to(torch: Any) -> None:
    def accumulate(real: Any, root: Any, *args: Any, **kwargs: Any) -> None:
        pending, leaves = [root.grad_fn], []
        for node in filter(None, pending):
            pending.extend(following for following, _ in node.next_functions if following not in pending)
            leaves += [node.variable] if hasattr(node, "variable") else []
        for leaf in leaves:
            if leaf.grad is not None and not leaf.grad.is_sparse and not leaf.is_contiguous():
                leaf.grad = leaf.grad.clone()
        real(root, *args, **kwargs)

    instead(torch.Tensor, "backward", always, accumulate)


@fault("grad/Module.to", "undefined")
def module_conversion_drops_gradients(torch: Any) -> None:
    spoil(
        torch.nn.Module,
        "double",
        always,
        _also(lambda module: module.zero_grad()),
    )


@fault("grad/Tensor.data", "version")
def data_shares_the_version_counter(torch: Any) -> None:
    torch.Tensor.data = property(torch.Tensor.detach, torch._C.TensorBase.data.__set__)


@fault("zero_grad/Module", "identity")
def zero_grad_makes_new_zeros(torch: Any) -> None:
    def renew(real: Any, module: Any, *_: Any, **__: Any) -> None:
        for param in module.parameters():
            param.grad = None if param.grad is None else torch.zeros_like(param.grad)

    instead(torch.nn.Module, "zero_grad", _keeps_gradients, renew)


@fault("zero_grad/Optimizer", "requires_grad", "accepted")
def zero_grad_leaves_the_history(torch: Any) -> None:
    def clear(real: Any, optimizer: Any, *_: Any, **__: Any) -> None:
        for param in _listed(optimizer):
            if param.grad is not None:
                param.grad.detach().zero_()

    instead(torch.optim.Optimizer, "zero_grad", _keeps_gradients, clear)


@fault("zero_grad/Module", "undefined", "gradient")
def zero_grad_skips_frozen_parameters(torch: Any) -> None:
    def clear(real: Any, module: Any, *args: Any, **kwargs: Any) -> None:
        real(torch.nn.ParameterList([param for param in module.parameters() if param.requires_grad]), *args, **kwargs)

    instead(torch.nn.Module, "zero_grad", always, clear)
