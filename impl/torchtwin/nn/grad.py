"""The gradients of convolutions, as functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import functional as F
from torchtwin.nn._types import Ints

__all__ = ["conv1d_input", "conv1d_weight", "conv2d_input", "conv2d_weight", "conv3d_input", "conv3d_weight"]


def _adjoint(linear: Callable[[Tensor], Tensor], shape: Sequence[int], grad_output: Tensor) -> Tensor:
    """The gradient of a linear map, which is the same at every point."""
    recording = torch.is_grad_enabled()
    with torch.enable_grad():
        point = grad_output.new_zeros(shape).requires_grad_()
        return torch.autograd.grad(linear(point), point, grad_output, create_graph=recording)[0]


def _gradients(convolve: Callable[..., Tensor]) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def of_input(
        input_size: Sequence[int],
        weight: Tensor,
        grad_output: Tensor,
        stride: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
    ) -> Tensor:
        """The gradient of a convolution's input."""
        return _adjoint(lambda x: convolve(x, weight, None, stride, padding, dilation, groups), input_size, grad_output)

    def of_weight(
        input: Tensor,
        weight_size: Sequence[int],
        grad_output: Tensor,
        stride: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
    ) -> Tensor:
        """The gradient of a convolution's weight."""
        return _adjoint(lambda w: convolve(input, w, None, stride, padding, dilation, groups), weight_size, grad_output)

    return of_input, of_weight


conv1d_input, conv1d_weight = _gradients(F.conv1d)
conv2d_input, conv2d_weight = _gradients(F.conv2d)
conv3d_input, conv3d_weight = _gradients(F.conv3d)
