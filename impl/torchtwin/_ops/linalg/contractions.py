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


#: A method of tensors, and its arguments.
_Step = tuple[str, tuple[Any, ...]]


class _Operand:
    """Stands for a tensor while a contraction is planned: the steps to take on it, and the shape that they give."""

    def __init__(self, shape: list[int]) -> None:
        self.shape = shape
        self.steps: list[_Step] = []

    def permute(self, order: list[int]) -> None:
        if order != sorted(order):
            self.shape = [self.shape[dim] for dim in order]
            self.steps.append(("permute", (order,)))

    def sum(self, axes: list[int]) -> None:
        if axes:
            self.shape = [1 if axis in axes else size for axis, size in enumerate(self.shape)]
            self.steps.append(("sum", (axes, True)))

    def reshape(self, shape: list[int], method: str = "reshape") -> None:
        self.shape = shape
        self.steps.append((method, (shape,)))


def _ranks(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _aligned(shape: Sequence[int], axes: list[int], count: int) -> _Operand:
    """A view with one dimension for each axis, in order. An axis that is named twice is a diagonal."""
    operand = _Operand(list(shape))
    for axis in {axis for axis in axes if axes.count(axis) > 1}:
        while axes.count(axis) > 1:
            first = axes.index(axis)
            second, sizes = axes.index(axis, first + 1), operand.shape
            if sizes[first] != sizes[second]:
                both = f"{sizes[first]} and {sizes[second]}"
                raise RuntimeError(f"einsum: a letter that is repeated in one operand has sizes {both}")
            others = [place for place in range(len(axes)) if place not in (first, second)]
            axes, operand.shape = [*(axes[p] for p in others), axis], [*(sizes[p] for p in others), sizes[first]]
            operand.steps.append(("diagonal", (0, first, second)))
    operand.permute(_ranks(axes))
    for axis in range(count):
        if axis not in axes:
            operand.shape.insert(axis, 1)
            operand.steps.append(("unsqueeze", (axis,)))
    return operand


def _contract(left: _Operand, right: _Operand, summed: list[int]) -> tuple[str, _Operand]:
    """Plans the product of two aligned operands, summed over these axes, which stay with a size of 1.

    Gives how the operands then meet, which is "mul", "bmm" or "bmm reversed", and what comes of that.
    """
    left.sum([axis for axis in summed if right.shape[axis] == 1])
    right.sum([axis for axis in summed if left.shape[axis] == 1 != right.shape[axis]])
    first, second = left.shape, right.shape
    summed = [axis for axis in summed if first[axis] != 1]
    if not summed:
        return "mul", _Operand([b if a == 1 else a for a, b in zip(first, second)])
    others = [axis for axis in range(len(first)) if axis not in summed]
    batch = [axis for axis in others if first[axis] != 1 != second[axis]]
    rows = [axis for axis in others if first[axis] != 1 == second[axis]]
    columns = [axis for axis in others if first[axis] == 1]
    is_reversed = rows and columns and columns[-1] < rows[0]
    if is_reversed:
        left, right, first, second, rows, columns = right, left, second, first, columns, rows
    sizes = [[shape[axis] for axis in axes] for shape, axes in ((first, batch), (first, rows), (second, columns))]
    count, height, width = map(math.prod, sizes)
    depth = math.prod(first[axis] for axis in summed)
    left.permute(batch + rows + summed + columns)
    left.reshape([count, height, depth])
    right.permute(batch + summed + columns + rows)
    right.reshape([count, depth, width])
    product = _Operand([count, height, width])
    product.reshape(sizes[0] + sizes[1] + sizes[2] + [1] * len(summed), "view")
    product.permute(_ranks(batch + rows + columns + summed))
    return "bmm reversed" if is_reversed else "bmm", product


@lru_cache(maxsize=512)
def _planned(
    equation: str, shapes: tuple[tuple[int, ...], ...]
) -> tuple[list[tuple[list[_Step], list[_Step], str]], list[_Step]]:
    """For each operand but the first, the steps on the result so far and on it, and how they meet. Then the last steps.

    Planning takes several times as long as a small product.
    """
    places, kept, count = _parse(equation, tuple(map(len, shapes)))
    result, *rest = aligned = [_aligned(shape, axes, count) for shape, axes in zip(shapes, places)]
    if any(len({*sizes, 1}) > 2 for sizes in zip(*(operand.shape for operand in aligned))):
        listed = ", ".join(str(tuple(shape)) for shape in shapes)
        raise RuntimeError(f"einsum: shapes {listed} give a letter of {equation!r} two sizes")
    if not rest:
        last = ("sum", (tuple(range(kept, count)),)) if kept < count else ("permute", (tuple(range(count)),))
        return [], [*result.steps, last]
    products = []
    while rest:
        operand = rest.pop(0)
        done = [axis for axis in range(kept, count) if all(later.shape[axis] == 1 for later in rest)]
        meeting, product = _contract(result, operand, [a for a in done if not result.shape[a] == 1 == operand.shape[a]])
        products.append((result.steps, operand.steps, meeting))
        result = product
    result.reshape(result.shape[:kept], "view")
    return products, result.steps


def _stepped(tensor: Tensor, steps: list[_Step]) -> Tensor:
    for method, arguments in steps:
        tensor = getattr(tensor, method)(*arguments)
    return tensor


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
    products, last_steps = _planned(equation, tuple([operand.shape for operand in operands]))
    result = operands[0]
    for operand, (own_steps, operand_steps, meeting) in zip(operands[1:], products):
        left, right = _stepped(result, own_steps), _stepped(operand, operand_steps)
        result = left * right if meeting == "mul" else left.bmm(right) if meeting == "bmm" else right.bmm(left)
    return _stepped(result, last_steps)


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
