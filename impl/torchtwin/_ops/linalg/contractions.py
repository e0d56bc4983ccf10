"""Sums of products over named or numbered dimensions. All run on the batched matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.framework.dimensions import wrap_dim
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import Tensors

_LETTERS = ascii_uppercase + ascii_lowercase


def _labels(term: str, hidden: int) -> list[int]:
    """Letters become their places in the alphabet, and the dimensions of an ellipsis count back from −1."""
    before, dots, after = term.partition("...")
    if not all(letter in _LETTERS for letter in before + after):
        raise RuntimeError(f"einsum: {term!r} may hold only letters and one ellipsis")
    return [*map(_LETTERS.index, before), *range(-hidden if dots else 0, 0), *map(_LETTERS.index, after)]


@lru_cache(maxsize=512)
def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[list[list[int]], int, int]:
    """The axis of each operand's each dimension, how many axes the result has, and how many there are in all."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks):
        raise RuntimeError(f"einsum: {equation!r} names {len(terms)} operands, got {len(ranks)}")
    operands = [_labels(term, max(rank - len(term) + 3, 0)) for term, rank in zip(terms, ranks)]
    for term, labels, rank in zip(terms, operands, ranks):
        if len(labels) != rank:
            raise RuntimeError(f"einsum: {term!r} does not fit an operand of {rank} dimensions")
    used = [label for labels in operands for label in labels]
    known = sorted(set(used))
    hidden = sum(label < 0 for label in known)
    kept = _labels(output, hidden) if arrow else [label for label in known if label < 0 or used.count(label) == 1]
    if len(set(kept)) != len(kept) or not set(kept) <= set(known):
        raise RuntimeError(f"einsum: each letter of the result {output!r} must be there once, and in an operand")
    axes = kept + [label for label in known if label not in kept]
    return [[axes.index(label) for label in labels] for labels in operands], len(kept), len(axes)


def _aligned(operand: Tensor, axes: list[int], count: int) -> Tensor:
    """A view with one dimension for each axis, in order. An axis that is named twice is a diagonal."""
    for axis in {axis for axis in axes if axes.count(axis) > 1}:
        while axes.count(axis) > 1:
            first = axes.index(axis)
            second = axes.index(axis, first + 1)
            if operand.size(first) != operand.size(second):
                sizes = f"{operand.size(first)} and {operand.size(second)}"
                raise RuntimeError(f"einsum: a letter that is repeated in one operand has sizes {sizes}")
            operand = operand.diagonal(0, first, second)
            axes = [other for place, other in enumerate(axes) if place not in (first, second)] + [axis]
    operand = operand.permute(sorted(range(len(axes)), key=axes.__getitem__))
    return operand if len(axes) == count else operand[tuple(slice(None) if a in axes else None for a in range(count))]


def _contract(left: Tensor, right: Tensor, summed: list[int]) -> Tensor:
    """The product of two aligned operands, summed over these axes, which stay with a size of 1."""
    lone = [axis for axis in summed if right.size(axis) == 1]
    left = left.sum(lone, True) if lone else left
    lone = [axis for axis in summed if left.size(axis) == 1 != right.size(axis)]
    right = right.sum(lone, True) if lone else right
    first, second = left.shape, right.shape
    summed = [axis for axis in summed if first[axis] != 1]
    if not summed:
        return left * right
    others = [axis for axis in range(len(first)) if axis not in summed]
    batch = [axis for axis in others if first[axis] != 1 != second[axis]]
    rows = [axis for axis in others if first[axis] != 1 == second[axis]]
    columns = [axis for axis in others if first[axis] == 1]
    if rows and columns and columns[-1] < rows[0]:
        left, right, first, second, rows, columns = right, left, second, first, columns, rows
    sizes = [[shape[axis] for axis in axes] for shape, axes in ((first, batch), (first, rows), (second, columns))]
    count, height, width = map(math.prod, sizes)
    depth = math.prod(first[axis] for axis in summed)
    product = torch.bmm(
        left.permute(batch + rows + summed + columns).reshape(count, height, depth),
        right.permute(batch + summed + columns + rows).reshape(count, depth, width),
    )
    order = batch + rows + columns + summed
    product = product.view(sizes[0] + sizes[1] + sizes[2] + [1] * len(summed))
    return product.permute(sorted(range(len(order)), key=order.__getitem__))


def _spelled(sublist: Sequence[Any]) -> str:
    if not all(item is ... or (isinstance(item, int) and 0 <= item < len(_LETTERS)) for item in sublist):
        raise ValueError(f"einsum: a sublist may hold only an ellipsis and numbers from 0 to 51, got {sublist}")
    return "".join("..." if item is ... else _LETTERS[item] for item in sublist)


