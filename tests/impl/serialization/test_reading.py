"""Checkpoints put together by hand, in the text form of pickle."""

import io
import pickle
import random
import struct
import zipfile

import pytest

import torchtwin as torch

FOUR_FLOATS = struct.pack("<4f", 1, 2, 3, 4)


def tensor_pickle(offset=0, size=4, stride=1, count=4, location="cpu"):
    return (
        "ctorch._utils\n_rebuild_tensor_v2\n("
        f"(Vstorage\nctorch\nFloatStorage\nV0\nV{location}\nI{count}\ntQ"
        f"I{offset}\n(I{size}\nt(I{stride}\ntI00\nccollections\nOrderedDict\n)RtR."
    ).encode()


def checkpoint(data, storage=FOUR_FLOATS, compression=zipfile.ZIP_STORED, byteorder="little"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, contents in {"data.pkl": data, "data/0": storage, "version": "3\n", "byteorder": byteorder}.items():
            archive.writestr(f"any name/{name}", contents)
    buffer.seek(0)
    return buffer


def test_offset_and_stride_select_from_the_storage():
    assert torch.load(checkpoint(tensor_pickle(offset=1, size=2, stride=2))).tolist() == [2, 4]


def test_repacked_and_big_endian_files_open():
    assert torch.load(checkpoint(tensor_pickle(), compression=zipfile.ZIP_DEFLATED)).tolist() == [1, 2, 3, 4]
    big = checkpoint(tensor_pickle(), struct.pack(">4f", 1, 2, 3, 4), byteorder="big")
    assert torch.load(big).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("place", ["cpu", torch.device("cpu"), {"cuda:0": "cpu"}, lambda storage, location: storage])
def test_a_file_from_a_gpu_opens_with_map_location(place):
    assert torch.load(checkpoint(tensor_pickle(location="cuda:0")), place).tolist() == [1, 2, 3, 4]


def test_a_file_from_a_gpu_asks_for_map_location():
    with pytest.raises(RuntimeError, match="map_location='cpu'"):
        torch.load(checkpoint(tensor_pickle(location="cuda:0")))


def test_map_location_meta_gives_no_data():
    assert torch.load(checkpoint(tensor_pickle()), "meta").is_meta


@pytest.mark.parametrize(
    "fault", [{"size": 5}, {"offset": 1}, {"stride": 2}, {"stride": -1}, {"offset": -1}, {"size": 2**64}, {"count": 5}]
)
def test_a_tensor_cannot_reach_outside_its_storage(fault):
    with pytest.raises(RuntimeError, match=r"^load: "):
        torch.load(checkpoint(tensor_pickle(**fault)))


def test_a_sparse_index_out_of_range_is_refused():
    buffer = io.BytesIO()
    sparse = torch.sparse_coo_tensor(torch.tensor([[1]]), torch.ones(1), (3,))
    sparse._indices().fill_(3)
    torch.save(sparse, buffer)
    with pytest.raises(RuntimeError, match="out of range"):
        torch.load(io.BytesIO(buffer.getvalue()))


def test_weights_only_runs_no_code(capsys):
    greeting = b"cbuiltins\nprint\n(Vhello\ntR."
    with pytest.raises(pickle.UnpicklingError, match=r"builtins\.print"):
        torch.load(checkpoint(greeting))
    assert capsys.readouterr().out == ""
    torch.load(checkpoint(greeting), weights_only=False)
    assert capsys.readouterr().out == "hello\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"(Vhello\nibuiltins\nprint\n.", "instruction"),
        (b"cbuiltins\nbytearray\n(I1000000\ntR.", "not allowed"),
        (b"ctorch\nTensor\n(I1000000\ntR.", "not allowed"),
        (b"ctorch._utils\n_rebuild_tensor\n}b.", "set the state"),
        (b")" + b"\x85" * 1000 + b".", "nest"),
        (b")" + b"2\x86" * 40 + b".", "items in all"),
        (b"\x8e" + struct.pack("<Q", 2**50), "cut short"),
    ],
    ids=["instance", "bytearray", "tensor", "function state", "deep", "doubling", "long"],
)
def test_weights_only_refuses_what_save_never_writes(data, message):
    with pytest.raises(pickle.UnpicklingError, match=message):
        torch.load(checkpoint(data))


def test_expansion_is_limited():
    with pytest.raises(RuntimeError, match="would expand"):
        torch.load(checkpoint(tensor_pickle(), bytes(65 * 2**20), zipfile.ZIP_DEFLATED))


def test_what_we_cannot_rebuild_is_named_as_our_gap():
    with pytest.raises(NotImplementedError, match=r"_rebuild_nested_tensor.*gap in torchtwin"):
        torch.load(checkpoint(b"ctorch._utils\n_rebuild_nested_tensor\n."))
    with pytest.raises(AttributeError, match=r"Absent.*gap in torchtwin"):
        torch.load(checkpoint(b"ctorch.nn.modules.absent\nAbsent\n."), weights_only=False)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"<!DOCTYPE html>", "web page"),
        (struct.pack("<Q", 8) + b'{"a":{}}', "safetensors"),
        (pickle.dumps([1]), "plain pickle"),
    ],
)
def test_a_foreign_file_is_named(contents, cause):
    with pytest.raises((pickle.UnpicklingError, EOFError), match=cause):
        torch.load(io.BytesIO(contents))


def test_a_changed_byte_of_data_is_noticed():
    contents = checkpoint(tensor_pickle()).getvalue().replace(FOUR_FLOATS, bytes(16))
    with pytest.raises(RuntimeError, match="checksum"):
        torch.load(io.BytesIO(contents))


@pytest.fixture(params=["zip", "legacy"])
def whole(request):
    buffer = io.BytesIO()
    torch.save(torch.nn.Linear(2, 2).state_dict(), buffer, _use_new_zipfile_serialization=request.param == "zip")
    return buffer.getvalue()


def test_a_file_cut_anywhere_says_so(whole):
    for length in range(4, len(whole)):
        with pytest.raises((RuntimeError, pickle.UnpicklingError), match="cut short"):
            torch.load(io.BytesIO(whole[:length]))


def test_damage_anywhere_gives_a_result_or_one_of_our_errors(whole):
    draw = random.Random(0)
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] = draw.randrange(256)
        try:
            torch.load(io.BytesIO(damaged))
        except (RuntimeError, pickle.UnpicklingError) as error:
            assert str(error).startswith("load: ") or "gap in torchtwin" in str(error)
