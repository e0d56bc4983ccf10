"""Between a model's parameters and one flat vector."""

from __future__ import annotations

from collections.abc import Iterable

import torchtwin as torch
from torchtwin import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All the parameters' elements in a row."""
    return torch.cat([parameter.view(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter show its own stretch of `vec`'s memory."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters: needs a tensor, but got a {type(vec).__name__}")
    pieces, start = [], 0
    for parameter in parameters:
        pieces.append((parameter, vec.narrow(0, start, parameter.numel()).view_as(parameter)))
        start += parameter.numel()
    for parameter, piece in pieces:
        parameter.data = piece.data
