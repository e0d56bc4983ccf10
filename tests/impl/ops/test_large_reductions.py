"""A large input that a kernel cannot read as it lies is reduced a slab at a time."""

import math

import pytest

import torchtwin as torch

REDUCTIONS = {
    "sum": lambda x, dim: x.sum(dim, dtype=torch.float32),
    "nansum": lambda x, dim: x.nansum(dim, dtype=torch.float32),
    "logsumexp": lambda x, dim: x.logsumexp(dim or 0),
    "amax": lambda x, dim: x.amax(dim),
    "argmin": lambda x, dim: x.argmin(dim),
    "all": lambda x, dim: x.all(dim),
    "var": lambda x, dim: x.var(dim),
    "norm": lambda x, dim: torch.linalg.vector_norm(x, 2, dim),
    "count": lambda x, dim: torch.linalg.vector_norm(x, 0, dim, dtype=torch.float32),
}


@pytest.fixture(scope="module")
def values():
    return torch.randint(-9, 9, (2_400_000,), generator=torch.Generator().manual_seed(0)).float()


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("shape, dim", [((-1,), None), ((-1, 3), 0), ((-1, 3), 1), ((3, -1), 0), ((8, 100, -1), 1)])
def test_it_equals_that_of_a_dense_float_copy(values, name, shape, dim):
    wide = values.view(shape)
    result = REDUCTIONS[name](wide.half(), dim)
    torch.testing.assert_close(result, REDUCTIONS[name](wide, dim).to(result.dtype))


def test_a_product_a_nan_and_a_tie_carry_across_slabs():
    x = torch.ones(3_000_000, dtype=torch.bfloat16)
    x[5], x[-5] = 3, 3
    assert (x.prod().item(), x.argmax().item(), x.to(torch.int8).prod().item()) == (9, 5, 9)
    x[-9] = math.nan
    assert x.amax().isnan() and x.argmax().item() == x.argmin().item() == len(x) - 9


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "amax", "argmax", "any", "std", "norm", "nansum", "aminmax"])
def test_it_takes_little_memory(name):
    x = torch.ones(12_000_000, dtype=torch.float16)
    with torch.memory.track() as tracked:
        getattr(x, name)()
    assert tracked.peak_bytes < x.nbytes / 4


def test_logsumexp_takes_little_memory():
    x = torch.ones(12_000_000, dtype=torch.float16)
    with torch.memory.track() as tracked:
        x.logsumexp(0)
    assert tracked.peak_bytes < x.nbytes / 4


def test_neither_small_integers_nor_an_expanded_tensor_are_copied():
    for x in (torch.ones(12_000_000, dtype=torch.int8), torch.ones(1, 1000).expand(12_000, 1000)):
        with torch.memory.track() as tracked:
            assert (x.sum().item(), x.max().item()) == (12_000_000, 1)
        assert tracked.peak_bytes < 9_000_000
