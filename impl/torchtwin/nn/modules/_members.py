"""Making the parameters of layers."""

from __future__ import annotations

from collections.abc import Sequence

import torchtwin as torch
from torchtwin.nn._types import Device, DType
from torchtwin.nn.modules.module import Module
from torchtwin.nn.parameter import Parameter, UninitializedParameter


def add_parameters(
    layer: Module, device: Device, dtype: DType, lazy: bool = False, **shapes: Sequence[int] | None
) -> None:
    """Give the layer an unfilled parameter of each shape. A shape of None only reserves the name."""
    for name, shape in shapes.items():
        if shape is None:
            layer.register_parameter(name, None)
        elif lazy:
            setattr(layer, name, UninitializedParameter(device=device, dtype=dtype))
        else:
            setattr(layer, name, Parameter(torch.empty(shape, device=device, dtype=dtype)))
