"""What dense ops do when an operand is sparse. The binder asks here first, by the op's name."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._names.gaps import gap
from torchtwin._ops.framework.dimensions import reduced_dims, with_kept_dims
from torchtwin._ops.signatures import Number, Operand
from torchtwin._ops.sparse.coo import _picked, add_entries, looked_up
from torchtwin._ops.sparse.entry_products import _entries_times, sparse_product
from torchtwin._ops.sparse.whole_gradients import _sparse_mm, _sparse_mul, linear_map, needs_whole_gradient

_F = TypeVar("_F", bound=Callable[..., Any])
_RULES: dict[str, Callable[..., Any]] = {}
# In-place ops that write into the values that are there, so that `.data` and `detach()` pass the change on.
_KEEP_ENTRIES = {"neg_", "div_"}


def _dispatch(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NotImplemented leaves the call to the op itself, which refuses unless it is composed of ops that are here."""
    name = key.removeprefix("Tensor.")
    if name in _RULES:
        return _RULES[name](*args, **kwargs)
    if name.endswith("_") and name[:-1] in _RULES:
        return _overwrite(name, args[0], _RULES[name[:-1]](*args, **kwargs))
    return NotImplemented


def _overwrite(name: str, target: Tensor, result: Tensor) -> Tensor:
    if target.is_sparse != result.is_sparse or not torch.can_cast(result.dtype, target.dtype):
        kinds = (f"{'sparse' if t.is_sparse else 'dense'} {t.dtype}" for t in (result, target))
        raise RuntimeError("{}: a {} result cannot be written into a {} tensor".format(name, *kinds))
    if name in _KEEP_ENTRIES and target.is_sparse and not result.requires_grad:
        values = target._values()
        if values.is_contiguous() and target._indices().equal(result._indices()):
            torch._sparse_become(target, target)  # checks the write, and counts it
            values.copy_(result._values())
            return target
    return torch._sparse_become(target, result.to(target.dtype)) if target.is_sparse else target.copy_(result)


def _rule(*names: str) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        _RULES.update(dict.fromkeys(names, function))
        return function

    return register


