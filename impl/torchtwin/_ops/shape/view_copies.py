"""The forms of views that share no memory: `*_copy` reads through a view, and `*_scatter` writes through one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import sliced
from torchtwin._ops.registry import exported, op
from torchtwin._ops.signatures import DType, Ints


def _copy(view: Tensor) -> Tensor:
    return view.clone(memory_format=torch.contiguous_format)


def _declare_copy(name: str, view: Callable[..., Any]) -> None:
    def copy(*args: Any, **kwargs: Any) -> Any:
        """As the view of the same name, but gives a contiguous copy."""
        seen = view(*args, **kwargs) if args else view(kwargs.pop("input", None), **kwargs)
        return _copy(seen) if isinstance(seen, Tensor) else tuple(map(_copy, seen))

    op(f"{name}_copy", out=True)(copy)


_VIEWS = "as_strided detach diagonal expand permute select split split_with_sizes squeeze t transpose unbind"
for _name in (*_VIEWS.split(), "unfold", "unsqueeze"):
    _declare_copy(_name, getattr(Tensor, _name))
for _name in ("view_as_complex", "view_as_real"):
    _declare_copy(_name, exported("")[_name])
_declare_copy("alias", Tensor._alias)
_declare_copy("slice", sliced)


@op(method=True, out=True)
def narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """As `narrow`, but gives a contiguous copy."""
    if dim >= input.dim():
        raise RuntimeError(f"narrow_copy: shape {tuple(input.shape)} has no dimension {dim}")
    return _copy(input.narrow(dim, start, length))


@op(out=True)
def view_copy(input: Tensor, size: Ints) -> Tensor:
    """A contiguous copy in another shape."""
    return _copy(input.reshape(size))


@op("view_copy", out=True)
def _reinterpreted_copy(input: Tensor, dtype: DType) -> Tensor:
    """A copy of the bytes as another dtype."""
    return _copy(input.view(dtype))


def _is_expanded(input: Tensor) -> bool:
    return any(stride == 0 and size > 1 for size, stride in zip(input.shape, input.stride()))


def _with_written(name: str, input: Tensor, src: Tensor, view: Callable[[Tensor], Tensor]) -> Tensor:
    """A copy of `input`, with the same strides unless its elements overlap, that has `src` in one of its views."""
    result = input.clone() if _is_expanded(input) else input.new_empty_strided(input.shape, input.stride()).copy_(input)
    return _write(name, result, view(result), src)


def _write(name: str, result: Tensor, window: Tensor, src: Tensor) -> Tensor:
    if window.shape != src.shape:
        raise RuntimeError(f"{name}: expected a src of shape {tuple(window.shape)}, got {tuple(src.shape)}")
    window.copy_(src)
    return result


@op(method=True)
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy with `src` at `index` of dimension `dim`."""
    return _with_written("select_scatter", input, src, lambda copy: copy.select(dim, index))


@op(method=True, out=True)
def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy with `src` at `start:end:step` of dimension `dim`."""
    return _with_written("slice_scatter", input, src, lambda copy: sliced(copy, dim, start, end, step))


@op(method=True)
def slice_inverse(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """Given that `input` is this slice of `src`, a view of it that is laid out as `src`."""
    if sliced(src, dim, start, end, step).shape != input.shape:
        raise RuntimeError(f"slice_inverse: shape {tuple(input.shape)} is not that slice of {tuple(src.shape)}")
    return input.as_strided(src.shape, src.stride(), src.storage_offset())


@op(method=True)
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with `src` on a diagonal."""
    return _with_written("diagonal_scatter", input, src, lambda copy: copy.diagonal(offset, dim1, dim2))


@op(method=True)
def as_strided_scatter(
    input: Tensor, src: Tensor, size: Ints, stride: Ints, storage_offset: int | None = None
) -> Tensor:
    """A copy, of the whole storage, with `src` in the given window on it."""
    if _is_expanded(input):
        result = input.clone()
    else:
        storage = input.as_strided([input.untyped_storage().nbytes() // input.element_size()], [1], 0).clone()
        result = storage.as_strided(input.shape, input.stride(), input.storage_offset())
    return _write("as_strided_scatter", result, result.as_strided(size, stride, storage_offset), src)
