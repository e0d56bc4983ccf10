import numpy
import pytest

import torchtwin as torch
from torchtwin.autograd import gradcheck, gradgradcheck
from torchtwin.nn import functional as F

ROW = torch.tensor([[[1.0, 2, 3, 4]]])


@pytest.mark.parametrize(
    ("mode", "amounts", "expected"),
    [
        ("constant", (1, -1), [0, 1, 2, 3]),
        ("reflect", (-2, 3), [3, 4, 3, 2, 1]),
        ("replicate", (2, -3), [1, 1, 1]),
        ("circular", (-2, 2), [3, 4, 3, 4]),
    ],
)
def test_padding_also_crops(mode, amounts, expected):
    assert F.pad(ROW, amounts, mode).flatten().tolist() == expected
    assert gradcheck(lambda x: F.pad(x, amounts, mode), ROW.double().requires_grad_())


def test_nearest_floors_and_nearest_exact_samples_centres():
    assert F.interpolate(ROW, 3).flatten().tolist() == [1, 2, 3]
    assert F.interpolate(ROW, 3, mode="nearest-exact").flatten().tolist() == [1, 3, 4]


def test_linear_with_and_without_aligned_corners():
    assert F.interpolate(ROW, 2, mode="linear").flatten().tolist() == [1.5, 3.5]
    assert F.interpolate(ROW, 2, mode="linear", align_corners=True).flatten().tolist() == [1, 4]


@pytest.mark.parametrize("options", [{"mode": "bicubic"}, {"mode": "lanczos", "antialias": True}])
def test_resizing_keeps_constants_and_channels_last(options):
    x = torch.ones(1, 2, 5, 4, dtype=torch.float64).contiguous(memory_format=torch.channels_last)
    resized = F.interpolate(x, (3, 7), **options)
    assert resized.is_contiguous(memory_format=torch.channels_last) and torch.allclose(resized, resized.new_ones(()))
    assert gradcheck(lambda x: F.interpolate(x, (3, 7), **options), x.requires_grad_())


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("mode, antialias", [("bilinear", True), ("bicubic", True), ("bicubic", False)])
def test_bytes_are_resized_to_pytorchs_very_values(mode, antialias, layout):
    reference = pytest.importorskip("torch")
    for channels, height, width in (1, 1, 1), (3, 37, 150), (4, 16, 64), (70, 3, 5):
        image = torch.randint(256, (2, channels, height, width), dtype=torch.uint8).contiguous(memory_format=layout)
        for size in (height, width), (height, 21), (5, width), (41, 67), (2, 2):
            options = {"size": size, "mode": mode, "antialias": antialias}
            expected = reference.nn.functional.interpolate(reference.from_numpy(image.numpy()), **options)
            assert numpy.array_equal(F.interpolate(image, **options).numpy(), expected.numpy()), (image.shape, size)


def test_the_identity_grid_reads_the_image_back():
    image = torch.rand(1, 2, 3, 4)
    grid = F.affine_grid(torch.eye(2, 3).unsqueeze(0), image.shape, align_corners=False)
    assert torch.allclose(F.grid_sample(image, grid, align_corners=False), image, atol=1e-6)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("border", ["zeros", "border", "reflection"])
def test_grid_sample_derivatives(mode, border):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((1, 2, 3, 2), (1, 2, 2, 2))]

    def sample(image, grid):
        return F.grid_sample(image, grid, mode, border, False)

    assert gradcheck(sample, inputs) and gradgradcheck(sample, inputs)


def test_pixel_shuffle_and_its_inverse():
    x = torch.arange(8).view(4, 1, 2)
    assert F.pixel_shuffle(x, 2).tolist() == [[[0, 2, 1, 3], [4, 6, 5, 7]]]
    assert torch.equal(F.pixel_unshuffle(F.pixel_shuffle(x, 2), 2), x)


@pytest.mark.parametrize(("mode", "theirs"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")])
@pytest.mark.parametrize("amounts", [(1, 0), (0, 0), (3, 700)])
def test_long_rows_are_padded_like_short_ones(mode, theirs, amounts):
    places = numpy.pad(numpy.arange(6000).reshape(2, 3000), [(0, 0), amounts], theirs)
    x = torch.arange(6000.0).view(2, 3000).requires_grad_()
    padded = F.pad(x, amounts, mode)
    assert padded.tolist() == places.tolist()
    padded.sum().backward()
    assert x.grad.view(-1).tolist() == numpy.bincount(places.ravel()).tolist()
