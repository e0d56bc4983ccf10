import argparse
import io
import pickle
import pickletools
import zipfile

import pytest

import torchtwin as torch
from torchtwin import nn

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64", "complex64"]


class Tagged(torch.Tensor):
    pass


def saved(obj, **options):
    buffer = io.BytesIO()
    torch.save(obj, buffer, **options)
    buffer.seek(0)
    return buffer


def names_in(obj):
    data = zipfile.ZipFile(saved(obj)).read("archive/data.pkl")
    return {arg.replace(" ", ".") for op, arg, _ in pickletools.genops(data) if op.name == "GLOBAL"}


@pytest.fixture(params=["zip", "legacy"])
def again(request):
    def round_trip(obj, **options):
        return torch.load(saved(obj, _use_new_zipfile_serialization=request.param == "zip"), **options)

    return round_trip


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_survives(again, name):
    tensor = torch.tensor([0, 1, 100]).to(getattr(torch, name))
    loaded = again(tensor)
    assert (loaded.dtype, loaded.tolist()) == (tensor.dtype, tensor.tolist())


def test_strides_survive(again):
    wave = torch.arange(24.0).sin()
    tensors = [wave.reshape(2, 3, 4).permute(2, 0, 1), wave[:18].reshape(3, 6)[:, ::2], wave[None, :3].expand(2, 3)]
    loaded = again(tensors)
    assert [tensor.stride() for tensor in loaded] == [(1, 12, 4), (6, 2), (0, 1)]
    assert all(map(torch.equal, loaded, tensors))


def test_views_still_share_and_repeats_are_one_object(again):
    base = torch.arange(6.0)
    whole, part, repeat = again([base, base[2:4], base])
    part.zero_()
    assert whole.tolist() == [0, 1, 0, 0, 4, 5]
    assert repeat is whole


def test_a_parameter_keeps_its_class_and_attributes_but_not_its_grad(again):
    parameter = nn.Parameter(torch.ones(2))
    parameter.grad, parameter.note = torch.ones(2), "kept"
    loaded = again(parameter)
    assert (type(loaded), loaded.requires_grad, loaded.grad, loaded.note) == (nn.Parameter, True, None, "kept")


def test_lazy_bits_survive(again):
    conjugate = torch.tensor([1 + 2j]).conj()
    loaded, negated = again(conjugate), again(conjugate.imag)
    assert loaded.is_conj() and loaded.resolve_conj().tolist() == [1 - 2j]
    assert negated.is_neg() and negated.resolve_neg().tolist() == [-2]


def test_sparse_empty_and_meta_tensors_survive(again):
    sparse = torch.sparse_coo_tensor(torch.tensor([[2, 0, 2]]), torch.tensor([1.0, 2.0, 4.0]), (3,))
    sparse, empty, meta = again([sparse, torch.empty(0, 3), torch.empty(2, device="meta")])
    assert not sparse.is_coalesced() and sparse.to_dense().tolist() == [2, 0, 5]
    assert empty.shape == (0, 3) and meta.is_meta


def test_plain_data_needs_no_permission(again):
    data = [torch.float16, torch.device("cpu"), torch.Size([2]), torch.strided, {1}, b"\xff", bytearray(b"a"), 1j, "é"]
    loaded = again(data)
    assert loaded == data and list(map(type, loaded)) == list(map(type, data))


def test_a_state_dict_keeps_its_metadata(again):
    assert again(nn.BatchNorm1d(2).state_dict())._metadata == {"": {"version": 2}}


def test_a_subclass_loads_once_it_is_allowed(again):
    tensor = torch.ones(1).as_subclass(Tagged)
    with torch.serialization.safe_globals([Tagged]):
        assert type(again(tensor)) is Tagged
    with pytest.raises(pickle.UnpicklingError, match=r"Tagged.*safe_globals"):
        again(tensor)


def test_an_allowed_class_gets_its_state(again):
    options = argparse.Namespace(weight=torch.ones(1), rate=0.5)
    with torch.serialization.safe_globals([argparse.Namespace]):
        assert again(options) == options


def test_a_whole_module_goes_under_pytorchs_names(again):
    layer = nn.Linear(2, 2)
    layer.activation = nn.functional.relu
    assert names_in(layer) == {
        "__builtin__.set",
        "collections.OrderedDict",
        "torch.FloatStorage",
        "torch._utils._rebuild_parameter",
        "torch._utils._rebuild_tensor_v2",
        "torch.nn.functional.relu",
        "torch.nn.modules.linear.Linear",
    }
    loaded = again(layer, weights_only=False)
    assert loaded.activation is nn.functional.relu
    assert torch.equal(loaded(torch.ones(2)), layer(torch.ones(2)))


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("zipped", [True, False])
def test_newer_pickle_protocols_work(protocol, zipped):
    data = {"w": torch.ones(1), "s": {1, 2}, "b": bytearray(b"xy")}
    assert torch.load(saved(data, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)) == data


def test_one_storage_under_two_dtypes_is_refused():
    floats = torch.ones(2)
    with pytest.raises(RuntimeError, match="one storage"):
        saved([floats, floats.view(torch.int32)])


def test_legacy_checkpoints_can_follow_one_another():
    buffer = io.BytesIO()
    for value in (1.0, 2.0):
        torch.save(torch.tensor(value), buffer, _use_new_zipfile_serialization=False)
    buffer.seek(0)
    assert [torch.load(buffer).item(), torch.load(buffer).item()] == [1, 2]
