import argparse
import io
import mmap
import zipfile

import pytest

import torchtwin as torch
from torchtwin import serialization
from torchtwin.utils.serialization import config


def saved(obj):
    stream = io.BytesIO()
    torch.save(obj, stream)
    return io.BytesIO(stream.getvalue())


def test_a_file_without_checksums_loads(monkeypatch):
    monkeypatch.setattr(config.save, "compute_crc32", True)
    serialization.set_crc32_options(False)
    file = saved([torch.arange(5), torch.ones(0)])
    assert [tensor.tolist() for tensor in torch.load(file)] == [[0, 1, 2, 3, 4], []]
    assert {entry.CRC for entry in zipfile.ZipFile(file).infolist()} == {0}


def test_records_start_at_the_alignment_that_is_set(monkeypatch):
    monkeypatch.setattr(config.save, "storage_alignment", 4096)
    assert saved(torch.tensor(list(b"needle"), dtype=torch.uint8)).getvalue().index(b"needle") % 4096 == 0


@pytest.mark.parametrize(("order", "value"), [(None, 1), ("LITTLE", 1), ("BIG", 256)])
def test_the_default_byte_order_holds_only_for_a_file_that_states_none(monkeypatch, order, value):
    monkeypatch.setattr(config.load, "endianness", None)
    serialization.set_default_load_endianness(order and serialization.LoadEndianness[order])
    stated = saved(torch.ones(1, dtype=torch.int16))
    silent = io.BytesIO(stated.getvalue().replace(b"byteorder", b"unrelated"))
    assert (torch.load(stated).item(), torch.load(silent).item()) == (1, value)


def test_writes_to_a_shared_mapping_reach_the_file_which_still_loads(tmp_path):
    path = tmp_path / "weights.pt"
    torch.save([torch.zeros(2), torch.zeros(1)], path)
    with serialization.set_default_mmap_options(mmap.MAP_SHARED):
        torch.load(path, mmap=True)[1][0] = 3
    torch.load(path, mmap=True)[0][0] = 4
    assert [tensor.tolist() for tensor in torch.load(path)] == [[0, 0], [3]]


def test_skipping_data_keeps_all_but_the_values():
    whole = torch.full((2, 3), 7.0)
    with serialization.skip_data():
        file = saved([whole, whole[1]])
    matrix, row = torch.load(file)
    assert matrix.tolist() == [[0] * 3] * 2 and row.data_ptr() == matrix[1].data_ptr()
    assert torch.load(saved(whole)).equal(whole)


def test_views_stay_views_on_the_meta_device():
    whole = torch.ones(2, 3)
    matrix, row, storage = torch.load(saved([whole, whole[1], whole.storage()]), map_location="meta")
    assert matrix.is_meta and row.storage_offset() == 3 and storage.untyped() is row.untyped_storage()


def test_unsafe_names_are_listed_without_running_the_file():
    class Trap:
        def __reduce__(self):
            return int, ("not a number",)

    content = [Trap(), argparse.Namespace(), torch.nn.Parameter(torch.ones(1)), {1}]
    assert serialization.get_unsafe_globals_in_checkpoint(saved(content)) == ["argparse.Namespace", "builtins.int"]
    with serialization.safe_globals([int]):
        assert serialization.get_unsafe_globals_in_checkpoint(saved(content)) == ["argparse.Namespace"]