@op()
def einsum(*args: Any) -> Tensor:
    """Sums of products in Einstein's notation, as an equation or as sublists. Operands are taken from left to right."""
    if len(args) < 2:
        raise ValueError("einsum: needs an equation and an operand, or an operand and its sublist")
    equation, operands = args[0], args[1:]
    if isinstance(equation, Tensor):
        equation = ",".join(map(_spelled, args[1::2])) + (f"->{_spelled(args[-1])}" if len(args) % 2 else "")
        operands = args[:-1:2]
    elif len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = tuple(operands[0])
    if not isinstance(equation, str) or not all(isinstance(operand, Tensor) for operand in operands):
        raise TypeError("einsum: needs an equation and tensors")
    places, kept, count = _parse(equation, tuple(operand.dim() for operand in operands))
    result, *rest = aligned = [_aligned(operand, axes, count) for operand, axes in zip(operands, places)]
    if any(len({*sizes, 1}) > 2 for sizes in zip(*(operand.shape for operand in aligned))):
        shapes = ", ".join(str(tuple(operand.shape)) for operand in operands)
        raise RuntimeError(f"einsum: shapes {shapes} give a letter of {equation!r} two sizes")
    if not rest:
        return result.sum(tuple(range(kept, count))) if kept < count else result
    while rest:
        operand = rest.pop(0)
        done = [axis for axis in range(kept, count) if all(later.size(axis) == 1 for later in rest)]
        result = _contract(result, operand, [axis for axis in done if not result.size(axis) == 1 == operand.size(axis)])
    return result.view(result.shape[:kept])


def _paired_dims(dims: Any, a: Tensor, b: Tensor) -> tuple[list[int], list[int]]:
    if isinstance(dims, Tensor):
        dims = dims.tolist() if dims.numel() > 1 else int(dims)
    if isinstance(dims, int) and 0 <= dims <= min(a.dim(), b.dim()):
        dims = range(-dims, 0), range(dims)
    if not isinstance(dims, (tuple, list)) or len(dims) != 2:
        error = ValueError if isinstance(dims, (tuple, list)) else RuntimeError
        raise error(f"tensordot: dims must be two lists, or a count that both tensors have, got {dims!r}")
    first, second = ([wrap_dim("tensordot", dim, tensor.dim()) for dim in own] for own, tensor in zip(dims, (a, b)))
    if not len(first) == len(second) == len(set(first)) == len(set(second)):
        raise RuntimeError(f"tensordot: needs as many different dimensions of each tensor, got {dims}")
    return first, second


@op(out=True)
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sums products over pairs of dimensions: two lists of them, or the last `dims` of `a` and the first of `b`."""
    first, second = _paired_dims(dims, a, b)
    for i, j in zip(first, second):
        if b.size(j) == 1:
            a = a.sum(i, True, dtype=a.dtype)
        elif a.size(i) == 1:
            b = b.sum(j, True, dtype=b.dtype)
        elif a.size(i) != b.size(j):
            raise RuntimeError(f"tensordot: dimension {i} has size {a.size(i)}, but its partner {j} has {b.size(j)}")
    rows, columns = [i for i in range(a.dim()) if i not in first], [j for j in range(b.dim()) if j not in second]
    heights, widths, depth = [*map(a.size, rows)], [*map(b.size, columns)], math.prod(map(a.size, first))
    left = a.permute(rows + first).reshape(math.prod(heights), depth)
    right = b.permute(second + columns).reshape(depth, math.prod(widths))
    if len(left) == right.size(1) == 1:  # a dot product, which autocast leaves in its own precision
        product = (left & right.t()).any() if a.dtype is b.dtype is torch.bool else left[0].dot(right[:, 0])
        return product.view(heights + widths)
    return (left @ right).view(heights + widths)


def _costs_the_same_either_way(a: int, b: int, c: int, d: int) -> bool:
    return a * c * (b + d) == b * d * (a + c)


def _chained(matrices: Sequence[Tensor]) -> Tensor:
    """The product, bracketed so that it takes the fewest multiplications."""
    sizes = [matrices[0].size(0), *(matrix.size(1) for matrix in matrices)]
    if len(matrices) == 3 and _costs_the_same_either_way(*sizes):
        return matrices[0].mm(matrices[1]).mm(matrices[2])  # PyTorch breaks this tie to the left, others to the right
    best = {(i, i + 1): (0, i) for i in range(len(matrices))}
    for length in range(2, len(sizes)):
        for i, j in zip(range(len(sizes)), range(length, len(sizes))):
            best[i, j] = min(
                (best[i, k][0] + best[k, j][0] + sizes[i] * sizes[k] * sizes[j], k) for k in range(i + 1, j)
            )
    return _bracketed(matrices, best, 0, len(matrices))


def _bracketed(
    matrices: Sequence[Tensor], best: dict[tuple[int, int], tuple[int, int]], start: int, end: int
) -> Tensor:
    if end - start == 1:
        return matrices[start]
    cut = best[start, end][1]
    return torch.mm(_bracketed(matrices, best, start, cut), _bracketed(matrices, best, cut, end))


@op("linalg.", out=True)
def multi_dot(tensors: Tensors) -> Tensor:
    """The product of two or more matrices, in the cheapest order. The first and the last may be vectors."""
    ranks = [tensor.dim() for tensor in tensors]
    if len(ranks) < 2 or not {ranks[0], ranks[-1]} <= {1, 2} or not set(ranks[1:-1]) <= {2}:
        raise RuntimeError(f"linalg.multi_dot: needs two or more matrices, or vectors at the ends, got ranks {ranks}")
    first, *middle, last = tensors
    product = _chained([first[None] if ranks[0] == 1 else first, *middle, last[:, None] if ranks[-1] == 1 else last])
    return product.view((*first.shape[:-1], *last.shape[1:]))


@op(out=True)
def chain_matmul(*matrices: Tensor) -> Tensor:
    """The older form of `linalg.multi_dot`, for matrices alone."""
    if not matrices or any(matrix.dim() != 2 for matrix in matrices):
        raise RuntimeError(f"chain_matmul: needs matrices, got ranks {[matrix.dim() for matrix in matrices]}")
    return _chained(matrices) if len(matrices) > 1 else matrices[0].clone()
