"""Putting converted values into a parameter, in the way that `torch.__future__` asks for."""

from __future__ import annotations

from collections.abc import Callable

import torchtwin as torch
from torchtwin import Tensor, __future__
from torchtwin.nn.parameter import Parameter


def converted(parameter: Parameter, convert: Callable[[Tensor], Tensor]) -> Parameter:
    """The parameter after `convert`. By default it and its gradient stay the same objects on the same device."""
    grad = parameter.grad
    with torch.no_grad():
        data = convert(parameter)
        grad_data = None if grad is None else convert(grad)
    swaps = __future__.get_swap_module_params_on_conversion()
    # A subclass with `__torch_dispatch__` may hold its values where an assignment to `data` does not reach.
    is_alike = data.device == parameter.device and data.layout == parameter.layout
    is_alike = is_alike and not (torch._C._is_handled(parameter) or torch._C._is_handled(data))
    if data is parameter and grad_data is grad and not is_alike:
        return parameter
    if is_alike and not swaps and not __future__.get_overwrite_module_params_on_conversion():
        parameter.data = data
        if grad is not None and grad_data is not None:
            grad.data = grad_data
        return parameter
    moved = Parameter(data, parameter.requires_grad)
    if grad is not None and grad_data is not None:
        grad_data = grad_data.detach().requires_grad_(grad.requires_grad)
    if not swaps:
        moved.grad = grad_data
        return moved
    torch.utils.swap_tensors(parameter, moved)
    if grad is not None and grad_data is not None:
        moved.grad = None  # a tensor cannot be swapped while it is a gradient
        torch.utils.swap_tensors(grad, grad_data)
        parameter.grad = grad
    return parameter
