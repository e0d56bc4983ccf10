"""The native QR, eigenvalue and singular value decompositions, on the matrices that trouble such methods."""

import numpy as np
import pytest

import torchtwin as torch
from torchtwin import linalg

DTYPES = pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])


def banded(diagonal, beside, symmetric=True):
    return np.diag(diagonal) + np.diag(beside, 1) + symmetric * np.diag(beside, -1)


def with_values(draw, values):
    basis = np.linalg.qr(draw(len(values), len(values)))[0]
    return basis * values @ basis.conj().T


def glued(n):
    """Copies of Wilkinson's matrix, barely joined, whose eigenvalues come in tight clusters."""
    places = np.arange(n)
    return banded(np.abs(places % 21 - 10.0), np.where(places[:-1] % 21 == 20, 1e-12, 1.0))


KINDS = {
    "normal": lambda draw, n: draw(n, n),
    "zeros": lambda draw, n: np.zeros((n, n)),
    "ones": lambda draw, n: np.ones((n, n)),
    "low-rank": lambda draw, n: draw(n, 2) @ draw(2, n),
    "orthogonal": lambda draw, n: np.linalg.qr(draw(n, n))[0],
    "two-values": lambda draw, n: with_values(draw, 1.0 + np.arange(n) % 2),
    "clustered": lambda draw, n: with_values(draw, 1 + 1e-14 * np.arange(n)),
    "falling": lambda draw, n: with_values(draw, np.logspace(0, -18, n)),
    "graded": lambda draw, n: draw(n, n) * np.logspace(0, -20, n) * np.logspace(0, -20, n)[:, None],
    "graded-upwards": lambda draw, n: draw(n, n) * np.logspace(-150, 0, n) * np.logspace(-150, 0, n)[:, None],
    "sparse": lambda draw, n: draw(n, n) * (np.abs(draw(n, n)) < 1.5 / n),
    "second-difference": lambda draw, n: banded(np.full(n, 2.0), np.full(n - 1, -1.0)),
    "hollow": lambda draw, n: banded(np.zeros(n), np.ones(n - 1)),
    "shift": lambda draw, n: banded(np.arange(n) % 3 * 1.0, np.ones(n - 1), symmetric=False),
    "wild-band": lambda draw, n: banded(10 ** -np.abs(9 * draw(n)), 10 ** -np.abs(9 * draw(n - 1)), symmetric=False),
    "glued": lambda draw, n: glued(n),
}


def drawer(dtype, seed=0):
    rng = np.random.default_rng(seed)
    return lambda *shape: rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if "complex" in dtype else 0)


def wide(*tensors):
    return [tensor.numpy().astype(complex) for tensor in tensors]


def assert_near(found, exact, scale, like):
    """Within a few roundings of the largest singular value, which is all that a stable method promises."""
    allowed = (12 + max(like.shape)) * np.finfo(like.dtype).eps * scale
    assert np.abs(found - exact).max(initial=0) <= allowed


def assert_orthonormal(columns, like):
    assert_near(columns.conj().T @ columns, np.eye(columns.shape[1]), 1, like)


def check_qr_and_svd(a, full=False):
    exact = np.linalg.svd(a.astype(complex), compute_uv=False)
    q, r = wide(*linalg.qr(torch.from_numpy(a), "complete" if full else "reduced"))
    assert_near(q @ r, a, exact[0], a)
    assert_orthonormal(q, a)
    assert not np.tril(r, -1).any()
    u, s, vh = wide(*linalg.svd(torch.from_numpy(a), full))
    assert_near(s, exact, 4 * exact[0], a)  # LAPACK itself neglects up to 50 roundings
    assert_near(u[:, : len(s)] * s @ vh[: len(s)], a, exact[0], a)
    assert_orthonormal(u, a)
    assert_orthonormal(vh.T, a)
    assert (linalg.svdvals(torch.from_numpy(a)).numpy() == s).all()


def check_eigh(a, triangle="L"):
    lower = np.tril(a if triangle == "L" else a.conj().T, -1).astype(complex)
    whole = lower + lower.conj().T + np.diag(a.diagonal().real)
    exact = np.linalg.eigvalsh(whole)
    values, vectors = wide(*linalg.eigh(torch.from_numpy(a), triangle))
    assert_near(values, exact, np.abs(exact).max(), a)
    assert_near(vectors * values @ vectors.conj().T, whole, np.abs(exact).max(), a)
    assert_orthonormal(vectors, a)
    assert (linalg.eigvalsh(torch.from_numpy(a), triangle).numpy() == values).all()


@DTYPES
@pytest.mark.parametrize("kind", KINDS)
def test_hard_matrices_are_decomposed_stably(kind, dtype):
    for n in (2, 3, 16, 25, 26, 52, 110):
        a = KINDS[kind](drawer(dtype, n), n).astype(dtype)
        check_qr_and_svd(a)
        check_eigh(a, "LU"[n % 2])


