import numpy as np
import pytest

import torchtwin as torch
from torchtwin.testing import assert_close


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("bij,bjk->kbi", [(2, 3, 4), (1, 4, 5)]),
        ("iij->ji", [(3, 3, 2)]),
        ("ii", [(3, 3)]),
        ("...i,i...->...", [(2, 1, 3), (3, 4)]),
        ("aB,B,ac,d->cd", [(2, 3), (3,), (2, 4), (5,)]),
        ("ij,jk", [(2, 0), (0, 3)]),
        (",i", [(), (3,)]),
    ],
)
def test_einsum_agrees_with_numpy(equation, shapes):
    arrays = [np.random.default_rng(0).normal(size=shape) for shape in shapes]
    assert_close(torch.einsum(equation, *map(torch.tensor, arrays)), torch.tensor(np.einsum(equation, *arrays)))


@pytest.mark.parametrize("equation", ["i", "ij,jk", "ii", "ij->k", "ij->ii", "i1", "i..j"])
def test_einsum_refuses_an_equation_that_does_not_fit(equation):
    with pytest.raises(RuntimeError, match="einsum"):
        torch.einsum(equation, torch.ones(2, 3))


def test_sublists_tensordot_and_multi_dot_are_matrix_products():
    a, b = torch.arange(6).view(2, 3), torch.arange(12).view(3, 4)
    assert_close(torch.einsum(a, [0, 1], b, [1, 2], [2, 0]), (a @ b).t())
    assert_close(torch.tensordot(a, b, ([1], [0])), a @ b)
    assert_close(torch.linalg.multi_dot([a[:, 0], a, b, b[0]]), a[:, 0] @ a @ b @ b[0])


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, torch.inf])
def test_cdist_and_its_gradient_hold_across_blocks(p):
    torch.manual_seed(0)
    x, y = (torch.randn(rows, 40, dtype=torch.float64, requires_grad=True) for rows in (90, 100))
    found, expected = torch.cdist(x, y, p), torch.linalg.vector_norm(x[:, None] - y, p, -1)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(distances.sin().sum(), (x, y)) for distances in (found, expected)))
