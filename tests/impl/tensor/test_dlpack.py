import ctypes
import weakref

import numpy as np
import pytest

import torchtwin as torch
from torchtwin._core.dtypes import ALL

# From the standard's list of type codes.
CODES = {"int8": 0, "uint32": 1, "float16": 2, "bfloat16": 4, "complex32": 5, "bool": 6, "float8_e4m3fn": 10}
CODES |= {"float8_e4m3fnuz": 11, "float8_e5m2": 12, "float8_e5m2fnuz": 13, "float8_e8m0fnu": 14}


@pytest.mark.parametrize("dtype", ALL)
@pytest.mark.parametrize("export", [lambda tensor: tensor, torch.to_dlpack])
def test_every_dtype_comes_back_on_the_same_memory(dtype, export):
    tensor = torch.empty(4, 6, dtype=dtype)[1:, ::2].t()
    back = torch.from_dlpack(export(tensor))
    assert (back.dtype, back.shape, back.stride(), back.data_ptr()) == (dtype, (3, 3), (2, 6), tensor.data_ptr())


@pytest.mark.parametrize("name", CODES)
def test_a_capsule_names_its_dtype_as_the_standard_does(name):
    capsule = torch.to_dlpack(torch.empty(1, dtype=getattr(torch, name)))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    code, bits = ctypes.string_at(pointer(capsule, b"dltensor") + 20, 2)
    assert (code, bits) == (CODES[name], 8 * getattr(torch, name).itemsize)


def test_numpy_shares_memory_both_ways_unless_it_asks_for_a_copy():
    tensor, array = torch.zeros(2), np.zeros(2)
    np.from_dlpack(tensor)[0] = np.from_dlpack(tensor, copy=True)[1] = torch.from_dlpack(array)[1] = 5
    assert (tensor.tolist(), array.tolist()) == ([5, 0], [0, 5])


@pytest.mark.parametrize("consume", [torch.from_dlpack, lambda capsule: capsule])
def test_the_memory_is_held_in_place_until_the_last_user_goes(consume):
    storage = torch.zeros(100).untyped_storage()
    user = consume(torch.to_dlpack(torch.empty(0).set_(storage)))
    assert not storage.resizable()
    watched = weakref.ref(storage)
    del storage
    assert watched() is not None
    del user
    assert watched() is None


def test_a_capsule_is_used_once():
    capsule = torch.to_dlpack(torch.ones(1))
    assert torch.asarray(capsule).tolist() == [1]
    with pytest.raises(RuntimeError, match="not been used"):
        torch.from_dlpack(capsule)


def test_an_exporter_serves_as_data():
    class Old:
        def __dlpack__(self):
            return array.__dlpack__()

    array = np.arange(3.0)
    copied, shared = torch.tensor(Old(), dtype=torch.int8), torch.as_tensor(Old())
    array[0] = 9
    assert (copied.tolist(), copied.dtype, shared.tolist()) == ([0, 1, 2], torch.int8, [9, 1, 2])


def test_what_a_capsule_cannot_describe_is_refused():
    number = torch.tensor([1j]).conj()
    for tensor in (number, number.imag, torch.ones(1, requires_grad=True), torch.ones(1, device="meta")):
        with pytest.raises(BufferError):
            tensor.__dlpack__()
    with pytest.raises(ValueError, match="negative stride"):
        torch.from_dlpack(np.arange(3)[::-1])


def test_pytorchs_tensors_pass_both_ways():
    pytorch = pytest.importorskip("torch")
    theirs = pytorch.arange(3).bfloat16()
    ours = torch.from_dlpack(theirs).mul_(2)
    assert ours.dtype is torch.bfloat16 and theirs.tolist() == pytorch.from_dlpack(ours).tolist() == [0, 2, 4]
