import sys

import numpy as np
import pytest

import torchtwin as torch
from torchtwin import linalg
from torchtwin.testing import assert_close

WIDE = pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)


def drawn(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def definite(a):
    return a @ a.mH + torch.eye(a.size(-2))


@WIDE
@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (1, 1), (2, 9, 9), (70, 70), (3, 41, 19), (19, 41)])
def test_factors_multiply_back(shape, dtype):
    a = drawn(*shape, dtype=dtype)
    p, lower, upper = linalg.lu(a)
    assert_close(p @ lower @ upper, a)
    assert (lower.abs() <= 2**0.5).all()
    q, r = linalg.qr(a)
    assert_close(q @ r, a)
    packed, tau = torch.geqrf(a)
    assert_close(linalg.householder_product(packed[..., : tau.size(-1)], tau), q)
    u, s, vh = linalg.svd(a, full_matrices=False)
    assert_close((u * s.unsqueeze(-2)) @ vh, a)
    for upper in (False, True):
        factor = linalg.cholesky(definite(a), upper=upper)
        assert_close(factor.mH @ factor if upper else factor @ factor.mH, definite(a))


@WIDE
@pytest.mark.parametrize("order", [1, 16, 17, 70])
def test_solvers_agree_with_numpy(order, dtype):
    a, b = drawn(order, order, dtype=dtype), drawn(2, order, 37, dtype=dtype)
    expected = torch.from_numpy(np.linalg.solve(a.numpy(), b.numpy()))
    assert_close(linalg.solve(a, b), expected)
    assert_close(linalg.solve(a.mT, b.mT, left=False).mT, expected)
    assert_close(linalg.inv(a) @ b, expected)
    assert_close(linalg.lstsq(a[None], b).solution, expected)
    assert_close(linalg.det(a).item(), np.linalg.det(a.numpy()).item())
    h = definite(a)
    assert_close(h @ linalg.ldl_solve(*linalg.ldl_factor(h, hermitian=True), b, hermitian=True), b)
    assert_close(h.triu() @ linalg.solve_triangular(h, b, upper=True), b)


def test_results_are_column_major_and_own_their_memory():
    a = drawn(2, 3, 3)
    for result in (a.inverse(), linalg.qr(a).Q, linalg.svd(a).Vh, linalg.eigh(a).eigenvectors):
        assert result.stride() == (9, 1, 3)
        assert result.resize_(100).numel() == 100
    assert a.untyped_storage().resizable()


def test_a_failure_names_its_matrix_and_the_ex_form_reports_it():
    a = torch.eye(40).repeat(2, 1, 1)
    a[1, 33, 33] = 0
    assert linalg.inv_ex(a).info.tolist() == linalg.cholesky_ex(a).info.tolist() == [0, 34]
    for function in (linalg.inv, linalg.cholesky):
        with pytest.raises(linalg.LinAlgError, match=r"matrix 1 of the batch .* 34"):
            function(a)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("function", [linalg.svd, linalg.eig, linalg.pinv])
def test_iterations_refuse_what_is_not_finite(function, value):
    with pytest.raises(RuntimeError, match="NaN or an infinity"):
        function(torch.full((4, 4), value))


def test_pivots_that_would_read_out_of_bounds_are_refused():
    a, pivots = torch.eye(2), torch.tensor([1, 3], dtype=torch.int32)
    for call in (linalg.lu_solve, linalg.ldl_solve):
        with pytest.raises(RuntimeError, match="pivot"):
            call(a, pivots, a)


def test_without_scipy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.linalg", None)
    with pytest.raises(ImportError, match=r"torchtwin\[science\]"):
        linalg.ldl_factor(torch.eye(2))


def test_meta_matrices_give_meta_results():
    a = torch.empty(2, 3, 3, device="meta")
    for result in (linalg.inv(a), linalg.solve(a, a), linalg.cholesky(a), linalg.svd(a).U, linalg.pinv(a)):
        assert (result.is_meta, result.shape) == (True, (2, 3, 3))


def test_the_gradient_of_a_singular_determinant_is_its_cofactors():
    a = torch.tensor([[[1.0, 2], [2, 4]], [[1, 2], [3, 4]]], requires_grad=True)
    a.det().sum().backward()
    assert_close(a.grad, torch.tensor([[[4.0, -2], [-2, 1]], [[4, -3], [-2, 1]]]))


def test_the_exponential_of_a_generator_is_a_rotation():
    angles = torch.tensor([1e-3, 1.0, 100.0], dtype=torch.float64)
    turns = (angles[:, None, None] * torch.tensor([[0.0, -1], [1, 0]])).matrix_exp()
    assert_close(turns[..., 0], torch.stack([angles.cos(), angles.sin()], 1), rtol=0, atol=1e-13)


@pytest.mark.parametrize("largest", [True, False])
def test_lobpcg_finds_the_extreme_eigenpairs_and_their_gradient(largest):
    a = definite(drawn(12, 12)).requires_grad_()
    kept = [-1, -2] if largest else [0, 1]
    found, whole = torch.lobpcg(a, 2, largest=largest, tol=1e-13), [part[..., kept] for part in linalg.eigh(a)]
    assert_close(found[0], whole[0])
    assert_close(*(torch.autograd.grad(values.sum() + (vectors**4).sum(), a) for values, vectors in (found, whole)))


SMOOTH = {
    "lu": lambda a: linalg.lu(a)[1:],
    "qr": lambda a: linalg.qr(a),
    "svd": lambda a: [part.abs() for part in linalg.svd(a, False)],
    "pinv": linalg.pinv,
    "cholesky": lambda a: linalg.cholesky(definite(a)),
    "eigh": lambda a: [part.abs() for part in linalg.eigh(a[:2] @ a[:2].mH)],
    "eig": lambda a: [part.abs() for part in linalg.eig(a[:2, :2])],
    "solve": lambda a: linalg.solve(a[:2, :2], a[:2]),
    "slogdet": lambda a: linalg.slogdet(a[:2, :2]),
    "matrix_exp": lambda a: a[:2, :2].matrix_exp(),
}


@WIDE
@pytest.mark.parametrize("shape", [(2, 3), (3, 2)])
@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives_match_finite_differences(name, shape, dtype):
    def function(a):
        return torch.cat([part.flatten() for part in SMOOTH[name](a)])

    a = drawn(*shape, dtype=dtype).requires_grad_()
    assert torch.autograd.gradcheck(function, (a,))
    assert torch.autograd.gradgradcheck(function, (a,))


def test_lapack_is_held_to_the_number_of_threads_and_then_let_go(monkeypatch):
    import numpy as np
    import threadpoolctl

    def counts():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if "numpy" in pool["filepath"]}

    eig, seen = np.linalg.eig, []
    monkeypatch.setattr(np.linalg, "eig", lambda *arguments: seen.append(counts()) or eig(*arguments))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    with threadpoolctl.threadpool_limits(2, "blas"):
        torch.linalg.eig(torch.eye(20))
        assert (seen, counts()) == ([{1}], {2})


def test_lobpcgs_gradient_holds_for_a_step_that_is_not_symmetric():
    def top(matrix):
        return torch.lobpcg(matrix, X=torch.ones(4, 1, dtype=torch.float64), tol=1e-13)[1].square()

    matrix = torch.diag(torch.tensor([1.0, 2, 3, 9], dtype=torch.float64)) + 0.5
    assert torch.autograd.gradcheck(top, matrix.requires_grad_(), fast_mode=True)
