import itertools
import math

import numpy as np
import pytest

import torchtwin as torch

# Between them these reach each method, and a ragged edge of each kind of block.
SHAPES = [(1, 1, 1), (2, 3, 4), (7, 17, 5), (1, 300, 200), (300, 1, 200), (5, 700, 130), (13, 70, 600), (16, 520, 300)]
SHAPES += [(130, 333, 90), (97, 130, 1100), (9, 20, 9000), (1, 1, 70_000), (600, 3, 100), (4, 5, 0)]


def layouts(normal, rows, columns, dtype):
    yield normal(rows, columns, dtype=dtype)
    yield normal(columns, rows, dtype=dtype).t()
    yield normal(rows, 2 * columns, dtype=dtype)[:, ::2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
def test_product_is_right_at_any_strides(m, n, k, dtype, normal, on_any_threads):
    bias, addend = normal(n, dtype=dtype), normal(m, n, dtype=dtype)
    tolerance = 20 * np.finfo(dtype).eps * (k + 4) ** 0.6
    for a, b in itertools.product(layouts(normal, m, k, dtype), layouts(normal, k, n, dtype)):
        plain, biased, added = on_any_threads(
            lambda a=a, b=b: (a @ b, torch.addmm(bias, a, b), torch.addmm(addend, a, b, beta=2, alpha=-0.5))
        )
        # Before version 2.3, NumPy sums strided operands in one running total, which is the less accurate side.
        exact = np.ascontiguousarray(a.numpy(), np.float64) @ np.ascontiguousarray(b.numpy(), np.float64)
        if m == n == 1:  # NumPy's dot product on Arm keeps too few running totals for one this long
            exact[0, 0] = math.fsum(a.double().numpy()[0] * b.double().numpy()[:, 0])
        np.testing.assert_allclose(plain, exact, rtol=0, atol=tolerance)
        np.testing.assert_allclose(biased, exact + bias.numpy(), rtol=0, atol=tolerance)
        np.testing.assert_allclose(added, 2 * addend.numpy() - exact / 2, rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128, np.int64, np.int8, np.uint8])
def test_complex_and_integer_products_are_exact_on_whole_numbers(dtype):
    random = np.random.default_rng(0)
    a, b = (random.integers(0, 50, (3, 19, 19)).astype(dtype) for _ in range(2))
    if np.iscomplexobj(a):
        a, b = a + 1j * b, b - 1j * a
    np.testing.assert_array_equal((torch.from_numpy(a) @ torch.from_numpy(b)[0]).numpy(), a @ b[0])
