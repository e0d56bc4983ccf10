"""For an argument that has no gradient: backward says so, rather than passing over it."""

from __future__ import annotations

from torchtwin import Tensor
from torchtwin._ops.registry import derivative


def refuse_derivative(name: str, *arguments: str) -> None:
    """Makes backward raise if it reaches one of these arguments of the op."""

    @derivative(name, *arguments)
    def _(grad: Tensor) -> Tensor:
        raise NotImplementedError(f"{name} has no derivative by {' or '.join(arguments)}")
