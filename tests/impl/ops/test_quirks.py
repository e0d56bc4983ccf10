"""Corners in which PyTorch's answer is not the obvious one."""

import math

import numpy as np
import pytest
import torch as pytorch

import torchtwin

NAN, INF = math.nan, math.inf

CALLS = {
    "gcd of the lowest number": lambda t: t.gcd(t.tensor([-(2**63)] * 4), t.tensor([0, 7, 6, 1])),
    "zeta of a huge exponent": lambda t: t.special.zeta(t.tensor([1e13, 1e14, INF]), t.tensor([2.0, 2.0, 1.0])),
    "unique rows with NaNs": lambda t: t.tensor([[1.0, 0.0], [NAN, 0.0], [1.0, 0.0], [0.0, NAN]]).unique(dim=0),
    "pixel_unshuffle of nothing": lambda t: t.nn.functional.pixel_unshuffle(t.empty(1, 0, 6, 6), 3),
    "addbmm of no batch": lambda t: t.addbmm(*(t.ones(s).long() for s in ((1, 1), (0, 1, 1), (0, 1, 1))), beta=0.5),
    "cross_entropy of no classes": lambda t: t.nn.functional.cross_entropy(t.empty(1, 0, 1), t.tensor([[0]])),
    "smoothed and weighted cross_entropy without a batch": lambda t: t.nn.functional.cross_entropy(
        t.tensor([0.0, 200.0]), t.tensor(0), t.tensor([1.0, 2.0]), label_smoothing=0.25
    ),
    "diff of order 0 along no dimension": lambda t: t.diff(t.ones(2), 0, 3),
    "masked.prod of a dimension that is named twice": lambda t: t.masked.prod(t.ones(1), (0, -1, 0)),
    "tensordot with three lists": lambda t: t.tensordot(t.ones(1), t.ones(1), ([0], [0], [0])),
    **{
        f"masked.var of complex numbers as {dtype}": lambda t, dtype=dtype: t.masked.var(
            t.tensor([5 - 7j, -1 + 3j]), dtype=getattr(t, dtype)
        )
        for dtype in ("int64", "float64")
    },
    **{
        f"conv_transpose1d of {batch} that leaves nothing": lambda t, batch=batch: t.conv_transpose1d(
            t.ones(batch, 1, 1), t.ones(1, 1, 2), padding=1
        )
        for batch in (1, 2)
    },
    **{
        f"lstsq by gels of {rows}": lambda t, rows=rows: t.linalg.lstsq(t.tensor(rows), t.ones(2, 1), driver="gels")[0]
        for rows in ([[1.0, 0.0], [2.0, 0.0]], [[1.0, 2.0, 3.0], [0.0, 0.0, 0.0]], [[0.0], [0.0]])
    },
    **{
        f"large lstsq by gels, times {scale}, part {part}": lambda t, scale=scale, part=part: t.linalg.lstsq(
            scale * t.eye(24, 20).flip(0), t.arange(48.0).view(24, 2), driver="gels"
        )[part]
        for scale in (0, 2)
        for part in (0, 1)
    },
    "strides of rms_norm": lambda t: t.tensor(
        [
            t.rms_norm(x.to(dtype), x.shape[-1:]).stride()
            for x in (t.ones(2, 4, 5, 3).permute(0, 3, 1, 2), t.ones(1, 1, 3, 2).mT)
            for dtype in (t.float32, t.complex64)
        ]
    ),
    "a wider bias after padding 'same'": lambda t: t.conv2d(
        t.ones(1, 1, 2, 2), t.ones(1, 1, 1, 1), t.ones(1).double(), padding="same"
    ),
    "a wider bias after padding 'valid'": lambda t: t.conv1d(
        t.ones(1, 1, 2), t.ones(1, 1, 1), t.ones(1).double(), padding="valid"
    ),
    "circular padding that leaves nothing": lambda t: t.nn.functional.pad(t.ones(1, 1, 1), (-1, 1, -2, 1), "circular"),
    "Stirling's term of integer counts": lambda t: t.nn.functional.poisson_nll_loss(
        t.zeros(1).half(), t.tensor([1]), full=True
    ),
    "group norm statistics": lambda t: t.tensor(
        t.native_group_norm(t.ones(1, 2, 2), t.ones(2, requires_grad=True), None, 1, 2, 2, 1, 1e-5)[1].requires_grad
    ),
    "fractional pooling of empty windows": lambda t: t.nn.functional.fractional_max_pool2d(
        t.ones(1, 2, 3, 3), (2, 0), (1, 2), return_indices=True, _random_samples=t.full((1, 2, 2), 0.5)
    )[1],
    "causal attention with a hidden infinity": lambda t: t.nn.functional.scaled_dot_product_attention(
        t.tensor([[-INF], [2.0]]), t.tensor([[7.0], [-4.0]]), t.ones(2, 1), is_causal=True
    ),
    "histogram with edges out of order": lambda t: t.histogram(t.zeros(1), t.tensor([-8.0, -3, -3, 3, 0])).hist,
    "bilinear with a wider bias": lambda t: t.bilinear(t.ones(1), t.ones(1), t.ones(1, 1, 1), t.ones(1).double()),
    "a gradient of addmv that cancels before alpha": lambda t: t.func.grad(
        lambda x: (t.addmv(x, t.ones(3, 1).bfloat16(), x, beta=0, alpha=0.6) * t.tensor([0.8, 1.2, -2.0])).sum()
    )(t.ones(1).bfloat16()).float(),
}


def outcome(call, library):
    try:
        return call(library).numpy()
    except (RuntimeError, IndexError, ValueError) as error:
        return np.array(type(error).__name__.lstrip("_"))


@pytest.mark.parametrize("name", CALLS)
def test_the_answer_is_pytorchs(name):
    np.testing.assert_array_equal(outcome(CALLS[name], torchtwin), outcome(CALLS[name], pytorch), strict=True)


@pytest.mark.parametrize("count", [7, 9, 1001])
def test_a_constant_has_no_variance_from_rounding(count):
    rows = torchtwin.tensor([[-6.7196956], [0.1]]).expand(2, count)
    assert not torchtwin.cov(rows).any()
    assert torchtwin.corrcoef(rows).isnan().all()


def test_eigenvalues_of_a_matrix_that_is_not_finite_are_nan():
    values = torchtwin.linalg.eigvals(torchtwin.tensor([[[2.0, 0.0], [0.0, 2.0]], [[NAN, 0.0], [0.0, 1.0]]]))
    assert values[0].tolist() == [2, 2]
    assert values[1].isnan().all()


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("name", ["and", "or", "xor", "left_shift", "right_shift"])
def test_bit_operations_in_vectors_and_past_the_width(name, dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, -70, -1, 0, 1, 5, 31, 32, 63, 64, limits.max], dtype)

    def call(t):
        return getattr(t, f"bitwise_{name}")(t.from_numpy(values)[:, None], t.from_numpy(values))

    np.testing.assert_array_equal(outcome(call, torchtwin), outcome(call, pytorch), strict=True)
