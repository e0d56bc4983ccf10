"""torchvision's deformable convolution: each tap of the kernel reads between pixels, at an offset of its own."""

from __future__ import annotations

import itertools

import torchtwin as torch
from torchtwin import Tensor

from .defining import op


def _taps(size: int, kernel: int, stride: int, pad: int, dilation: int) -> Tensor:
    """Along one axis, the pixel that each tap would read for each output, as taps × outputs."""
    if min(stride, dilation) < 1 or pad < 0 or size + 2 * pad <= dilation * (kernel - 1):
        raise RuntimeError(
            f"deform_conv2d: a kernel of {kernel} with {stride=}, {pad=} and {dilation=} does not fit a size of {size}"
        )
    return torch.arange(kernel)[:, None] * dilation + torch.arange(-pad, size + pad - dilation * (kernel - 1), stride)


def _interpolated(images: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """`images` is batch × groups × channels × height × width, and zero outside.

    The points are batch × groups × 1 × count.
    """
    height, width = images.shape[-2:]
    pixels = torch.nn.functional.pad(images, (1, 1, 1, 1)).flatten(-2)
    top, left, total = y.detach().floor(), x.detach().floor(), images.new_zeros(())
    for down, across in itertools.product((0, 1), repeat=2):
        row, column = (top + down).nan_to_num().clamp(-1, height), (left + across).nan_to_num().clamp(-1, width)
        places = (row.long() + 1) * (width + 2) + column.long() + 1
        weight = (y - top if down else 1 - (y - top)) * (x - left if across else 1 - (x - left))
        total = total + pixels.gather(-1, places.expand(-1, -1, images.size(2), -1)) * weight
    return total


@op("torchvision::deform_conv2d")
def deform_conv2d(
    input: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    offset_groups: int,
    use_mask: bool,
) -> Tensor:
    (batch, channels, height, width), (filters, per_group, kernel_h, kernel_w) = input.shape, weight.shape
    rows = _taps(height, kernel_h, stride_h, pad_h, dilation_h)[:, None, :, None]
    columns = _taps(width, kernel_w, stride_w, pad_w, dilation_w)[None, :, None, :]
    taps, size = kernel_h * kernel_w, (rows.size(2), columns.size(3))
    if channels != per_group * groups or filters % groups or channels % offset_groups:
        raise RuntimeError(
            f"deform_conv2d: {channels} channels and a weight of {weight.shape} do not suit {groups=}, {offset_groups=}"
        )
    for name, given, per_tap in [("offset", offset, 2), ("mask", mask, 1)][: 1 + use_mask]:
        if given.shape != (expected := (batch, offset_groups * taps * per_tap, *size)):
            raise RuntimeError(f"deform_conv2d: {name} must have the shape {expected}, got {tuple(given.shape)}")
    down, across = offset.reshape(batch, offset_groups, 1, kernel_h, kernel_w, 2, *size).unbind(5)
    read = _interpolated(
        input.unflatten(1, (offset_groups, -1)), (rows + down).flatten(3), (columns + across).flatten(3)
    )
    if use_mask:
        read = read * mask.reshape(batch, offset_groups, 1, read.size(3))
    patches = read.reshape(batch, groups, per_group * taps, size[0] * size[1])
    return (weight.reshape(groups, -1, per_group * taps) @ patches).view(batch, filters, *size) + bias.view(-1, 1, 1)


@op("torchvision::_deform_conv2d_backward")
def _deform_conv2d_backward(
    grad: Tensor,
    input: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    offset_groups: int,
    use_mask: bool,
) -> tuple[Tensor, ...]:
    leaves = [tensor.detach().requires_grad_() for tensor in (input, weight, offset, mask, bias)]
    settings = stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w, groups, offset_groups, use_mask
    with torch.enable_grad():
        result = deform_conv2d(*leaves, *settings)  # type: ignore[call-arg, arg-type]
    return tuple(torch.autograd.grad(result, leaves, grad, materialize_grads=True))