@DTYPES
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (40, 1), (5, 3), (37, 30), (30, 37), (200, 33), (33, 200)])
def test_any_shape_and_layout(shape, dtype):
    a = drawer(dtype)(*shape).astype(dtype)
    for laid_out in (a, np.asfortranarray(a), np.repeat(a, 2, 1)[:, ::2]):
        check_qr_and_svd(laid_out, full=laid_out is a)


@DTYPES
@pytest.mark.parametrize("end", ["tiny", "max"])
def test_the_ends_of_the_range(end, dtype):
    scale = float(getattr(np.finfo(dtype), end)) * (1e4 if end == "tiny" else 1e-3)
    a = (drawer(dtype)(30, 30) * scale).astype(dtype)
    check_qr_and_svd(a)
    check_eigh(a)


def test_a_tall_matrix_of_like_numbers_loses_no_digits():
    q = linalg.qr(torch.rand(400_000, 3) * 0.01 + 1).Q.double()
    assert (q.T @ q - torch.eye(3)).abs().max() < 1e-5


def test_easy_values_are_exact():
    spread = torch.tensor([1e30, 3.0, 1e-20, 0.0], dtype=torch.float64)
    assert linalg.svdvals(spread.diag()).equal(spread) and linalg.eigvalsh(spread.diag()).equal(spread.flip(0))
    assert linalg.eigh(torch.eye(40)).eigenvectors.equal(torch.eye(40))
    assert linalg.eigvalsh(torch.tensor([[2.0, 1], [1, 2]], dtype=torch.float64)).tolist() == [1, 3]


def test_the_small_values_of_a_graded_band_keep_their_digits():
    diagonal = np.logspace(0, -70, 8)
    values = linalg.svdvals(torch.from_numpy(banded(diagonal, diagonal[:-1], symmetric=False)))
    assert values.prod().item() == pytest.approx(diagonal.prod(), rel=1e-13, abs=0)


@DTYPES
def test_the_reflectors_are_lapacks(dtype):
    a = drawer(dtype)(9, 6).astype(dtype)
    packed, scales = np.linalg.qr(a, "raw")
    torch.testing.assert_close([part.numpy() for part in torch.geqrf(torch.from_numpy(a))], [packed.T, scales])


@pytest.mark.parametrize("function", [linalg.svdvals, linalg.eigvalsh])
def test_values_alone_have_tangents(function):
    a = torch.from_numpy(drawer("float64")(4, 4))
    values, tangent = torch.func.jvp(function, (a + a.T,), (a + a.T,))
    torch.testing.assert_close(tangent, values)


@pytest.mark.parametrize("shape", [(6, 6), (6, 9), (40, 7)])
def test_qr_is_sound_before_the_first_nan(shape):
    a = torch.from_numpy(drawer("float64")(*shape))
    clean, a[4, 2] = linalg.qr(a), torch.nan
    q, r = linalg.qr(a)
    torch.testing.assert_close([q[:, :2], r[:2, :2], r[:2, 3:]], [clean.Q[:, :2], clean.R[:2, :2], clean.R[:2, 3:]])
    assert q[:, 2:].isnan().all() and r[2, 2:].isnan().all()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_tall_system_of_low_rank_has_the_shortest_solution_and_its_tangent(dtype):
    draw = drawer(dtype)
    a, b = draw(50, 7) @ draw(7, 10), draw(50, 2)
    solution, _, rank, values = linalg.lstsq(*map(torch.from_numpy, (a, b)), driver="gelsd")
    exact = np.linalg.lstsq(a, b, rcond=None)
    torch.testing.assert_close([solution.numpy(), int(rank), values.numpy()], [exact[0], int(exact[2]), exact[3]])
    inputs = torch.from_numpy(a), torch.from_numpy(b)
    tangent = torch.func.jvp(lambda a, b: linalg.lstsq(a, b).solution, inputs, (inputs[0], 3 * inputs[1]))[1]
    torch.testing.assert_close(tangent, 2 * solution)


def test_a_bad_matrix_is_named_and_spoils_no_other():
    a = torch.eye(4).repeat(3, 1, 1)
    a[1, 2, 0] = torch.inf
    for function in (linalg.svd, linalg.eigh, linalg.eigvalsh):
        with pytest.raises(linalg.LinAlgError, match="matrix 1 of the batch holds NaN or an infinity"):
            function(a)
    assert linalg.svdvals(a).isnan().all(1).tolist() == [False, True, False]
    assert linalg.eigvalsh(a, "U").equal(torch.ones(3, 4))


@pytest.mark.parametrize("function", [linalg.qr, linalg.eigh, linalg.svd])
def test_threads_change_no_bit(function):
    a, before, results = torch.from_numpy(drawer("float64")(420, 420)), torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(function(a))
    finally:
        torch.set_num_threads(before)
    assert all(first.equal(second) for first, second in zip(*results))
    assert_orthonormal(results[0][function is linalg.eigh].numpy(), a.numpy())
    if function is linalg.eigh:
        check_eigh(a.numpy())
    elif function is linalg.svd:
        torch.testing.assert_close(results[0].U * results[0].S @ results[0].Vh, a)
