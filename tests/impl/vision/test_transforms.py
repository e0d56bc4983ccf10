import pytest

import torchtwin as torch
from torchtwin.vision import transforms as T
from torchtwin.vision.transforms import functional as F

PIXELS = [[1, 2, 3], [4, 5, 6]]


@pytest.fixture(params=["tensor", "pillow"])
def apply(request):
    def run(transform, pixels=PIXELS):
        image = torch.tensor([pixels], dtype=torch.uint8)
        return (transform(image) if request.param == "tensor" else F.pil_to_tensor(transform(F.to_pil_image(image))))[
            0
        ].tolist()

    return run


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (F.hflip, [[3, 2, 1], [6, 5, 4]]),
        (F.vflip, [[4, 5, 6], [1, 2, 3]]),
        (T.Pad((1, 0), fill=9), [[9, 1, 2, 3, 9], [9, 4, 5, 6, 9]]),
        (T.Pad((2, 0, 0, 0), padding_mode="edge"), [[1, 1, 1, 2, 3], [4, 4, 4, 5, 6]]),
        (T.Pad((2, 0, 0, 0), padding_mode="reflect"), [[3, 2, 1, 2, 3], [6, 5, 4, 5, 6]]),
        (T.Pad((2, -1, 0, 0), padding_mode="symmetric"), [[5, 4, 4, 5, 6]]),
        (T.CenterCrop((3, 1)), [[2], [5], [0]]),
        (lambda image: F.crop(image, -1, 2, 2, 2), [[0, 0], [3, 0]]),
        (lambda image: F.crop(image, -9, 0, 1, 2), [[0, 0]]),
        (lambda image: T.TenCrop(1)(image)[5], [[3]]),
        (T.Resize((2, 6), T.InterpolationMode.NEAREST), [[1, 1, 2, 2, 3, 3], [4, 4, 5, 5, 6, 6]]),
        (T.Compose([T.RandomHorizontalFlip(1), T.RandomVerticalFlip(0)]), [[3, 2, 1], [6, 5, 4]]),
    ],
)
def test_geometry_is_the_same_for_both_kinds_of_image(apply, transform, expected):
    assert apply(transform) == expected


def test_shrinking_averages(apply):
    assert apply(T.Resize((1, 2)), [[0, 70, 140, 210]]) == [[50, 160]]


def test_one_size_sets_the_short_edge():
    assert T.Resize(4)(torch.zeros(3, 10, 25)).shape == (3, 4, 10)
    assert T.Resize(4, max_size=5)(torch.zeros(3, 25, 10)).shape == (3, 5, 2)


def test_random_windows_follow_torchvisions_stream():
    torch.manual_seed(0)
    image = torch.zeros(3, 40, 60)
    assert T.RandomCrop.get_params(image, (8, 8)) == (32, 32, 8, 8)
    assert T.RandomResizedCrop.get_params(image, (0.08, 1.0), (0.75, 4 / 3)) == (11, 15, 22, 18)


def test_an_image_becomes_a_normalized_tensor():
    image = F.to_pil_image(torch.tensor([0, 51, 255], dtype=torch.uint8).view(3, 1, 1))
    result = T.Compose([T.ToTensor(), T.Normalize((0.5, 0.1, 0), (0.5, 0.1, 2))])(image)
    assert image.mode == "RGB" and result.flatten().tolist() == pytest.approx([-1, 1, 0.5])


@pytest.mark.parametrize(
    ("values", "source", "target", "expected"),
    [
        ([0, 0.5, 1], torch.float32, torch.uint8, [0, 127, 255]),
        ([0, 255], torch.uint8, torch.float64, [0, 1]),
        ([1, 255], torch.uint8, torch.int16, [128, 32640]),
        ([128, 32767], torch.int16, torch.uint8, [1, 255]),
    ],
)
def test_a_change_of_dtype_keeps_brightness(values, source, target, expected):
    result = F.convert_image_dtype(torch.tensor(values, dtype=source), target)
    assert (result.dtype, result.tolist()) == (target, expected)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: F.convert_image_dtype(torch.ones(1), torch.int32), RuntimeError),
        (lambda: F.normalize(torch.ones(1, 1, 1), 0, 0), ValueError),
        (lambda: F.to_tensor(torch.ones(2, 2)), TypeError),
        (lambda: F.hflip("cat.png"), TypeError),
        (lambda: T.Pad((1, 2, 3)), ValueError),
        (lambda: T.RandomCrop(3)(torch.ones(1, 2, 2)), ValueError),
    ],
)
def test_bad_input_is_refused(call, error):
    with pytest.raises(error):
        call()
