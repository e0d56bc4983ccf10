"""`sparse/NAME/LAYOUT`: ops on sparse operands. A sparse result is compared by its indices too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .. import Case, Context, Data, Rule, host, probe, torch
from ..builder import lift
from .api import tours
from .api.draw import Draw
from .ops.calls import call
from .ops.suite import entries, samples_of
from .sparse_tours import TOURS

_linear = torch.nn.functional.linear
_RULE = Rule("sum", ignore=("strides",))
_GRADIENT = replace(_RULE, symptom="gradient")


def _sparse(d: Draw, name: str, data: Data, sparse_dims: int | None = None) -> Any:
    """About half of the elements, in any order, and perhaps some twice. Trailing dimensions may stay dense."""
    sparse_dims = sparse_dims or d.one_of(len(data.shape), len(data.shape), max(len(data.shape) - 1, 1))
    places = np.argwhere(d.rng.random(data.shape[:sparse_dims]) < d.one_of(0, 0.3, 0.6, 0.6, 0.6))
    if not (is_coalesced := d.chance()):
        places = d.rng.permutation(np.concatenate([places, places[::3]]))
    elements = data.array()[tuple(places.T)]
    # Halves stay within an op's domain when two are added.
    held = Data.of(elements if is_coalesced or "int" in data.dtype else elements / 2, data.dtype)
    tensor = torch.sparse_coo_tensor(Data.of(places.T, "int64"), held, data.shape, check_invariants=True)
    return d.b.let(name, tensor.coalesce() if is_coalesced else tensor)


def _compressed(d: Draw, name: str, data: Data, layout: str, batch_rank: int = 0, index_dtype: str = "int64") -> Any:
    """Some of the elements, as many in each matrix. Dimensions after the matrix stay dense."""
    array = data.array() if layout == "csr" else data.array().swapaxes(batch_rank, batch_rank + 1)
    batch, (lines, width) = array.shape[:batch_rank], array.shape[batch_rank : batch_rank + 2]
    count = round(lines * width * d.one_of(0, 0.3, 0.6, 0.6, 1))
    ranks = d.rng.random((*batch, lines * width)).argsort(-1)
    stored = (ranks < count).reshape(*batch, lines, width)
    starts = np.concatenate([np.zeros((*batch, 1), int), stored.sum(-1).cumsum(-1)], -1)
    indices = Data.of(starts, index_dtype), Data.of(stored.nonzero()[-1].reshape(*batch, count), index_dtype)
    values = Data.of(array[stored].reshape(*batch, count, *array.shape[batch_rank + 2 :]), data.dtype)
    make = torch.sparse_csr_tensor if layout == "csr" else torch.sparse_csc_tensor
    return d.b.let(name, make(*indices, values, data.shape, check_invariants=True))


def _observe(d: Draw, name: str, value: Any, rule: Rule | None = None) -> None:
    b = d.b
    b.observe(name, value, rule)
    with b.loop("_", host.range(host.getattr(value, "is_sparse", False))):
        d.fact(f"{name}'s indices", value.detach().coalesce().indices().contiguous(), "structure")
        d.fact(f"{name}'s dimensions", [value.sparse_dim(), value.dense_dim()], "structure")
    for layout, parts in ("csr", ("crow_indices", "col_indices")), ("csc", ("ccol_indices", "row_indices")):
        with b.loop("_", host.range(host.getattr(value, "layout", None) == getattr(torch, f"sparse_{layout}"))):
            for part in parts:
                d.fact(f"{name}'s {part}", getattr(value, part)().contiguous(), "structure")


_USES: dict[str, Callable[[Draw, Any, Any, Any], Any]] = {  # of two sparse matrices and a dense one, all 4 by 4
    "Tensor.coalesce": lambda d, s, t, x: s.coalesce(),
    "Tensor.values": lambda d, s, t, x: s.coalesce().values(),
    "Tensor.to_dense": lambda d, s, t, x: s.to_dense(),
    "Tensor.to_sparse": lambda d, s, t, x: x.to_sparse(d.one_of(1, 2)),
    "Tensor.sparse_mask": lambda d, s, t, x: x.sparse_mask(s.detach()),
    "Tensor.add": lambda d, s, t, x: d.one_of(s, x).add(t, alpha=d.one_of(1, -2)),
    "Tensor.sub": lambda d, s, t, x: d.one_of(s, x).sub(t, alpha=d.one_of(1, 3)),
    "Tensor.add_": lambda d, s, t, x: d.one_of(s, x).clone().add_(t, alpha=d.one_of(1, -2)),
    "Tensor.mul": lambda d, s, t, x: d.one_of(s.coalesce() * t.coalesce(), s * x, s * 3, s * x[0, 0]),
    "Tensor.div": lambda d, s, t, x: s / 4,
    "Tensor.pow": lambda d, s, t, x: s**2,
    "Tensor.transpose": lambda d, s, t, x: d.one_of(s.t(), s.transpose(-1, 0)),
    "Tensor.index_select": lambda d, s, t, x: s.index_select(d.one_of(0, 1), torch.tensor([3, 0, 3])),
    "Tensor.__getitem__": lambda d, s, t, x: s[d.one_of(0, 2, -1)],
    "Tensor.select": lambda d, s, t, x: s.select(d.one_of(0, 1), d.one_of(0, 2, -1)),
    "cat": lambda d, s, t, x: d.one_of(torch.cat, torch.stack)([s, t], d.one_of(0, 1)),
    "mm": lambda d, s, t, x: d.one_of(s @ x, torch.mm(s, x), s @ x[0], torch.addmm(x, s, x, beta=2)),
    "sparse.mm": lambda d, s, t, x: torch.sparse.mm(s, d.one_of(x, t)),
    "sparse.sum": lambda d, s, t, x: torch.sparse.sum(s, *d.one_of((), (0,), ([-1],), ([0, 1],))),
    "sparse.softmax": lambda d, s, t, x: d.one_of(torch.sparse.softmax, torch.sparse.log_softmax)(s, d.one_of(0, 1)),
}

_COMPRESSED_USES: dict[str, Callable[[Draw, Any, Any, Any], Any]] = {  # of the same, in a compressed layout
    "Tensor.values": lambda d, s, t, x: s.values(),
    "Tensor.to_dense": lambda d, s, t, x: s.to_dense(),
    "Tensor.to_sparse": lambda d, s, t, x: d.one_of(s.to_sparse(), x.relu().to_sparse(layout=s.layout)),
    "Tensor.to_sparse_csr": lambda d, s, t, x: d.one_of(s, s.to_sparse(), x.relu()).to_sparse_csr(),
    "Tensor.to_sparse_csc": lambda d, s, t, x: d.one_of(s, s.to_sparse(), x.relu()).to_sparse_csc(),
    "Tensor.sparse_mask": lambda d, s, t, x: x.detach().sparse_mask(s.detach()),
    "Tensor.add": lambda d, s, t, x: d.one_of(s, x).add(d.one_of(s, t), alpha=d.one_of(1, -2)),
    "Tensor.add_": lambda d, s, t, x: d.one_of(s, x).clone().add_(t, alpha=d.one_of(1, -2)),
    "Tensor.mul": lambda d, s, t, x: d.one_of(s * t, s.detach() * x.detach(), s * 3, s.clone().mul_(2)),
    "Tensor.transpose": lambda d, s, t, x: d.one_of(s.t(), s.transpose(-1, 0), s.mT),
    "Tensor.select": lambda d, s, t, x: d.one_of(s.detach().select(d.one_of(0, 1), d.one_of(0, -1)), s[1, -2]),
    "Tensor.__repr__": lambda d, s, t, x: host.repr(s),
    "sparse_compressed_tensor": lambda d, s, t, x: torch.sparse_compressed_tensor(
        torch.tensor([0, 1, 1, 4]), torch.tensor([2, 0, 1, 4]), x[0].contiguous(), layout=s.layout
    ),
    "mm": lambda d, s, t, x: d.one_of(s @ x, x @ s, s @ x[0], torch.addmm(x, s, x, beta=2), _linear(x, s)),
    "sparse.mm": lambda d, s, t, x: torch.sparse.mm(s, x, *d.one_of((), ("sum",), ("mean",), ("amax",), ("amin",))),
    "sparse.sampled_addmm": lambda d, s, t, x: torch.sparse.sampled_addmm(s, x, x.t(), beta=d.one_of(1, 2), alpha=3),
}


def ids(context: Context) -> list[str]:
    found = [f"sparse/{name}/matrices" for name in _USES]
    for layout in ("coo", "csr", "csc"):
        listed = context.oracle("torchtwin_oracle.signatures:sparse_entries", layout)
        found += [f"sparse/{name}/{layout}" for name in listed if name in entries(context.oracle)]
    return found + [f"sparse/{name}/compressed" for name in _COMPRESSED_USES] + tours.ids("sparse", TOURS, context)


def cases(id: str, context: Context) -> Iterator[Case]:
    if id.partition("/")[2] in TOURS:
        yield from tours.cases(id, TOURS, context)
        return
    _, name, variant = id.split("/")
    is_of_matrices = variant in ("matrices", "compressed")
    for number in range(context.by_depth(3, 8, 80) * (5 if is_of_matrices else 1)):
        d = Draw(context.rng(id, number))
        rule = _of_matrices(d, name, variant) if is_of_matrices else _from_database(d, name, variant, context)
        yield Case(d.b.program(), ("sparse",), rule, "tentative")


def _from_database(d: Draw, name: str, layout: str, context: Context) -> Rule:
    entry = entries(context.oracle)[name]
    dtype = d.one_of(entry.main_dtype, entry.main_dtype, "int64" if "int64" in entry.dtypes else entry.main_dtype)
    samples = [s for s in samples_of(entry, dtype, context) if s.tensors and s.args[0] is s.tensors[0]]
    if entry.is_pointwise:  # PyTorch gives wrong values where a sparse operand would have to broadcast
        samples = [sample for sample in samples if sample.outputs[0][2] == sample.tensors[0].shape]
    if layout != "coo":
        samples = [sample for sample in samples if len(sample.tensors[0].shape) > 1] or samples
    if layout != "coo" and name.startswith("masked."):  # PyTorch takes only one matrix, whose rank it keeps
        samples = [s for s in samples if len(s.tensors[0].shape) == 2 and s.kwargs.get("keepdim")] or samples
    sample = d.one_of(*[s for s in samples if 1 < s.tensors[0].numel <= 1000] or samples)
    sample = sample.mapped(lambda data: replace(data, requires_grad=False))
    first = sample.tensors[0] if sample.tensors[0].shape else d.dense((3,), dtype)
    if layout == "coo":
        # With dense dimensions, PyTorch's masked extremes and products disagree with its own dense ones.
        x = _sparse(d, "x", first, len(first.shape) if name in ("masked.amax", "masked.amin", "masked.prod") else None)
    else:
        first = first if len(first.shape) > 1 else Data.of(np.resize(first.array(), (3, 4)), first.dtype)
        batch_rank = int(d.rng.integers(len(first.shape) - 1))
        x = _compressed(d, "x", first, layout, batch_rank, d.one_of("int64", "int32"))
    _observe(d, "result", d.b.let("result", call(entry, sample.with_argument(0, lift(x)))))
    return Rule(entry.kind if entry.kind != "exact" else "elementwise", ignore=("strides",))


def _of_matrices(d: Draw, name: str, variant: str) -> Rule:
    dtype, trains = d.one_of(("float32", True), ("float32", False), ("float64", False), ("int64", False))
    if variant == "matrices":
        use, sparse_dims = _USES[name], d.one_of(2, 2, 2, 1)
        s, t = (_sparse(d, label, d.dense((4, 4), dtype), sparse_dims) for label in "st")
    else:
        # PyTorch cannot keep the gradient of a CSC leaf.
        use, layout = _COMPRESSED_USES[name], "csr" if trains else d.one_of("csr", "csr", "csc")
        s, t = (_compressed(d, label, d.dense((4, 4), dtype), layout) for label in "st")
    x = d.b.let("x", d.data((4, 4), dtype))
    if trains:
        d.b.do([s.requires_grad_(), x.requires_grad_()])
    result = d.b.let("result", use(d, s, t, x))
    _observe(d, "result", result)
    if trains and name != "Tensor.__repr__":
        dense = d.b.let("dense", result.to_dense())
        d.b.do(dense.backward(probe("upstream", dense, 0)))
        d.b.observe("gradients", [s.grad, x.grad], _GRADIENT)
    return _RULE
