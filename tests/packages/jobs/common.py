"""What the jobs share: made-up inputs, and the way to hand in results."""

import json
import sys

import numpy as np
import torch

SENTENCES = [
    "A wonderful, warm film.",
    "The plot is dull and far too long.",
    "Cats sleep all day.",
    "Rain is due at noon.",
]


def picture(height=96, width=128, seed=0):
    """A Pillow image of soft blobs and a few rectangles."""
    from PIL import Image

    random = np.random.default_rng(seed)
    pixels = np.array(Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8)).resize((width, height)))
    for top, left in random.integers(0, (height * 3 // 4, width * 3 // 4), (5, 2)):
        pixels[top : top + height // 5, left : left + width // 5] = random.integers(0, 256, 3)
    return Image.fromarray(pixels)


def sound(seconds=1.0, rate=16000):
    """A gliding tone with overtones, which swells and fades, and a little noise."""
    time = np.arange(int(seconds * rate)) / rate
    tone = sum(np.sin(2 * np.pi * k * (140 * time + 30 * time**2)) / k for k in range(1, 12))
    noise = np.random.default_rng(0).normal(size=len(time))
    return torch.tensor(0.2 * tone * np.sin(3 * np.pi * time) ** 2 + 0.01 * noise, dtype=torch.float32)


def _summary(value):
    if isinstance(value, torch.Tensor):
        value = value.detach().numpy()
    elif isinstance(value, list | tuple):
        value = [item.tolist() if isinstance(item, torch.Tensor) else item for item in value]
    array = np.asarray(value)
    flat = array.ravel()
    sample = flat[np.sort(np.random.default_rng(0).permutation(flat.size)[:24])].tolist()
    if array.dtype.kind == "f":
        sample = [float(f"{number:.8g}") for number in [*sample, np.abs(flat, dtype=float).mean()]]
    elif array.dtype.kind in "iub":
        sample.append(int(flat.sum()))
    return {"type": array.dtype.name, "shape": array.shape, "values": sample}


def report(**results):
    """Writes each result's type, shape, up to 24 of its elements, and its mean magnitude or its sum."""
    with open(sys.argv[1], "w") as file:
        json.dump({"library": torch.__spec__.name, "results": {k: _summary(v) for k, v in results.items()}}, file)
