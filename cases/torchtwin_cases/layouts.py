"""The same elements, laid out in memory in other ways."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .tensors import Data, Recipe, dense_strides

LAYOUTS = ("transposed", "stepped", "offset", "expanded", "channels_last")


def applies(layout: str, shape: tuple[int, ...]) -> bool:
    """Whether `layout` differs from row-major for a tensor of this shape."""
    if 0 in shape:
        return False
    long_dims = sum(size > 1 for size in shape)
    if layout.startswith("expanded:"):
        return layout in expansions(shape)
    if layout == "channels_last":
        return len(shape) in (4, 5) and shape[1] > 1 and max(shape[2:]) > 1
    return long_dims >= {"transposed": 2, "stepped": 1, "expanded": 1, "constant": 1, "offset": 0}[layout]


def expansions(shape: tuple[int, ...]) -> list[str]:
    """The layouts that repeat a slice along one dimension each, as the gradient of a sum over it does."""
    return [f"expanded:{dim}" for dim, size in enumerate(shape) if size > 1]


def overlaps(data: Data) -> bool:
    """Whether two elements may be in one place."""
    reach = 0
    for stride, size in sorted(zip(data.strides or (), data.shape)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


def contiguous(data: Data) -> Data:
    """The same elements in row-major order."""
    if data.strides is None:
        return data
    return replace(data, storage=data.array().tobytes(), strides=None, offset=0)


def relaid(data: Data, layout: str) -> Data:
    """`data` in `layout`, or unchanged where that does not apply.

    The elements stay, except that `expanded` repeats the first slice and that a recipe draws them anew. `constant`
    repeats the first element, as the gradient of a sum does.
    """
    shape = data.shape
    if not applies(layout, shape):
        return data
    strides, offset = _geometry(shape, layout)
    count = offset + 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))
    if isinstance(data.storage, Recipe):
        return replace(data, storage=replace(data.storage, count=count), strides=strides, offset=offset)
    elements = data.array()
    # Gaps hold real elements in another order, so that reading one gives a wrong answer and no index error.
    storage = np.resize(elements.reshape(-1)[::-1], count)
    # One element is repeated before the start, so that a sum which ignores the offset is wrong.
    storage[:offset] = elements.flat[elements.size // 2]
    places = np.lib.stride_tricks.as_strided(storage[offset:], shape, [s * storage.itemsize for s in strides])
    first = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in strides)
    places[(*first, ...)] = elements[(*first, ...)]
    return replace(data, storage=storage.tobytes(), strides=strides, offset=offset)


def _geometry(shape: tuple[int, ...], layout: str) -> tuple[tuple[int, ...], int]:
    if layout == "transposed":
        return dense_strides(shape[::-1])[::-1], 0
    if layout == "stepped":
        return tuple(2 * stride for stride in dense_strides(shape)), 0
    if layout == "constant":
        return (0,) * len(shape), 0
    if layout == "offset":
        return dense_strides(shape), 3
    if layout == "channels_last":
        batch, *spatial, channel = dense_strides((shape[0], *shape[2:], shape[1]))
        return (batch, channel, *spatial), 0
    dim = int((expansions(shape)[0] if layout == "expanded" else layout).partition(":")[2])
    strides = dense_strides((*shape[:dim], 1, *shape[dim + 1 :]))
    return (*strides[:dim], 0, *strides[dim + 1 :]), 0
