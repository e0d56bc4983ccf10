import pytest

import torchtwin as torch
from torchtwin.testing import assert_close

X = torch.tensor([[1.0, torch.nan, 4, 2], [-3, torch.inf, 5, 7]])
MASK = torch.tensor([True, False, True, True])


@pytest.mark.parametrize("name", ["sum", "prod", "amax", "amin", "mean", "var", "std", "logsumexp"])
def test_a_reduction_sees_only_the_kept_elements(name):
    assert_close(getattr(torch.masked, name)(X, 1, mask=MASK), getattr(torch, name)(X[:, MASK], 1))


def test_hidden_elements_get_no_weight_and_no_gradient():
    x = X.clone().requires_grad_()
    weights = torch.masked.softmax(x, 1, mask=MASK)
    assert_close(weights[:, MASK], X[:, MASK].softmax(1))
    weights[:, 0].sum().backward()
    assert weights[:, 1].tolist() == x.grad[:, 1].tolist() == [0, 0]


def test_an_integer_median_of_nothing_is_refused():
    with pytest.raises(ValueError, match="whole row"):
        torch.masked.median(torch.ones(3, dtype=torch.int64), mask=torch.tensor(False))


def test_a_zero_dim_tensor_may_have_its_dimension_named_twice():
    assert torch.masked.prod(torch.tensor(3.0), (0, -1)).item() == 3


def test_an_integer_dtype_cuts_a_variance_and_its_mean_but_not_its_root():
    x = torch.tensor([[1.9, 7.2, 3], [4.9, -2, 9]])
    assert torch.masked.var(x, 0, dtype=torch.int64).tolist() == [6, 42, 18]
    assert_close(torch.masked.std(x, 0, dtype=torch.int64), torch.tensor([6, 42, 18]).sqrt())