def _is_sparse(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_sparse


def _entries(input: Tensor, merged: bool = False) -> tuple[Tensor, Tensor, bool]:
    """Indices, values with their history, and whether they are coalesced."""
    if merged or (input.requires_grad and torch.is_grad_enabled()):
        input = input.coalesce()
        return input.indices(), input.values(), True
    return input._indices(), input._values(), input.is_coalesced()


def _mapped(input: Tensor, change: Callable[[Tensor], Tensor], is_linear: bool = True) -> Tensor:
    indices, values, is_coalesced = _entries(input, merged=not is_linear)
    return torch._sparse_coo(change(values), indices.clone(), input.shape, is_coalesced)


def _on_values(name: str, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return _mapped(input, lambda values: getattr(values, name)(*args, **kwargs), is_linear=False)


def _self_adjoint(name: str, input: Tensor, **kwargs: Any) -> Tensor:
    change = operator.methodcaller(name, **kwargs)
    return linear_map(lambda: _mapped(input, change), (input, change))


def _unchanged(grad: Tensor) -> Tensor:
    return grad


# These map zero to zero. The first kind can also skip adding up repeated indices.
for _name in ("neg", "clone", "conj_physical", "conj"):
    _RULES[_name] = functools.partial(_self_adjoint, _name)
for _name in (
    "abs", "asin", "asinh", "atan", "atanh", "ceil", "erf", "expm1", "floor", "frac", "isinf", "isnan", "log1p",
    "nan_to_num", "relu", "round", "sgn", "sign", "sin", "sinh", "sqrt", "square", "tan", "tanh", "trunc",
    "erfinv", "isneginf", "isposinf", "signbit",
):  # fmt: skip
    _RULES[_name] = functools.partial(_on_values, _name)
    _KEEP_ENTRIES.add(f"{_name}_")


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
    return linear_map(lambda: _mapped(input, lambda values: values.to(dtype, copy=True)), (input, _unchanged))


for _name in ("bool", "short", "int", "long", "half", "bfloat16", "float", "double", "cfloat", "cdouble"):
    _RULES[_name] = functools.partial(_cast, dtype=getattr(torch, _name))
_RULES.update(byte=functools.partial(_cast, dtype=torch.uint8), char=functools.partial(_cast, dtype=torch.int8))


@_rule("zeros_like", "empty_like")
def _zeros_like(
    input: Tensor, *, dtype: Any = None, layout: Any = None, memory_format: Any = None, **options: Any
) -> Tensor:
    if layout is torch.strided:
        return torch.zeros(input.shape, dtype=dtype or input.dtype, **options)
    if layout not in (None, torch.sparse_coo):
        raise gap(f"zeros_like with the layout {layout}")
    if memory_format not in (None, torch.preserve_format):
        raise RuntimeError(f"zeros_like: a sparse tensor has no {memory_format}")
    indices, values = input._indices()[:, :0].clone(), input._values()[:0].clone()
    return torch.sparse_coo_tensor(indices, values, input.shape, dtype=dtype, **options)


@_rule("zero_")
def _zero(input: Tensor) -> Tensor:
    return torch._sparse_become(input, _zeros_like(input))


@_rule("copy_")
def _copy(input: Tensor, other: Tensor, non_blocking: bool = False) -> Tensor:
    if not (input.is_sparse and _is_sparse(other)):
        raise RuntimeError("copy_: both tensors must be sparse, or both dense")
    return torch._sparse_become(input, other.to(input.dtype, non_blocking, copy=True))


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
    if input.is_sparse:
        return _overwrite("add_", input, _add(input, other, alpha=alpha))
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
        return _mapped(input, change)
    conjugate = number.conj().clone() if isinstance(number, Tensor) else number.conjugate()
    return linear_map(lambda: _mapped(input, change), (input, operator.methodcaller(name, conjugate)))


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


@_rule("transpose")
def _transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    order = list(range(input.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    if order[input.sparse_dim() :] != list(range(input.sparse_dim(), input.ndim)):
        raise RuntimeError("transpose: only the indexed dimensions of a sparse tensor can be swapped")
    indices, shape = input._indices()[order[: input.sparse_dim()]], [input.shape[d] for d in order]
    return linear_map(
        lambda: torch._sparse_coo(input._values().clone(), indices, shape, False),
        (input, operator.methodcaller("transpose", dim0, dim1)),
    )


@_rule("t")
def _t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"t: expected at most 2 dimensions, got shape {tuple(input.shape)}")
    return _transpose(input, 0, -1) if input.ndim == 2 else input.clone()


@_rule("mm", "matmul", "mv")
def _mm(input: Tensor, mat2: Tensor) -> Tensor:
    if not (needs_whole_gradient(input) or needs_whole_gradient(mat2)):
        return masked_mm(input, mat2)
    if input.ndim == 1 or mat2.ndim == 1:
        return _sparse_mm(input[None], mat2)[0] if input.ndim == 1 else _sparse_mm(input, mat2[:, None])[:, 0]
    return _sparse_mm(input, mat2)


def masked_mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product, with a gradient only for the entries that a sparse factor stores."""
    if not input.is_sparse:
        return masked_mm(mat2.t(), input.t()).t() if mat2.is_sparse else torch.mm(input, mat2)
    if input.sparse_dim() != 2 or input.ndim != 2 or mat2.ndim not in (1, 2) or input.shape[1] != len(mat2):
        raise RuntimeError(f"mm: cannot multiply a sparse {tuple(input.shape)} by {tuple(mat2.shape)}")
    if input.dtype is not mat2.dtype:
        raise RuntimeError(f"mm: expected operands of one dtype, got {input.dtype} and {mat2.dtype}")
    if mat2.sparse_dim() == 2:
        return sparse_product(input, mat2)
    (rows, columns), values, _ = _entries(input)
    dense = mat2.to_dense()
    product = _entries_times(values, rows, columns, dense if dense.ndim == 2 else dense[:, None], len(input))
    product = product if dense.ndim == 2 else product[:, 0].clone()
    return product.to_sparse() if mat2.is_sparse else product


@_rule("nn.functional.linear")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if input.is_sparse or input.ndim < 3:
        product = _mm(input, weight.t()) if input.is_sparse or weight.is_sparse else input @ weight.t()
    else:
        product = _linear(input.flatten(0, -2), weight).unflatten(0, input.shape[:-1])
    product = product if product.is_sparse else product.contiguous()
    return product if bias is None else product + bias


@_rule("addmm")
def _addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1) -> Tensor:
    return add_product(input, _mm(mat1, mat2), beta, alpha)


def add_product(input: Tensor, product: Tensor, beta: Number, alpha: Number) -> Tensor:
    return product * alpha if beta == 0 else (input * beta).add(product * alpha)


@_rule("sparse_mask")
def _sparse_mask(input: Tensor, mask: Tensor) -> Any:
    if not needs_whole_gradient(input):
        return NotImplemented
    return linear_map(lambda: input.sparse_mask(mask), (input, operator.methodcaller("sparse_mask", mask.detach())))
