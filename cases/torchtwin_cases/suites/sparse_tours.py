"""Sparse tensors beyond the op database: building, resizing, indexing and mixing them, and what is refused."""

from __future__ import annotations

from typing import Any

from .. import Data, host, torch
from .api.tours import Tour, Tours

sparse = torch.sparse


def _holed(t: Tour, name: str, *shape: int) -> Any:
    """A dense tensor of which about half is zero, at the same places in each matrix."""
    return t.b.let(name, Data.of(t.rng.integers(1, 9, shape) * (t.rng.random(shape[-2:]) < 0.6), "float32"))


def coordinates(t: Tour) -> None:
    b, x, y = t.b, _holed(t, "x", 3, 4), _holed(t, "y", 2, 4, 3)
    s, stack, make = b.let("s", x.to_sparse()), b.let("stack", y.to_sparse()), torch.sparse_coo_tensor
    where, values = s.indices(), s.values()
    t.each(
        make(size=(2, 3)),
        make(where, values).to_dense().sum(),
        make([[0, 2]], [1, 2], dtype=torch.float64),
        make(where, values, (3, 4), is_coalesced=True),
    )
    t.each(
        sparse.FloatTensor(2, 3),
        sparse.FloatTensor(where, values, x.shape),
        [host.isinstance(s, sparse.FloatTensor), host.isinstance(x, sparse.FloatTensor)],
    )
    t.each(
        s.clone().sparse_resize_((5, 4), 2, 0),
        s.clone().sparse_resize_and_clear_((2, 2, 2), 1, 2),
        make(size=(1,)).resize_as_sparse_(stack),
    )
    t.each(
        s.narrow_copy(t.one_of(0, 1), 1, 2),
        x.to_sparse(1).unsqueeze(2),
        stack[1, 2],
        stack[None],
        s.any(),
        s.norm(),
        torch.zeros_like(s, layout=torch.strided),
    )
    t.each(
        s.clone().sub_(s, alpha=3),
        s + s * 0,
        s + make(size=(3, 4)),
        x * s,
        s.div(2, rounding_mode="floor"),
        s.clone().copy_(s * 2),
        x.clone().sub_(s),
    )
    t.each(
        torch.bmm(stack, y.mT),
        torch.mv(s, x[0]),
        torch.spmm(s, x.t()),
        sparse.addmm(x[:, :3], s, x.t(), beta=2),
        s.sparse_mask((x > 3).float().to_sparse()),
    )
    t.each(host.copy.deepcopy(s), s.to_sparse(2))
    t.refuses(
        make(where[0], values),
        make(where, values[1:]),
        make(where, values, (3,)),
        make(where, values, (1, 1), check_invariants=True),
    )
    t.refuses(
        x.indices(),
        make(where, values).values(),
        s.to_dense(torch.float64),
        x.sparse_mask(stack),
        x.to_sparse(3),
        s.to_sparse(1),
    )
    t.refuses(
        s.clone().sparse_resize_((2, 4), 2, 0),
        s.clone().sparse_resize_((3, 4), 1, 1),
        s.clone().sparse_resize_((3, 4), 2, 1),
    )
    t.refuses(
        s + x,
        s + stack,
        s / s,
        s**0,
        torch.positive(s.bool()),
        s.long().add_(s),
        s.clone().copy_(x),
        sparse.sum(s, [0, 0]),
        s.norm(dim=0),
        stack.t(),
    )
    t.refuses(
        x.to_sparse(1).transpose(0, 1),
        x.to_sparse(1).permute(1, 0),
        torch.cat([s, x]),
        torch.stack([s, stack]),
        s.narrow_copy(0, 2, 2),
    )
    t.refuses(
        s.index_select(0, where),
        s[0, 0, 0],
        s @ x,
        s @ x.t().double(),
        torch.bmm(stack, y),
        sparse.softmax(x, 0),
        sparse.spdiags(x, torch.tensor([0]), (3, 3)),
    )
    with t.stop():
        with b.within(sparse.check_sparse_tensor_invariants()):
            t.attempt("outside", make([[5]], [1.0], (3,)))
            t.see(sparse.check_sparse_tensor_invariants.is_enabled())
        t.see(sparse.check_sparse_tensor_invariants.is_enabled())


def compressed(t: Tour) -> None:
    b, x, y = t.b, _holed(t, "x", 3, 4), _holed(t, "y", 2, 2, 3, 4)
    s, stack, make = b.let("s", x.to_sparse_csr()), b.let("stack", y.to_sparse_csr()), torch.sparse_csr_tensor
    starts, places, values = s.crow_indices(), s.col_indices(), s.values()
    t.each(
        stack.transpose(0, 1),
        stack.select(t.one_of(0, 1), 1),
        s + x,
        2 * s,
        s.clone().fill_(2),
        torch.empty_like(s).crow_indices(),
    )
    t.each(
        torch.addmv(x[:, 0], s, x[0]),
        torch.mv(s, x[0]),
        y @ s.t(),
        sparse.sampled_addmm(stack, y[..., :2], y[..., :2, :], beta=0.5),
    )
    t.each(
        torch._convert_indices_from_csr_to_coo(starts, places, transpose=t.chance()),
        torch._convert_indices_from_coo_to_csr(x.nonzero()[:, 0], 3),
    )
    checked = host.functools.partial(make, check_invariants=True)
    t.refuses(
        checked(starts.flip(0), places, values, (3, 4)),
        checked(starts, places + 4, values, (3, 4)),
        checked(starts, places.int(), values, (3, 4)),
    )
    t.refuses(
        checked(starts, places, values[1:], (3, 4)),
        checked(starts, places, values, (4, 4)),
        checked([0, 2], [1, 0], [1.0, 2.0], (1, 2)),
    )
    t.refuses(
        make(starts, places, values, layout=torch.sparse_csc),
        torch.sparse_compressed_tensor(starts, places, values, layout=torch.strided),
    )
    t.refuses(
        s.ccol_indices(),
        stack.to_dense().to_sparse_csr(3),
        torch.stack([x, x * 0]).to_sparse_csr(),
        x.to_sparse_csr(1),
        s.to_dense(torch.float64),
    )
    t.refuses(
        stack.transpose(0, 2),
        stack.t(),
        x.sparse_mask(stack),
        s.clone().copy_((x + 1).to_sparse_csr()),
        x.to_sparse(layout=torch.sparse_csr, blocksize=(1, 1)),
    )
    t.refuses(
        sparse.mm(s, x.t(), "any"),
        sparse.mm(s.to_sparse_csc(), x.t(), "sum"),
        *(sparse.sampled_addmm(*each) for each in ((x, x, x), (s, x, x), (s, x[:, :3].double(), x))),
    )


TOURS: Tours = {"sparse_coo_tensor/tour": coordinates, "sparse_csr_tensor/tour": compressed}
