"""A bool that is stored as a byte other than 1, as in a 1-bit Pillow image, is simply true."""

import pytest

import torchtwin as torch

BYTES = torch.tensor([[255, 0, 2, 128], [0, 1, 0, 64], [3, 0, 0, 255]], dtype=torch.uint8).repeat(2, 5)
PLACES = torch.tensor([0, 0, 1, 2, 2, 5])
SPREAD = PLACES[:, None].expand(6, 20)


@pytest.mark.parametrize(
    "use",
    [
        lambda mask: mask.sum(),
        lambda mask: mask.sum(0),
        lambda mask: mask.t().sum(0),
        lambda mask: mask.count_nonzero(1),
        lambda mask: mask.nonzero(),
        lambda mask: torch.arange(120).view(6, 20)[mask],
        lambda mask: torch.zeros(6, 20).masked_scatter(mask, torch.arange(120.0)),
        lambda mask: mask.cumsum(1),
        lambda mask: mask.max(1).indices,
        lambda mask: mask.sort(1).indices,
        lambda mask: mask.unique(return_counts=True)[1],
        lambda mask: mask == mask.flip(1),
        lambda mask: mask ^ mask.flip(1),
        lambda mask: mask.index_put((PLACES,), mask, accumulate=True),
        lambda mask: mask.index_add(0, PLACES, mask),
        lambda mask: mask.scatter_reduce(0, SPREAD, mask.flip(1), "prod"),
        lambda mask: mask.scatter_reduce(0, SPREAD, mask.flip(1), "amin"),
    ],
)
def test_it_gives_what_a_1_would(use):
    assert use(BYTES.view(torch.bool)).tolist() == use(BYTES != 0).tolist()
