import io

import pytest

import torchtwin as torch
from torchtwin import linalg, nn

F = nn.functional
N = 400_000  # a square of this side would take 640 GB


@pytest.mark.parametrize(
    "op",
    [
        torch.tril, lambda x: x @ x, lambda x: x.sort()[0], lambda x: x.cumsum(0), lambda x: x.softmax(0), linalg.inv,
        lambda x: x.var(0) + x, lambda x: x.flip(0), lambda x: linalg.svd(x)[0], lambda x: linalg.qr(x)[0],
        lambda x: linalg.eigh(x)[1], lambda x: torch.fft.fft(x).real, lambda x: F.layer_norm(x, (N,)), F.dropout,
        lambda x: F.conv2d(x[None], x[None, None, :3, :3], padding=1)[0], lambda x: F.max_pool2d(x[None], 1)[0],
        lambda x: x.gather(0, x.long()), lambda x: F.scaled_dot_product_attention(x, x, x), linalg.matrix_exp,
        lambda x: F.embedding(x[0].long(), x), lambda x: x.any(0) * x, lambda x: torch.cdist(x, x),
    ],
)  # fmt: skip
def test_an_op_and_its_backward_take_no_memory(op):
    x = torch.empty(N, N, device="meta", requires_grad=True)
    result = op(x)
    result.sum().backward()
    assert result.is_meta
    assert x.grad.is_meta
    assert result.shape == x.grad.shape == (N, N)


@pytest.mark.parametrize("op", [torch.nonzero, torch.unique, lambda x: x[x > 0], lambda x: x + torch.ones(3)])
def test_what_needs_values_or_mixes_devices_is_refused(op):
    with pytest.raises(RuntimeError, match="meta"):
        op(torch.empty(3, device="meta"))


def test_an_op_still_makes_its_checks():
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        torch.empty(2, 3, device="meta") @ torch.empty(2, 3, device="meta")


@pytest.mark.parametrize("is_zip", [True, False])
def test_loading_to_meta_reads_no_data(is_zip):
    class Counted(io.BytesIO):
        count = 0

        def read(self, size=-1):
            self.count += len(data := super().read(size))
            return data

        def readinto(self, buffer):
            self.count += (size := super().readinto(buffer))
            return size

    file = Counted()
    torch.save({"w": torch.ones(500, 500)}, file, _use_new_zipfile_serialization=is_zip)
    file.seek(0)
    loaded = torch.load(file, map_location="meta")["w"]
    assert (loaded.is_meta, loaded.shape) == (True, (500, 500))
    assert file.count < 200_000


@pytest.mark.parametrize("mode", ["nearest", "linear", "reflect", "replicate", "circular"])
def test_resizing_and_padding_build_no_table_of_a_side(mode):
    side = 10**12
    x = torch.empty(8, 8, side, device="meta", requires_grad=True)
    result = F.interpolate(x, side + 2, mode=mode) if mode in ("nearest", "linear") else F.pad(x, (-1, 3), mode)
    result.sum().backward()
    assert (result.is_meta, result.shape, x.grad.is_meta, x.grad.shape) == (True, (8, 8, side + 2), True, x.shape)
