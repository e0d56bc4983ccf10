from PIL import Image

import torchtwin as torch
from torchtwin.vision.utils import make_grid, save_image


def test_a_grid_has_borders_and_blank_cells():
    grid = make_grid(torch.tensor([1.0, 2.0, 3.0]).view(3, 1, 1, 1), nrow=2, padding=1, pad_value=9)
    assert grid.tolist() == [[[9] * 5, [9, 1, 9, 2, 9], [9] * 5, [9, 3, 9, 9, 9], [9] * 5]] * 3


def test_normalizing_leaves_the_input_alone():
    images = torch.tensor([0.0, 2.0, 4.0, 8.0]).view(2, 1, 1, 2)
    assert make_grid(images, padding=0, normalize=True)[0].tolist() == [[0, 0.25, 0.5, 1]]
    assert make_grid(images, padding=0, normalize=True, scale_each=True)[0].tolist() == [[0, 1, 0, 1]]
    assert images.max().item() == 8


def test_a_saved_image_is_rounded_and_clipped(tmp_path):
    save_image(torch.tensor([-1.0, 0.5, 2.0], requires_grad=True).view(3, 1, 1), tmp_path / "dot.png")
    with Image.open(tmp_path / "dot.png") as image:
        assert image.getpixel((0, 0)) == (0, 128, 255)
