"""Changing the memory format of convolutions' weights, and of nothing else."""

from __future__ import annotations

import torchtwin as torch
from torchtwin.nn.modules.module import Module

__all__ = ["convert_conv2d_weight_memory_format", "convert_conv3d_weight_memory_format"]


def _convert(root: Module, rank: int, memory_format: torch.memory_format) -> Module:
    from torchtwin.nn.modules.conv import _ConvNd

    for layer in root.modules():
        if isinstance(layer, _ConvNd) and len(layer.kernel_size) == rank:
            layer.weight.data = layer.weight.detach().clone(memory_format=memory_format)
    return root


def convert_conv2d_weight_memory_format(module: Module, memory_format: torch.memory_format) -> Module:
    """Convert every Conv2d and ConvTranspose2d in `module`, in place."""
    return _convert(module, 2, memory_format)


def convert_conv3d_weight_memory_format(module: Module, memory_format: torch.memory_format) -> Module:
    """Convert every Conv3d and ConvTranspose3d in `module`, in place."""
    return _convert(module, 3, memory_format)
