"""MNIST, and the data sets that share its IDX files."""

from __future__ import annotations

import gzip
import math
import os
import struct
from pathlib import Path
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.utils._downloads import replacing

from .._pillow import image_module
from .vision import _Published

__all__ = ["KMNIST", "MNIST", "FashionMNIST"]


_FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")


def _resources(*checksums: str) -> list[tuple[str, str]]:
    return [(f"{name}.gz", md5) for name, md5 in zip(_FILES, checksums)]


def _idx_shape(path: Path) -> tuple[int, ...] | None:
    """The shape of an IDX file of bytes, or None if it is missing or its header does not match its length."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        try:
            kind, rank = struct.unpack(">3sB", file.read(4))
            shape = struct.unpack(f">{rank}I", file.read(4 * rank))
        except struct.error:
            return None
        return shape if kind == b"\0\0\x08" and file.tell() + math.prod(shape) == path.stat().st_size else None


class MNIST(_Published):
    """Handwritten digits of 28 × 28 (LeCun, Cortes and Burges), kept in `root/MNIST/raw`."""

    mirrors = ["https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"]
    resources = _resources(
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )
    classes = [
        f"{i} - {word}"
        for i, word in enumerate(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])
    ]
    _mirror_variable = "TORCHTWIN_MNIST_MIRRORS"

    @property
    def raw_folder(self) -> str:
        return os.path.join(self.root, type(self).__name__, "raw")

    def download(self) -> None:
        for name, md5 in self.resources:
            archive = Path(self.raw_folder, name)
            if _idx_shape(archive.with_suffix("")) is None:
                self._fetch(archive, md5)
                with replacing(archive.with_suffix("")) as file:
                    file.write(gzip.decompress(archive.read_bytes()))

    def _read(self, name: str, rank: int) -> Tensor:
        path = Path(self.raw_folder, name)
        shape = _idx_shape(path)
        if shape is None or len(shape) != rank or not all(shape[1:]):
            raise self._missing(path)
        return torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.uint8)[4 + 4 * rank :].view(shape).clone()

    def _load(self) -> None:
        images, labels = _FILES[:2] if self.train else _FILES[2:]
        # Old releases of torchvision kept tensors instead.
        saved = Path(self.raw_folder).with_name("processed") / ("training.pt" if self.train else "test.pt")
        if saved.is_file() and not Path(self.raw_folder, images).is_file():
            self.data, self.targets = torch.load(saved, weights_only=True)
        else:
            self.data, self.targets = self._read(images, 3), self._read(labels, 1).long()
        if len(self.data) != len(self.targets):
            raise RuntimeError(f"{self.raw_folder} holds {len(self.data)} images, but {len(self.targets)} labels")

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(image_module().fromarray(self.data[index].numpy()), int(self.targets[index]))


class FashionMNIST(MNIST):
    """Clothes of 28 × 28 (Xiao, Rasul and Vollgraf)."""

    mirrors = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources = _resources(
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
    classes = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]
    _mirror_variable = "TORCHTWIN_FASHIONMNIST_MIRRORS"


class KMNIST(MNIST):
    """Cursive Japanese characters of 28 × 28 (Clanuwat and others)."""

    mirrors = ["http://codh.rois.ac.jp/kmnist/dataset/kmnist/"]
    resources = _resources(
        "bdb82020997e1d708af4cf47b453dcf7",
        "e144d726b3acfaa3e44228e80efcd344",
        "5c965bf0a639b31b8f53240b1b52f4d7",
        "7320c461ea6c1c855c0b718fb2a4b134",
    )
    classes = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]
    _mirror_variable = "TORCHTWIN_KMNIST_MIRRORS"
