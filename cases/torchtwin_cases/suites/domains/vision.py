"""The `vision` suite: torchvision's transforms, grids and data sets, on tensors and Pillow images."""

from __future__ import annotations

import hashlib
import pickle
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...builder import Builder, Sym, host, torch
from ...program import Lib, Rule
from ...suite import Case, Context
from ..api import tours
from .media_tours import VISION
from .uses import Draw, Use, case, require

PACKAGES = ("torchvision", "PIL")

V: Any = Sym(Lib("", "torchvision"))
T = V.transforms
_TENSORS = ("uint8", "float32", "float64")
_DTYPES = ("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")


def _bytes(d: Draw, *shape: int) -> np.ndarray:
    return d.rng.integers(256, size=shape, dtype=np.uint8)


def _pillow(d: Draw, *modes: str) -> Any:
    height, width = d.between(9, 14), d.between(9, 14)
    image = host.PIL.Image.frombytes("RGB", (width, height), _bytes(d, height, width, 3).tobytes())
    return d.b.let("image", image.convert(d.pick(*modes or ("RGB", "RGB", "L", "RGBA", "P", "F"))))


def _tensor(d: Draw, *leading: int) -> Any:
    pixels = _bytes(d, *leading, d.between(9, 14), d.between(9, 14))
    return d.tensor(pixels if d.variant == "uint8" else pixels / 255)


def _image(d: Draw) -> Any:
    return _pillow(d) if d.variant == "pillow" else _tensor(d, *d.pick((3,), (3,), (1,), (2, 3)))


def _pixels(image: Any) -> Any:
    return host.numpy.array(image)


def _size(d: Draw) -> Any:
    return d.pick(d.between(3, 18), (d.between(3, 18), d.between(3, 18)), [d.between(3, 9)])


def _padding(d: Draw) -> Any:
    return d.pick(d.between(0, 4), (1, 2), [d.between(-2, 4) for _ in range(4)])


def _sampling(d: Draw) -> dict[str, Any]:
    modes = [getattr(T.InterpolationMode, name) for name in ("NEAREST", "NEAREST_EXACT", "BILINEAR", "BICUBIC")]
    return d.some(interpolation=modes, antialias=[True, False])


def _border(d: Draw) -> dict[str, Any]:
    return d.some(fill=[1], padding_mode=["constant", "edge", "reflect", "symmetric"])


def _box(d: Draw) -> list[int]:
    return [d.between(-2, 6), d.between(-2, 6), d.between(3, 12), d.between(3, 12)]


def _pads() -> list[Any]:
    return [T.Pad(1), T.Pad((2, 0), padding_mode="edge"), T.CenterCrop(7)]


# From a draw and an image to an image of the same kind.
_GEOMETRY: dict[str, Callable[[Draw, Any], Any]] = {
    "Resize": lambda d, x: T.Resize(_size(d), **_sampling(d), **d.some(max_size=[None, None, 19]))(x),
    "CenterCrop": lambda d, x: T.CenterCrop(_size(d))(x),
    "FiveCrop": lambda d, x: T.FiveCrop(d.pick(4, (5, 8)))(x)[d.between(0, 4)],
    "TenCrop": lambda d, x: T.TenCrop(d.pick(4, (5, 8)), d.pick(True, False))(x)[d.between(0, 9)],
    "Pad": lambda d, x: T.Pad(_padding(d), **_border(d))(x),
    "Grayscale": lambda d, x: T.Grayscale(d.pick(1, 3))(x),
    "Compose": lambda d, x: T.Compose(_pads())(x),
    "RandomCrop": lambda d, x: T.RandomCrop(_size(d), d.pick(None, 2), d.pick(True, True, False), **_border(d))(x),
    "RandomResizedCrop": lambda d, x: T.RandomResizedCrop(
        _size(d), **d.some(scale=[(0.5, 1), (2, 3)], ratio=[(0.2, 0.4)]), **_sampling(d)
    )(x),
    "RandomHorizontalFlip": lambda d, x: T.RandomHorizontalFlip(**d.some(p=[0.9]))(x),
    "RandomVerticalFlip": lambda d, x: T.RandomVerticalFlip(**d.some(p=[0.9]))(x),
    "RandomApply": lambda d, x: T.RandomApply(_pads(), 0.6)(x),
    "RandomChoice": lambda d, x: T.RandomChoice(_pads(), **d.some(p=[[1, 2, 3]]))(x),
    "RandomOrder": lambda d, x: T.RandomOrder(_pads())(x),
    "functional.crop": lambda d, x: T.functional.crop(x, *_box(d)),
    "functional.resized_crop": lambda d, x: T.functional.resized_crop(x, *_box(d), [6, 7], **_sampling(d)),
}


