import io
import os
import stat

import pytest

import torchtwin as torch


def test_a_failed_save_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "model.pt"
    torch.save(torch.ones(2), path)
    with pytest.raises(TypeError, match="pickle"):
        torch.save([torch.zeros(2), (item for item in ())], path)
    assert torch.load(path).tolist() == [1, 1]
    assert os.listdir(tmp_path) == ["model.pt"]


def test_saving_keeps_a_link_and_its_targets_permissions(tmp_path):
    target, link = tmp_path / "target.pt", tmp_path / "latest.pt"
    torch.save(1, target)
    target.chmod(0o600)
    link.symlink_to(target)
    torch.save(2, link)
    assert link.is_symlink() and torch.load(target) == 2
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(RuntimeError, match="nowhere does not exist"):
        torch.save(1, tmp_path / "nowhere" / "model.pt")


def test_a_stream_that_takes_little_at_a_time_gets_everything():
    received = bytearray()

    class Trickle:
        def write(self, data):
            received.extend(data[:7])
            return min(len(data), 7)

    torch.save(torch.arange(50), Trickle())
    assert torch.load(io.BytesIO(received)).tolist() == list(range(50))


def test_mapped_tensors_are_aligned_private_and_outlive_a_new_save(tmp_path):
    path = tmp_path / "model.pt"
    torch.save([torch.ones(3, dtype=torch.uint8), torch.ones(5)], path)
    mapped = torch.load(path, mmap=True)
    assert [tensor.data_ptr() % 64 for tensor in mapped] == [0, 0]
    mapped[1].add_(1)
    assert torch.load(path)[1].tolist() == [1] * 5
    torch.save(mapped, path)
    assert mapped[0].tolist() == [1] * 3 and torch.load(path)[1].tolist() == [2] * 5


def test_mmap_is_refused_where_it_cannot_work(tmp_path):
    torch.save(1, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(RuntimeError, match="zip format"):
        torch.load(tmp_path / "old.pt", mmap=True)
    with pytest.raises(ValueError, match="path"):
        torch.load(io.BytesIO(), mmap=True)
