import pytest

import torchtwin as torch
from torchtwin.vision import io
from torchtwin.vision.transforms import v2

PIXELS = torch.arange(0, 240, 10).byte().view(3, 2, 4)


def test_an_image_is_read_from_its_path_or_its_bytes(tmp_path):
    v2.ToPILImage()(PIXELS).save(path := tmp_path / "image.png")
    assert io.read_image(path).equal(PIXELS)
    with_alpha = io.decode_image(torch.tensor(list(path.read_bytes())).byte(), "RGBA")
    assert with_alpha[:3].equal(PIXELS) and with_alpha[3].unique().tolist() == [255]
    with pytest.raises(RuntimeError, match="decode_image"):
        io.decode_image(PIXELS.flatten())


def test_v2_turns_any_image_into_floats():
    prepare = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    for image in (v2.ToPILImage()(PIXELS), PIXELS.permute(1, 2, 0).numpy(), PIXELS):
        torch.testing.assert_close(prepare(image), PIXELS / 255)