def _changed(change: Callable[[Draw, Any], Any], d: Draw) -> Any:
    # Two of the transforms draw from Python's own generator.
    d.b.do(host.random.seed(d.between(0, 999)))
    result = change(d, _image(d))
    return _pixels(result) if d.variant == "pillow" else result


def _grid(d: Draw) -> tuple[Any, dict[str, Any]]:
    images = _tensor(d, *d.pick((5, 3), (7, 1), (1, 3), (1,), ()))
    layout = d.some(nrow=[1, 3], padding=[0, 1], pad_value=[0.5])
    return images, layout | d.some(normalize=[True], scale_each=[True], value_range=[(0.2, 0.7)])


def _make_grid(d: Draw) -> Any:
    images, options = _grid(d)
    return V.utils.make_grid(images, **options).detach()


def _save_image(d: Draw) -> Any:
    images, options = _grid(d)
    file = d.b.let("file", host.io.BytesIO())
    saved = V.utils.save_image(images, file, "png", **options)
    return [file.seek(0), saved, _pixels(host.PIL.Image.open(file))]


def _folder(d: Draw, files: dict[str, bytes]) -> Any:
    """A temporary folder that holds these files for as long as the program runs."""
    root = d.b.let("folder", host.tempfile.TemporaryDirectory()).name
    for name, content in files.items():
        path = d.b.let("path", host.pathlib.Path(root, name))
        d.b.do(path.parent.mkdir(parents=True, exist_ok=True))
        d.b.do(path.write_bytes(content))
    return root


def _mnist(name: str, d: Draw) -> Any:
    files = {}
    for part in ("train", "t10k"):
        images, labels = _bytes(d, 3, 5, 4).tobytes(), (_bytes(d, 3) % 10).tobytes()
        files[f"{name}/raw/{part}-images-idx3-ubyte"] = struct.pack(">4I", 2051, 3, 5, 4) + images
        files[f"{name}/raw/{part}-labels-idx1-ubyte"] = struct.pack(">2I", 2049, 3) + labels
    dataset = getattr(V.datasets, name)(_folder(d, files), d.pick(True, False), T.ToTensor())
    return [dataset.data, dataset.targets, dataset.classes, dataset[d.between(0, 2)]]


def _cifar(d: Draw) -> Any:
    def batch() -> bytes:
        return pickle.dumps({"data": _bytes(d, 2, 3072), "labels": [d.between(0, 1), 1]}, protocol=4)

    files = {"data_batch_1": batch(), "test_batch": batch(), "meta": pickle.dumps({"label_names": ["a", "b"]})}
    sums = {name: hashlib.md5(content).hexdigest() for name, content in files.items()}
    lists = {
        "train_list": [["data_batch_1", sums["data_batch_1"]]],
        "test_list": [["test_batch", sums["test_batch"]]],
        "meta": {"filename": "meta", "key": "label_names", "md5": sums["meta"]},
    }
    small = d.b.let("Small", host.type("Small", (V.datasets.CIFAR10,), lists))
    root = _folder(d, {f"cifar-10-batches-py/{name}": content for name, content in files.items()})
    dataset = small(root, d.pick(True, False), T.ToTensor())
    return [dataset.targets, dataset.class_to_idx, dataset[1]]


def _image_folder(d: Draw) -> Any:
    names = ("b/z.ppm", "b/a/y.PPM", "a/k.ppm", "a/notes.txt")
    root = _folder(d, {name: b"P6 4 3 255\n" + _bytes(d, 36).tobytes() for name in names})
    dataset = V.datasets.ImageFolder(root, T.ToTensor())
    return [dataset.targets, dataset.class_to_idx, dataset[d.between(0, 2)]]


def _fake_data(d: Draw) -> Any:
    shape = (d.pick(1, 3), 5, 6)
    return V.datasets.FakeData(4, shape, d.between(2, 9), T.ToTensor(), random_offset=d.between(0, 99))[d.between(0, 3)]


def _converted(d: Draw) -> Any:
    source = T.functional.convert_image_dtype(_tensor(d, 3).detach(), getattr(torch, d.pick(*_DTYPES)))
    return T.functional.convert_image_dtype(source, getattr(torch, d.pick(*_DTYPES)))


