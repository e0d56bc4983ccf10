"""What dense ops do when an operand is in the sparse COO layout."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._core.layouts import is_compressed
from torchtwin._ops.framework.dimensions import reduced_dims, with_kept_dims
from torchtwin._ops.signatures import Number, Operand
from torchtwin._ops.sparse import compressed
from torchtwin._ops.sparse.coo import _picked, add_entries, looked_up
from torchtwin._ops.sparse.whole_gradients import _sparse_mul, linear_map, needs_whole_gradient

_F = TypeVar("_F", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Any]] = {}
# The rules that take compressed operands as they are.
FOR_ANY_LAYOUT = {"positive", "nn.functional.relu", "_cast", "zeros_like", "zero_", "copy_", "pow", "__getitem__"}
# In-place ops that write into the values that are there, so that `.data` and `detach()` pass the change on.
_KEEP_ENTRIES = {"neg_", "div_"}


def register(rules: dict[str, Callable[..., Any]], *names: str) -> Callable[[_F], _F]:
    def add(function: _F) -> _F:
        rules.update(dict.fromkeys(names, function))
        return function

    return add


def _rule(*names: str) -> Callable[[_F], _F]:
    return register(RULES, *names)


def _keeps_entries(name: str, target: Tensor, result: Tensor) -> bool:
    values = target._values()
    if result.requires_grad or any(size > 1 and not stride for size, stride in zip(values.shape, values.stride())):
        return False
    if is_compressed(target):
        return compressed.same_pattern(result, target)
    return name in _KEEP_ENTRIES and target._indices().equal(result._indices())


def overwrite(name: str, target: Tensor, result: Tensor) -> Tensor:
    """Ends an in-place op, by writing its result into its first argument."""
    if target.layout is not result.layout or not torch.can_cast(result.dtype, target.dtype):
        kinds = (f"{t.layout} {t.dtype}" for t in (result, target))
        raise RuntimeError("{}: a {} result cannot be written into a {} tensor".format(name, *kinds))
    if target.layout is torch.strided:
        return target.copy_(result)
    if not _keeps_entries(name, target, result):
        return _replace(target, result.to(target.dtype))
    torch._sparse_become(target, target)  # checks the write, and counts it
    target._values().copy_(result._values())
    return target


def _replace(target: Tensor, result: Tensor) -> Tensor:
    """What the target held gets a gradient only by way of the result."""
    if target.requires_grad and not result.requires_grad:
        result = linear_map(result.detach, (target, torch.zeros_like))
    replaced: Tensor = torch._sparse_become(target, result)
    return replaced


def _is_sparse(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout is not torch.strided


def _entries(input: Tensor, merged: bool = False) -> tuple[Tensor, Tensor, bool]:
    """Indices, values with their history, and whether they are coalesced."""
    if merged or (input.requires_grad and torch.is_grad_enabled()):
        input = input.coalesce()
        return input.indices(), input.values(), True
    return input._indices(), input._values(), input.is_coalesced()


def mapped(input: Tensor, change: Callable[[Tensor], Tensor], is_linear: bool = True) -> Tensor:
    """A tensor of any sparse layout, with its values changed."""
    if is_compressed(input):
        return compressed.with_values(input, change(input.values()))
    indices, values, is_coalesced = _entries(input, merged=not is_linear)
    return torch._sparse_coo(change(values), indices.clone(), input.shape, is_coalesced)


def _on_values(name: str, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return mapped(input, lambda values: getattr(values, name)(*args, **kwargs), is_linear=False)


def _self_adjoint(name: str, input: Tensor, **kwargs: Any) -> Tensor:
    change = operator.methodcaller(name, **kwargs)
    return linear_map(lambda: mapped(input, change), (input, change))


def _unchanged(grad: Tensor) -> Tensor:
    return grad


# These map zero to zero. The first kind can also skip adding up repeated indices.
for _name in ("neg", "clone", "conj_physical", "conj"):
    RULES[_name] = functools.partial(_self_adjoint, _name)
    FOR_ANY_LAYOUT.add(_name)
for _name in (
    "abs", "asin", "asinh", "atan", "atanh", "ceil", "erf", "expm1", "floor", "frac", "isinf", "isnan", "log1p",
    "nan_to_num", "relu", "round", "sgn", "sign", "sin", "sinh", "sqrt", "square", "tan", "tanh", "trunc",
    "erfinv", "isneginf", "isposinf", "signbit", "deg2rad", "rad2deg", "angle",
):  # fmt: skip
    RULES[_name] = functools.partial(_on_values, _name)
    _KEEP_ENTRIES.add(f"{_name}_")
    FOR_ANY_LAYOUT.add(_name)


@_rule("positive")
def _positive(input: Tensor) -> Tensor:
    if input.dtype is torch.bool:
        raise RuntimeError("positive: is not defined for torch.bool")
    return input


@_rule("nn.functional.relu")
def _relu(input: Tensor, inplace: bool = False) -> Tensor:
    return input.relu_() if inplace else input.relu()


@_rule("_cast")
def _cast(input: Tensor, dtype: torch.dtype, copy: bool = False, memory_format: Any = None) -> Tensor:
    if memory_format not in (None, torch.preserve_format):
        raise RuntimeError(f"to: a sparse tensor has no {memory_format}")
    if dtype is input.dtype and not copy:
        return input
    return linear_map(lambda: mapped(input, lambda values: values.to(dtype, copy=True)), (input, _unchanged))


_CASTS = {"byte": torch.uint8, "char": torch.int8}
for _name in (*_CASTS, "bool", "short", "int", "long", "half", "bfloat16", "float", "double", "cfloat", "cdouble"):
    RULES[_name] = functools.partial(_cast, dtype=_CASTS.get(_name) or getattr(torch, _name))
    FOR_ANY_LAYOUT.add(_name)


@_rule("zeros_like", "empty_like")
def _zeros_like(
    input: Tensor, *, dtype: Any = None, layout: Any = None, memory_format: Any = None, **options: Any
) -> Tensor:
    if layout is torch.strided:
        return torch.zeros(input.shape, dtype=dtype or input.dtype, **options)
    if memory_format not in (None, torch.preserve_format):
        raise RuntimeError(f"zeros_like: a sparse tensor has no {memory_format}")
    indexed = input.ndim - input.dense_dim()
    indices, values = torch.empty(indexed, 0), input._values().new_empty(0, *input.shape[indexed:])
    zeros = torch.sparse_coo_tensor(indices, values, input.shape, dtype=dtype, **options)
    if layout is None and is_compressed(input):
        made = compressed.relaid(zeros.detach(), input.layout, compressed.index_dtype_of(input))
    else:
        made = zeros.detach().to_sparse(layout=layout)
    return made.requires_grad_(zeros.requires_grad)


@_rule("zero_")
def _zero(input: Tensor) -> Tensor:
    return _replace(input, _zeros_like(input))


@_rule("copy_")
def _copy(input: Tensor, other: Tensor, non_blocking: bool = False) -> Tensor:
    if not isinstance(other, Tensor) or input.layout is not other.layout:
        raise RuntimeError(f"copy_: a {input.layout} tensor needs a source of the same layout")
    if not is_compressed(input):
        return _replace(input, other.to(input.dtype, non_blocking, copy=True))
    if (input.shape, input._nnz()) != (other.shape, other._nnz()):
        raise RuntimeError("copy_: compressed tensors must agree in their shape and their number of entries")
    return overwrite("copy_", input, other.to(input.dtype, non_blocking, copy=True))


def _require_same_shape(name: str, a: Tensor, b: Operand) -> None:
    if not isinstance(b, Tensor) or a.shape != b.shape:
        raise RuntimeError(f"{name}: a sparse operand needs another tensor of its own shape; it does not broadcast")


def _scaled(values: Tensor, alpha: Number, beside: Tensor) -> Tensor:
    """Promoted first, or a narrow integer would wrap around."""
    return values if alpha == 1 else values.to(torch.promote_types(values.dtype, beside.dtype)) * alpha


@_rule("add")
def _add(input: Tensor, other: Tensor, *, alpha: Number = 1) -> Tensor:
    _require_same_shape("add", input, other)
    scale = _unchanged if alpha == 1 else operator.methodcaller("mul", alpha.conjugate())
    return linear_map(lambda: _added(input, other, alpha), (input, _unchanged), (other, scale))


def _added(input: Tensor, other: Tensor, alpha: Number) -> Tensor:
    if not input.is_sparse:
        total = input.to(torch.result_type(input, other), copy=True, memory_format=torch.contiguous_format)
        return _add_into(total, other, alpha=alpha)
    if not other.is_sparse:
        raise RuntimeError("add: a dense tensor cannot be added to a sparse one; put the dense one first")
    if input.sparse_dim() != other.sparse_dim():
        if not input._nnz() or not other._nnz():
            dtype = torch.result_type(input, other)
            return other.to(dtype) * alpha if other._nnz() else input.to(dtype, copy=True)
        raise RuntimeError(f"add: the tensors have {input.sparse_dim()} and {other.sparse_dim()} indexed dimensions")
    (left_at, left, left_merged), (right_at, right, right_merged) = _entries(input), _entries(other)
    values = torch.cat([left, _scaled(right, alpha, left)])
    total = torch._sparse_coo(values, torch.cat([left_at, right_at], 1), input.shape, False)
    return total.coalesce() if left_merged and right_merged else total


@_rule("add_")
def _add_into(input: Tensor, other: Tensor, *, alpha: Number = 1) -> Tensor:
    """For a dense `input`."""
    _require_same_shape("add_", input, other)
    if not torch.can_cast(other.dtype, input.dtype):
        raise RuntimeError(f"add_: a result of {other.dtype} cannot be written into a tensor of {input.dtype}")
    if needs_whole_gradient(other):
        return input.copy_(_add(input, other, alpha=alpha))
    indices, values, _ = _entries(other)
    return add_entries(input, indices, _scaled(values, alpha, input))


@_rule("sub")
def _sub(input: Tensor, other: Tensor, *, alpha: Number = 1) -> Tensor:
    return _add(input, other, alpha=-alpha)


@_rule("sub_")
def _sub_from(input: Tensor, other: Tensor, *, alpha: Number = 1) -> Tensor:
    return _add_into(input, other, alpha=-alpha)


def _by_number(name: str, input: Tensor, number: Any) -> Tensor:
    change = operator.methodcaller(name, number)
    if isinstance(number, Tensor) and number.requires_grad:
        return mapped(input, change)
    conjugate = number.conj().clone() if isinstance(number, Tensor) else number.conjugate()
    return linear_map(lambda: mapped(input, change), (input, operator.methodcaller(name, conjugate)))


@_rule("mul")
def _mul(input: Operand, other: Operand) -> Tensor:
    if not _is_sparse(input):
        input, other = other, input
    if not isinstance(other, Tensor) or (other.ndim == 0 and not other.is_sparse):
        return _by_number("mul", input, other)
    if torch.broadcast_shapes(input.shape, other.shape) != input.shape or (other.is_sparse and other.ndim < input.ndim):
        raise RuntimeError(f"mul: a sparse tensor of shape {tuple(input.shape)} does not fit {tuple(other.shape)}")
    if other.is_sparse and other.shape == input.shape and (needs_whole_gradient(input) or needs_whole_gradient(other)):
        return _sparse_mul(input, other)
    indices, values, _ = _entries(input, merged=True)
    # The other factor is not expanded, since its gradient would then be as large as the dense product.
    other = other if other.is_sparse else other[(None,) * (input.ndim - other.ndim)]
    places = indices * torch.tensor(other.shape[: len(indices)]).ne(1)[:, None]
    if not other.is_sparse:
        return torch._sparse_coo(values * _picked(other, places), indices.clone(), input.shape, True)
    factors, is_stored = looked_up(other, places)
    return torch._sparse_coo(values[is_stored] * factors[is_stored], indices[:, is_stored], input.shape, True)


@_rule("div")
def _div(input: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    if isinstance(other, Tensor) and (other.ndim or other.is_sparse):
        raise RuntimeError("div: a sparse tensor can only be divided by a number or a dense 0-dim tensor")
    if rounding_mode is None:
        return _by_number("div", input, other)
    return _on_values("div", input, other, rounding_mode=rounding_mode)


@_rule("pow")
def _pow(input: Tensor, exponent: Number) -> Tensor:
    if isinstance(exponent, Tensor) or exponent == 0:
        raise RuntimeError("pow: a sparse tensor's exponent must be a number other than 0")
    return _on_values("pow", input, exponent)


@_rule("sum")
def _sum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    is_exact = not (input.is_floating_point() or input.is_complex())
    input = input.to(dtype or (torch.int64 if is_exact else input.dtype))
    dims, shape = reduced_dims("sum", dim, input.ndim), input.shape
    if not set(range(input.sparse_dim())) <= set(dims):
        return summed(input, dims, keepdim)

    def total() -> Tensor:
        if dim is None:
            return input._values().sum(dtype=input.dtype).reshape((1,) * input.ndim if keepdim else ())
        return summed(input, dims, keepdim).to_dense()

    return linear_map(total, (input, lambda grad: with_kept_dims(grad, shape, dims).expand(shape)))


def summed(input: Tensor, dim: Any, keepdim: bool) -> Tensor:
    """The sum as a sparse tensor, which may have no indexed dimension left."""
    dims = reduced_dims("sum", dim, input.ndim)
    if len(set(dims)) < len(dims):
        raise RuntimeError(f"sum: dim={dim} names a dimension twice")
    indices, values, _ = _entries(input)
    if dense_dims := [d - len(indices) + 1 for d in dims if len(indices) <= d < input.ndim]:
        values = values.sum(dense_dims, keepdim, dtype=input.dtype)
    is_kept = torch.tensor([d not in dims for d in range(len(indices))], dtype=torch.bool)
    shape = [1 if d in dims else size for d, size in enumerate(input.shape) if keepdim or d not in dims]
    places = indices * is_kept[:, None] if keepdim else indices[is_kept]
    total: Tensor = torch._sparse_coo(values.clone(), places, shape, False)
    return total.coalesce()


@_rule("norm")
def _norm(input: Tensor, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    if dim is not None or keepdim:
        raise RuntimeError("norm: a sparse tensor has only the norm of all its values")
    return _entries(input, merged=True)[1].flatten().norm(p, dtype=dtype)


@_rule("any")
def _any(input: Tensor) -> Tensor:
    return _entries(input, merged=True)[1].any()


@_rule("permute")
def _permute(input: Tensor, *given: Any, dims: Any = None) -> Tensor:
    dims = dims if dims is not None else given[0] if len(given) == 1 and not isinstance(given[0], int) else given
    order, indexed = [range(input.ndim)[d] for d in dims], input.sparse_dim()
    if sorted(order) != list(range(input.ndim)) or sorted(order[:indexed]) != list(range(indexed)):
        raise RuntimeError(
            f"permute: {tuple(dims)} must order the {indexed} indexed dimensions, and then the dense ones"
        )
    indices, shape = input._indices()[order[:indexed]], [input.shape[d] for d in order]
    values = input._values().permute(0, *(d - indexed + 1 for d in order[indexed:]))
    return linear_map(
        lambda: torch._sparse_coo(values, indices, shape, False),
        (input, operator.methodcaller("permute", [order.index(d) for d in range(input.ndim)])),
    )


@_rule("transpose")
def _transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    order = list(range(input.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    if order[input.sparse_dim() :] != list(range(input.sparse_dim(), input.ndim)):
        raise RuntimeError("transpose: only the indexed dimensions of a sparse tensor can be swapped")
    return _permute(input.clone(), order)  # as in PyTorch, `permute` shares the values and this does not


@_rule("t")
def _t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dimensions, got shape {tuple(input.shape)}")
    return _transpose(input, 0, -1) if input.ndim == 2 else input.clone()


@_rule("sparse_mask")
def _sparse_mask(input: Tensor, mask: Tensor) -> Any:
    if not needs_whole_gradient(input):
        return NotImplemented
    return linear_map(lambda: input.sparse_mask(mask), (input, operator.methodcaller("sparse_mask", mask.detach())))
