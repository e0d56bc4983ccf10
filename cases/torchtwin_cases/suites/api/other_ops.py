"""Public ops that the op database leaves out. Each gives a call, and its result and gradients are compared."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ... import Data, Rule, probe, torch
from .draw import Draw, F, Writer

_RESULT = Rule("solver", scale=1.0, ignore=("strides",))
_GRADIENT = Rule("solver", "gradient", scale=1.0, ignore=("strides",))

#: Gets what makes a leaf of a shape, and gives a tensor.
_Call = Callable[[Draw, Callable[..., Any]], Any]


def _segments(d: Draw, leaf: Callable[..., Any]) -> Any:
    parts = d.one_of({"lengths": torch.tensor([2, 0, 3])}, {"offsets": torch.tensor([0, 1, 5])})
    reduce, initial = d.one_of("sum", "mean", "max", "min", "prod"), d.one_of(0.25, 1.5)
    return torch.segment_reduce(leaf(5, *d.one_of((), (2,))), reduce, **parts, initial=initial)


def _fake_quantized(d: Draw, leaf: Callable[..., Any]) -> Any:
    x, scale, zero, limits = leaf(3, 4), d.one_of(0.1, 0.3), d.one_of(0, 2, -2), d.one_of((-4, 3), (0, 255), (5, 1))
    x = x * d.one_of(1, 1, 1e12)  # past int64, PyTorch wraps around
    by_tensors = torch.tensor(scale), torch.tensor(zero, dtype=torch.int32)
    by_channel = torch.tensor([scale, 0.2, 0.7]), torch.tensor([zero, 0, 1], dtype=torch.int32), d.one_of(0, 0, 1)
    whole = torch.fake_quantize_per_tensor_affine(x, *d.one_of((scale, zero), by_tensors), *limits)
    return d.one_of(whole, torch.fake_quantize_per_channel_affine(x, *by_channel, *limits))


def _grid(d: Draw, leaf: Callable[..., Any]) -> Any:
    rank = d.one_of(2, 3)
    return F.affine_grid(leaf(2, rank, rank + d.one_of(1, 1, 1, 0)), (2, 1, *d.some((2, 3, 4), rank)), d.chance())


def _eigenvalues(d: Draw, leaf: Callable[..., Any]) -> Any:
    noise = leaf(9, 9).double() / 8
    matrix = noise + noise.t() + torch.diag(torch.arange(1.0, 10, dtype=torch.float64))
    return torch.lobpcg(matrix, d.one_of(1, 2), largest=d.chance(), tol=1e-10)[0].float()


def _diagonals(d: Draw, leaf: Callable[..., Any]) -> Any:
    offsets = torch.tensor(d.some((0, 1, -1), 2))
    shape = d.one_of((4, 4), (3, 5), (5, 2))  # PyTorch writes out of bounds if a diagonal is longer than a row
    return torch.sparse.spdiags(d.dense((2, shape[1])), offsets, shape).to_dense()


def _with_sparse(d: Draw, leaf: Callable[..., Any]) -> Any:
    sparse, dense = Data.of(d.rng.integers(0, 3, (3, 4)), "float32"), d.dense((4, 2))
    matrix, added = d.b.let("matrix", sparse), d.b.let("added", d.dense((3, 2)))
    sampled = torch.sparse.sampled_addmm(matrix.to_sparse_csr(), added, d.dense((2, 4)), beta=0.5, alpha=2)
    products = (torch.smm(matrix.to_sparse(), dense), torch.hspmm(matrix.to_sparse(), dense))
    return d.one_of(sampled, *products, torch.sspaddmm(added.to_sparse(), matrix.to_sparse(), dense, beta=2)).to_dense()


def _filled_diagonal(d: Draw, leaf: Callable[..., Any]) -> Any:
    return leaf(*d.one_of((3, 3), (7, 3), (2, 4), (2, 2, 2), (2, 2, 3), (3,))).clone().fill_diagonal_(5, d.chance())


def _transposed_to_size(d: Draw, leaf: Callable[..., Any]) -> Any:
    layer = d.b.let("layer", torch.nn.ConvTranspose2d(1, 2, 3, 2, d.one_of(0, 1), bias=False))
    d.b.assign(layer.weight.data, d.dense((1, 2, 3, 3)))
    return layer(leaf(1, 1, 3, 3), output_size=d.one_of((6, 6), (7, 8), (1, 2, 5, 6), (20, 20), (7,)))


_CALLS: dict[str, _Call] = {
    "segment_reduce": _segments,
    "fake_quantize_per_tensor_affine": _fake_quantized,
    "nn.functional.affine_grid": _grid,
    "lobpcg": _eigenvalues,
    "sparse.spdiags": _diagonals,
    "sspaddmm": _with_sparse,
    "Tensor.fill_diagonal_": _filled_diagonal,
    "nn.ConvTranspose2d.forward": _transposed_to_size,
    "vander": lambda d, leaf: torch.vander(d.dense(d.one_of((3,), (3,), (2, 2))), d.one_of(None, 0, 4), d.chance()),
    "chain_matmul": lambda d, leaf: torch.chain_matmul(*[leaf(3, 3) for _ in range(d.one_of(1, 2, 4))]),
    "einsum": lambda d, leaf: torch.einsum(
        leaf(2, 3), [0, 1], leaf(3, 2), d.one_of([1, 2], [..., 0]), *d.one_of((), ([0],))
    ),
    "native_channel_shuffle": lambda d, leaf: torch.native_channel_shuffle(d.dense((1, 6, 2)), d.one_of(1, 2, 3, 4)),
    "nn.functional.fold": lambda d, leaf: F.fold(leaf(2, 4, 6), (3, 4), 2, stride=d.one_of(1, 1, 2)),
    "nn.functional.upsample": lambda d, leaf: F.upsample(
        leaf(1, 2, 3), scale_factor=2, mode=d.one_of("nearest", "linear")
    ),
}


def _compared(call: _Call, d: Draw) -> None:
    leaves: list[Any] = []

    def leaf(*shape: int) -> Any:
        leaves.append(d.b.let(f"x{len(leaves)}", Data.of(d.rng.uniform(-1, 1, shape), "float32", requires_grad=True)))
        return leaves[-1]

    value = call(d, leaf)
    with d.b.attempt("the call"):
        d.b.observe("result", result := d.b.let("result", value), _RESULT)
        d.b.do(result.backward(probe("upstream", result, 0)) if leaves else None)
        d.b.observe("gradients", [each.grad for each in leaves], _GRADIENT)


WRITERS: dict[str, Writer] = {f"{name}/drawn": partial(_compared, call) for name, call in _CALLS.items()}
