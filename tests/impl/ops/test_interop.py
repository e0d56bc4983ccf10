import pytest

import torchtwin as torch


def test_a_shared_file_takes_writes_and_a_private_one_does_not(tmp_path):
    path = tmp_path / "values"
    torch.from_file(path, True, 3, dtype=torch.uint8).copy_(torch.tensor([1, 2, 3]))
    private = torch.from_file(path, False, 2, dtype=torch.uint8).add_(5)
    assert (private.tolist(), path.read_bytes()) == ([6, 7], b"\1\2\3")
    with pytest.raises(RuntimeError, match="4 bytes"):
        torch.from_file(path, False, 4, dtype=torch.uint8)


def test_python_functions_map_elements_in_place():
    x = torch.tensor([[1, 2], [3, 4]])
    x.t().apply_(lambda a: a * a).map_(torch.tensor([10, 20]), lambda a, b: a + b)
    assert x.tolist() == [[11, 14], [29, 36]]


def test_views_follow_a_storage_into_shared_memory():
    root = torch.arange(100.0)
    view = root[1:3]
    root.share_memory_().add_(1)
    assert (view.is_shared(), view.tolist()) == (True, [2, 3])


def test_asarray_shares_unless_told_or_forced_to_copy():
    x = torch.zeros(2)
    assert torch.asarray(x) is x
    assert torch.asarray(x, copy=True).data_ptr() != x.data_ptr()
    with pytest.raises(ValueError, match="copy=False"):
        torch.asarray(x, dtype=torch.float64, copy=False)
