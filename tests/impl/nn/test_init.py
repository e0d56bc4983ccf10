import pytest

import torchtwin as torch
from torchtwin.nn import functional as F
from torchtwin.nn import init


@pytest.mark.parametrize("bounds", [(-1, 2), (2, 2.5)])
def test_trunc_normal_stays_in_bounds(bounds):
    values = init.trunc_normal_(torch.empty(500), 0, 1, *bounds)
    assert bounds[0] <= values.min() < values.max() <= bounds[1]


def test_kaiming_scales_by_the_chosen_fan():
    torch.manual_seed(0)
    assert init.kaiming_normal_(torch.empty(200, 50), mode="fan_out").std().item() == pytest.approx(0.1, rel=0.03)


def test_orthogonal_rows_have_the_gain_as_length():
    weight = init.orthogonal_(torch.empty(3, 5), 2)
    assert torch.allclose(weight @ weight.t(), 4 * torch.eye(3), atol=1e-5)


def test_dirac_passes_channels_on():
    x = torch.randn(1, 4, 5)
    assert torch.equal(F.conv1d(x, init.dirac_(torch.empty(4, 2, 3), 2), padding=1, groups=2), x)