def _normalized(d: Draw) -> Any:
    statistics = d.pick(((0.1, 0.2, 0.3), (0.5, 0.6, 0.7)), (0.5, 0.25), ([0.4], [2.0]))
    return T.Normalize(*statistics)(_tensor(d, *d.pick((3,), (2, 3))))


def _dropped(d: Draw) -> Any:
    options = d.pick(0.0, 0.4, 0.7, 1.0), d.pick("row", "batch"), d.pick(True, True, False)
    return V.ops.stochastic_depth(_tensor(d, 6), *options)


_FLOATS, _FILES = _TENSORS[1:], ("files",)
# By name: the use, and its variants.
_TABLE: dict[str, tuple[Use, tuple[str, ...]]] = {
    **{f"transforms.{name}": (partial(_changed, change), (*_TENSORS, "pillow")) for name, change in _GEOMETRY.items()},
    "transforms.Normalize": (_normalized, _FLOATS),
    "transforms.ToTensor": (lambda d: T.ToTensor()(d.pick(_pixels, lambda image: image)(_pillow(d))), ("pillow",)),
    "transforms.PILToTensor": (lambda d: T.PILToTensor()(_pillow(d)), ("pillow",)),
    "transforms.ToPILImage": (lambda d: _pixels(T.ToPILImage()(_tensor(d, d.between(1, 4)).detach())), _TENSORS),
    "transforms.functional.convert_image_dtype": (_converted, _TENSORS),
    "utils.make_grid": (_make_grid, _TENSORS),
    "utils.save_image": (_save_image, _FLOATS),
    "ops.stochastic_depth": (_dropped, _FLOATS),
    "datasets.MNIST": (partial(_mnist, "MNIST"), _FILES),
    "datasets.FashionMNIST": (partial(_mnist, "FashionMNIST"), _FILES),
    "datasets.CIFAR10": (_cifar, _FILES),
    "datasets.ImageFolder": (_image_folder, _FILES),
    "datasets.FakeData": (_fake_data, ("seeded",)),
}
_SMOOTH = {*(f"transforms.{name}" for name in (*_GEOMETRY, "Normalize")), "ops.stochastic_depth"}
_REFUSED: dict[str, Callable[[Any], Any]] = {
    "transforms.Resize": lambda x: T.Resize((3, 3), max_size=9)(x),
    "transforms.RandomCrop": lambda x: T.RandomCrop(40)(x),
    "transforms.FiveCrop": lambda x: T.FiveCrop(40)(x),
    "transforms.Pad": lambda x: T.Pad((1, 2, 3))(x),
    "transforms.Normalize": lambda x: T.Normalize(0.0, 0.0)(x),
    "ops.stochastic_depth": lambda x: V.ops.stochastic_depth(x, 2.0, "row"),
}

#: For `lifetimes`.
USES: dict[str, Use] = {name: use for name, (use, _) in _TABLE.items()}


def _as_floats(use: Use, d: Draw) -> Any:
    image = use(d)
    return [image.dtype, image.float()]


def ids(context: Context) -> Iterable[str]:
    require(*PACKAGES)
    return [f"vision/{name}/{variant}" for name, (_, variants) in _TABLE.items() for variant in variants] + tours.ids(
        "vision", VISION, context
    )


def cases(id: str, context: Context) -> Iterator[Case]:
    if id.partition("/")[2] in VISION:
        yield from tours.cases(id, VISION, context)
        return
    _, name, variant = id.split("/")
    rng, use, rule = context.rng(id), USES[name], Rule("reduction")
    if variant == "uint8" and "resize" in name.lower():
        # Resized bytes are rounded floats, and a float that is an ulp from a half may go either way.
        use, rule = partial(_as_floats, use), Rule("reduction", bound=1)
    for turn in range(context.by_depth(3, 10, 80)):
        smooth = name in _SMOOTH and variant in _FLOATS and turn % 2 == 1
        seeded = "Random" in name or name in ("ops.stochastic_depth", "datasets.FakeData")
        yield case(use, Draw(Builder(), rng, variant), variant, rule=rule, seeded=seeded, differentiated=smooth)
    if name in _REFUSED:
        draw = Draw(Builder(), rng, variant)
        yield case(lambda d: _REFUSED[name](_image(d)), draw, "bad_argument", rule=rule, expect="refused")
