"""Broadcasting, and views that are composed of others."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from torchtwin import Size, Tensor
from torchtwin._ops.registry import op


@op()
def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    common: list[int] = []
    for shape in shapes:
        if not isinstance(shape, (int, tuple, list)):
            raise RuntimeError(f"broadcast_shapes: a shape must be an int or a sequence of ints, got {shape!r}")
        sizes = [shape] if isinstance(shape, int) else list(map(operator.index, shape))
        common[:0] = [1] * (len(sizes) - len(common))
        for d, size in enumerate(sizes, len(common) - len(sizes)):
            if size < 0:
                raise ValueError(f"broadcast_shapes: sizes must not be negative, got {shape}")
            if common[d] == 1:
                common[d] = size
            elif size not in (1, common[d]):
                raise RuntimeError(f"broadcast_shapes: {', '.join(map(str, shapes))} do not broadcast together")
    return Size(common)


def require_tensors(name: str, tensors: Sequence[object]) -> None:
    """For ops that take any number of tensors, and so bind their own arguments."""
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name}: expected tensors, got {type(tensor).__name__}")


@op()
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors that all have one shape."""
    require_tensors("broadcast_tensors", tensors)
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    return tuple(tensor if tensor.shape == shape else tensor.expand(shape) for tensor in tensors)
