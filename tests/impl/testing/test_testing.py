import numpy as np
import pytest

import torchtwin as torch
from torchtwin.testing import assert_close, make_tensor

ONES = torch.ones(2, 3)


def test_default_tolerances_follow_the_dtype():
    assert_close({"a": [ONES + 5e-6, 1.0, None, np.ones(2)]}, {"a": (ONES, 1 + 1e-8, None, np.ones(2))})
    with pytest.raises(AssertionError, match="6 of 6 elements"):
        assert_close(ONES.double() + 5e-6, ONES.double())


@pytest.mark.parametrize(
    ("actual", "complaint"),
    [
        (ONES.double(), "dtype"),
        (ONES[0], "shape"),
        (ONES.to_sparse(), "layout"),
        (ONES * torch.nan, "not close"),
        (torch.tensor([[1, 1, 1], [1, 1.5, 4]]), r"(?s)2 of 6.*error: 3 at \(1, 2\).*item \[0\]"),
    ],
)
def test_a_mismatch_is_described(actual, complaint):
    with pytest.raises(AssertionError, match=complaint):
        assert_close([actual], [ONES])


def test_misuse_is_not_an_assertion_error():
    with pytest.raises(TypeError):
        assert_close(ONES, 1.0)
    with pytest.raises(ValueError, match="both"):
        assert_close(ONES, ONES, rtol=0)


def test_make_tensor_honours_its_options():
    made = make_tensor(50, 4, dtype=torch.int8, device="cpu", low=-1, high=3, exclude_zero=True, noncontiguous=True)
    assert (made.shape, made.stride(), made.unique().tolist()) == ((50, 4), (8, 2), [-1, 1, 2])
