import errno
import io
import os
import stat
import tempfile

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


def test_checkpoints_in_a_row_are_not_taken_for_the_last():
    torch.save("first", stream := io.BytesIO())
    second = stream.tell()
    torch.save("second", stream)
    with pytest.raises(RuntimeError, match="several checkpoints"):
        torch.load(io.BytesIO(stream.getvalue()))
    stream.seek(second)
    assert torch.load(stream) == "second"


def test_a_wrong_argument_is_not_blamed_on_the_file(tmp_path):
    torch.save(torch.ones(1), tmp_path / "one.pt")
    with pytest.raises(TypeError, match="map_location must be"):
        torch.load(tmp_path / "one.pt", 0)
    with pytest.raises(TypeError, match="'wb'"):
        torch.save(1, io.StringIO())


def test_records_past_the_reach_of_plain_zip_stay_aligned_and_open_in_pytorch(tmp_path, monkeypatch):
    pytorch = pytest.importorskip("torch")
    monkeypatch.setattr("zipfile.ZIP64_LIMIT", 1000)  # as if that were 2 GiB
    torch.save([torch.ones(999), torch.arange(3)], tmp_path / "large.pt")
    assert b"PK\x06\x06" in (tmp_path / "large.pt").read_bytes()
    for library in (torch, pytorch):
        large, after = library.load(tmp_path / "large.pt", mmap=True)
        assert (large.sum().item(), after.tolist(), large.data_ptr() % 64, after.data_ptr() % 64) == (
            999,
            [0, 1, 2],
            0,
            0,
        )


@pytest.mark.parametrize("is_zip", [True, False])
def test_an_open_file_is_flushed(tmp_path, is_zip):
    with open(tmp_path / "a.pt", "wb") as file:
        torch.save(7, file, _use_new_zipfile_serialization=is_zip)
        assert torch.load(file.name) == 7


def test_a_save_by_name_reaches_an_open_handle_and_a_hard_link(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as handle:
        for length in (5000, 3):
            torch.save(torch.ones(length), handle.name)
            handle.seek(0)
            assert len(torch.load(handle)) == length
    torch.save(1, tmp_path / "a.pt")
    os.link(tmp_path / "a.pt", tmp_path / "b.pt")
    torch.save(2, tmp_path / "a.pt")
    assert torch.load(tmp_path / "b.pt") == 2 and sorted(os.listdir(tmp_path)) == ["a.pt", "b.pt"]


def _failing(code):
    def fail(*arguments):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.parametrize("step, code", [("replace", errno.EBUSY), ("chown", errno.EPERM)])
def test_a_file_that_is_mounted_or_anothers_is_overwritten(tmp_path, monkeypatch, step, code):
    torch.save(1, path := tmp_path / "a.pt")
    inode = path.stat().st_ino
    monkeypatch.setattr(os, step, _failing(code))
    torch.save(torch.ones(2), path)
    assert path.stat().st_ino == inode and os.listdir(tmp_path) == ["a.pt"]
    mapped = torch.load(path, mmap=True)
    if os.path.exists("/proc/self/maps"):
        with pytest.raises(RuntimeError, match="mapped"):
            torch.save(torch.zeros(2), path)
    assert mapped.tolist() == [1, 1]


def test_an_overwrite_that_fails_midway_is_undone(tmp_path, monkeypatch):
    torch.save("old", path := tmp_path / "a.pt")
    os.link(path, tmp_path / "b.pt")
    steps = iter([os.fsync, _failing(errno.ENOSPC)])
    monkeypatch.setattr(os, "fsync", lambda descriptor: next(steps)(descriptor))
    with pytest.raises(OSError, match="space"):
        torch.save(torch.ones(9999), path)
    assert torch.load(path) == "old"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_saving_keeps_the_owner(tmp_path):
    torch.save(1, path := tmp_path / "a.pt")
    os.chown(path, 1111, 2222)
    torch.save(2, path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1111, 2222)


def test_the_name_of_a_folder_makes_no_file(tmp_path):
    with pytest.raises(RuntimeError, match="names a folder"):
        torch.save(1, f"{tmp_path}/runs/")
    assert not os.listdir(tmp_path)
