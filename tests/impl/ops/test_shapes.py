"""Ranges, views, and the copies that join, turn and repeat."""

import numpy
import pytest
from numpy.testing import assert_allclose, assert_equal

import torchtwin as torch
from torchtwin import tensor
from torchtwin.autograd import gradcheck

# Each is called with either library.
SHARED = {
    "flip": lambda lib, x: lib.flip(x, (0, 2)),
    "roll": lambda lib, x: lib.roll(x, (1, -7), (0, 2)),
    "flat roll": lambda lib, x: lib.roll(x, 5),
    "rot90": lambda lib, x: lib.rot90(x, 3, (2, 0)),
    "tile": lambda lib, x: lib.tile(x, (2, 3)),
    "tril": lambda lib, x: lib.tril(x, -1),
    "triu": lambda lib, x: lib.triu(x, 2),
    "diagonal": lambda lib, x: lib.diagonal(x, -1, 2, 0),
    "diagflat": lambda lib, x: lib.diagflat(x[0], -2),
    "moveaxis": lambda lib, x: lib.moveaxis(x, (0, 1), (2, 0)),
    "concatenate": lambda lib, x: lib.concatenate([x, x[:, :1], x[:, :0]], 1),
    "stack": lambda lib, x: lib.stack([x, -x], 1),
    "stack last": lambda lib, x: lib.stack([x, -x], -1),
    "dstack": lambda lib, x: lib.dstack([x[0], x[1]]),
    "column_stack": lambda lib, x: lib.column_stack([x[0, :, 0], x[1]]),
    "hsplit": lambda lib, x: lib.hsplit(x, [1, 3])[1],
    "meshgrid": lambda lib, x: lib.meshgrid(x[0, 0], x[0, :, 0], x[:, 0, 0], indexing="xy")[0],
    "vander": lambda lib, x: lib.vander(x[0, 0], 3),
}


@pytest.mark.parametrize("name", SHARED)
def test_rearrangements_agree_with_numpy_and_have_derivatives(name):
    array = numpy.arange(60.0).reshape(3, 4, 5)
    for view in (array, array.transpose(2, 0, 1)):
        assert_equal(SHARED[name](torch, torch.from_numpy(view)).numpy(), SHARED[name](numpy, view))
    assert gradcheck(lambda x: SHARED[name](torch, x), tensor(array, requires_grad=True))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "complex128"])
@pytest.mark.parametrize("shape", [(3, 70, 301), (301, 70, 3), (130, 1, 259)])
def test_large_copies_keep_every_element(shape, dtype):
    array = numpy.random.default_rng(0).integers(200, size=shape).astype(dtype)
    x = torch.from_numpy(array)
    for order in [(2, 1, 0), (1, 2, 0), (2, 0, 1)]:
        assert_equal(x.permute(order).contiguous().numpy(), array.transpose(order))
    for dim in range(3):
        assert_equal(torch.cat([x, x.flip(dim)], dim).numpy(), numpy.concatenate([array, numpy.flip(array, dim)], dim))
        assert_equal(x.repeat_interleave(2, dim).numpy(), array.repeat(2, dim))


@pytest.mark.parametrize(("size", "step"), [(3, 1), (3, 2), (2, 3)])
def test_overlapping_windows_add_their_gradients(size, step):
    assert gradcheck(lambda x: x.unfold(0, size, step), torch.randn(8, 2, dtype=torch.float64, requires_grad=True))


def test_pieces_share_storage_and_copies_do_not():
    base = torch.arange(6.0).view(2, 3)
    pieces, copies = base.tensor_split(2, 1), torch.unbind_copy(base, 1)
    base[1] = -7
    assert [piece.tolist() for piece in pieces] == [[[0, 1], [-7, -7]], [[2], [-7]]]
    assert copies[2].tolist() == [2, 5]


@pytest.mark.parametrize("op", [torch.tril, lambda x, **out: torch.narrow_copy(x, 1, 0, 2, **out)])
def test_a_strided_out_gets_the_same_values(op):
    x = torch.arange(1.0, 37).view(2, 2, 3, 3)
    out = torch.empty_like(x, memory_format=torch.channels_last)
    assert op(x, out=out).equal(op(x))


def test_ranges_have_exact_ends_and_pytorchs_dtypes():
    assert (torch.arange(3).dtype, torch.arange(3.0).dtype) == (torch.int64, torch.float32)
    assert torch.arange(2**62, 2**62 + 5, 2).tolist() == [2**62, 2**62 + 2, 2**62 + 4]
    assert torch.arange(5, 0, -2).tolist() == [5, 3, 1]
    assert torch.linspace(0.1, 0.7, 1000, dtype=torch.float64)[[0, -1]].tolist() == [0.1, 0.7]
    assert torch.linspace(0, 4j, 3).tolist() == [0, 2j, 4j]
    assert_allclose(torch.logspace(0, 3, 4, base=2).numpy(), [1, 2, 4, 8])
    with pytest.raises(RuntimeError, match="never lead from 0"):
        torch.arange(0, 3, -1)


@pytest.mark.parametrize("offset", [-9, -1, 0, 2, 9])
def test_triangle_indices_agree_with_numpy(offset):
    assert_equal(torch.tril_indices(4, 5, offset).numpy(), numpy.stack(numpy.tril_indices(4, offset, 5)))
    assert_equal(torch.triu_indices(5, 4, offset).numpy(), numpy.stack(numpy.triu_indices(5, offset, 4)))


def test_triangle_indices_of_a_vast_matrix_come_or_are_refused_at_once():
    assert torch.triu_indices(2**62, 2).tolist() == [[0, 0, 1], [0, 1, 1]]
    with pytest.raises(RuntimeError, match="too large"):
        torch.tril_indices(2**63 - 1, 3)


def test_matrices_are_built_from_blocks_and_diagonals():
    assert torch.block_diag(tensor([1, 2]), tensor(3.5)).tolist() == [[1, 2, 0], [0, 0, 3.5]]
    assert torch.zeros(5, 2).fill_diagonal_(1, wrap=True).tolist() == [[1, 0], [0, 1], [0, 0], [1, 0], [0, 1]]
    assert torch.combinations(tensor([1, 2, 3])).tolist() == [[1, 2], [1, 3], [2, 3]]
    assert torch.empty_permuted((2, 3, 4), (2, 0, 1)).stride() == (3, 1, 6)


@pytest.mark.parametrize("lead", [1, 3, 15, 1025])
def test_cat_copies_a_long_piece_to_any_offset(lead):
    head, body = torch.full((lead,), -1.0), torch.arange(300_001.0)
    assert torch.cat([head, body]).tolist() == head.tolist() + body.tolist()


def test_dim_order_can_refuse_to_guess():
    image = torch.empty(2, 1, 2, 2, memory_format=torch.channels_last)
    assert image.dim_order() == (0, 2, 3, 1) and image.dim_order(ambiguity_check=[torch.channels_last])
    for check in (True, [torch.contiguous_format, torch.channels_last]):
        with pytest.raises(RuntimeError, match="several orders"):
            image.dim_order(ambiguity_check=check)
    assert torch.empty_strided((2, 3, 4), (0, 1, 3)).dim_order() == (0, 2, 1)
