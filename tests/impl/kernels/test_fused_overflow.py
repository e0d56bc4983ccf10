import pytest

import torchtwin as torch


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_product_may_overflow_where_its_sum_does_not(dtype):
    most = torch.finfo(dtype).max
    x, factor = torch.full((37,), most, dtype=dtype), torch.full((37,), -2.0, dtype=dtype)
    assert torch.addcmul(x, x, factor).tolist() == [-most] * 37
    assert torch.add(x, x, alpha=-2).tolist() == [-most] * 37
    assert torch.lerp(x / 2, x, -torch.full_like(x, 3)).tolist() == [-most] * 37
