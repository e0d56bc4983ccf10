import pytest

import torchtwin as torch


@pytest.fixture(autouse=True)
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)
    torch.utils.deterministic.fill_uninitialized_memory = True


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int32, torch.int64, torch.uint16, torch.uint64])
def test_unset_integers_are_the_largest(dtype):
    assert torch.empty(2, dtype=dtype).tolist() == [torch.iinfo(dtype).max] * 2


def test_every_way_to_unset_memory_fills_it():
    model = torch.zeros(2, 3, dtype=torch.bfloat16)
    made = [torch.empty_like(model), model.new_empty(2), model.new_empty_strided((2,), (3,)), torch.Tensor(2)]
    made += [torch.empty_strided((2,), (2,)), torch.empty(2, out=torch.zeros(2)), torch.empty(2, dtype=torch.cfloat)]
    assert all(tensor.isnan().all() for tensor in made) and torch.empty(2, dtype=torch.bool).tolist() == [True] * 2


def test_resizing_fills_only_what_the_storage_gains():
    assert torch.tensor([1, 2, 3], dtype=torch.int8)[1:2].resize_(4).tolist() == [2, 3, 127, 127]


def test_the_filling_can_be_turned_off():
    torch.utils.deterministic.fill_uninitialized_memory = False
    assert torch.empty(2, out=torch.zeros(2)).tolist() == [0, 0]
    with pytest.raises(RuntimeError, match="expected a bool"):
        torch.utils.deterministic.fill_uninitialized_memory = 1
