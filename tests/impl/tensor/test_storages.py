import copy
import pickle
import sys

import pytest

import torchtwin as torch


def test_a_typed_storage_shares_its_tensors_memory_and_counts_in_elements():
    tensor = torch.arange(3, dtype=torch.int16)
    storage = tensor.storage()
    assert isinstance(storage, torch.ShortStorage) and not isinstance(storage, torch.IntStorage)
    assert (storage.type(), storage.untyped().type()) == ("torch.ShortStorage", "torch.storage.UntypedStorage")
    storage.fill_(7)[1] = 8
    assert tensor.tolist() == list(storage) == [7, 8, 7]
    storage.resize_(5)
    assert (len(storage), tensor.untyped_storage().nbytes(), storage[1]) == (5, 10, 8)
    assert storage._cdata == tensor[1:].storage()._cdata != storage.clone()._cdata


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))])
def test_a_copy_has_memory_of_its_own(duplicate):
    storage = torch.DoubleStorage([1.5, 2])
    twin = duplicate(storage)
    storage.fill_(0)
    assert (twin.dtype, twin.tolist()) == (torch.float64, [1.5, 2])


def test_casts_convert_values_and_copy_moves_bytes():
    storage = torch.FloatStorage([1.5, -2, 0])
    assert (storage.long().tolist(), storage.bool().tolist()) == ([1, -2, 0], [True, True, False])
    assert storage.type("torch.HalfStorage").dtype is torch.float16 and storage.type(torch.FloatStorage) is storage
    assert torch.UntypedStorage([3, 4]).double().tolist() == [3.0, 4.0]
    assert torch.IntStorage(1).copy_(torch.FloatStorage([1.0])).tolist() == [0x3F800000]
    assert (
        repr(torch.CharStorage([1, 2]))
        == " 1\n 2\n[torch.storage.TypedStorage(dtype=torch.int8, device=cpu) of size 2]"
    )


def test_a_buffer_is_copied_in_the_byte_order_that_is_named():
    data = bytearray(b"\xff\x01\x00\x02\x00")
    little, big = (torch.ShortStorage.from_buffer(data, order, offset=1) for order in ("little", "big"))
    data[1] = 9
    assert (little.tolist(), big.tolist()) == ([1, 2], [256, 512])
    assert len(torch.ByteStorage.from_buffer(b"")) == 0
    with pytest.raises(ValueError, match="whole elements"):
        torch.ShortStorage.from_buffer(data, sys.byteorder)
    with pytest.raises(RuntimeError, match="byte_order"):
        torch.ShortStorage.from_buffer(b"ab")


def test_byteswap_turns_each_part_of_a_complex_number():
    storage = torch.UntypedStorage(range(8))
    storage.byteswap(torch.complex64)
    assert storage.tolist() == [3, 2, 1, 0, 7, 6, 5, 4]


def test_a_shared_file_gets_the_writes(tmp_path):
    path = str(tmp_path / "bytes")
    storage = torch.ByteStorage.from_file(path, True, 2).fill_(65)
    private = torch.ByteStorage.from_file(path, False, 2).fill_(66)
    assert (storage.filename, private.filename, (tmp_path / "bytes").read_bytes()) == (path, None, b"AA")


def test_a_meta_storage_has_a_size_but_no_values():
    for storage in (torch.empty(3, device="meta").storage(), torch.TypedStorage([1, 2, 3], device="meta")):
        assert (storage.device.type, len(storage), storage.nbytes()) == ("meta", 3, 12)
        for read in (storage.tolist, storage.cpu, lambda storage=storage: storage[0]):
            with pytest.raises(NotImplementedError):
                read()
        with pytest.raises(RuntimeError, match="no memory"):
            storage.share_memory_()


def test_a_storage_of_another_dtype_is_not_read_as_this_one():
    for use in (torch.ones(1).set_, torch.FloatTensor):
        with pytest.raises(RuntimeError, match="int32"):
            use(torch.IntStorage([1]))
    with pytest.raises(RuntimeError, match="FloatStorage holds"):
        torch.FloatStorage(1, dtype=torch.int8)
