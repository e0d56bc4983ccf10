"""Data sets with one subfolder for each class."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from torchtwin.utils._downloads import PathLike

from .._pillow import image_module
from .vision import VisionDataset, _Transform

__all__ = ["IMG_EXTENSIONS", "DatasetFolder", "ImageFolder", "default_loader", "pil_loader"]


IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
_Filter = Callable[[str], bool] | None


def pil_loader(path: PathLike) -> Any:
    """The image in a file, as RGB."""
    with image_module().open(path) as image:
        return image.convert("RGB")


default_loader = pil_loader


class DatasetFolder(VisionDataset):
    """The files under `root/CLASS/` that pass `extensions` or `is_valid_file`, read by `loader`, in sorted order."""

    def __init__(
        self,
        root: PathLike,
        loader: Callable[[str], Any],
        extensions: tuple[str, ...] | None = None,
        transform: _Transform = None,
        target_transform: _Transform = None,
        is_valid_file: _Filter = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(self.root, self.class_to_idx, extensions, is_valid_file, allow_empty)
        self.targets = [target for _, target in self.samples]

    def find_classes(self, directory: PathLike) -> tuple[list[str], dict[str, int]]:
        """The names of the classes, and the index of each. Override it to choose among them."""
        names = sorted(name for name in os.listdir(directory) if os.path.isdir(os.path.join(directory, name)))
        if not names:
            raise FileNotFoundError(
                f"{type(self).__name__}: {directory} needs a subfolder for each class, but has none"
            )
        return names, {name: index for index, name in enumerate(names)}

    @staticmethod
    def make_dataset(
        directory: PathLike,
        class_to_idx: dict[str, int],
        extensions: tuple[str, ...] | None = None,
        is_valid_file: _Filter = None,
        allow_empty: bool = False,
    ) -> list[tuple[str, int]]:
        """The path and class index of every sample."""
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("DatasetFolder: needs exactly one of extensions and is_valid_file")
        endings = (extensions,) if isinstance(extensions, str) else tuple(extensions or ())
        accepts = is_valid_file or (lambda path: path.lower().endswith(endings))
        samples: list[tuple[str, int]] = []
        for name, index in sorted(class_to_idx.items()):
            tree = sorted(os.walk(os.path.join(os.path.expanduser(directory), name), followlinks=True))
            paths = list(filter(accepts, (os.path.join(at, file) for at, _, files in tree for file in sorted(files))))
            if not paths and not allow_empty:
                hint = f" that ends in {', '.join(endings)}" if endings else ""
                raise FileNotFoundError(
                    f"DatasetFolder: class {name!r} has no file{hint}; allow_empty=True permits that"
                )
            samples += [(path, index) for path in paths]
        return samples

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(DatasetFolder):
    """A `DatasetFolder` of image files."""

    def __init__(
        self,
        root: PathLike,
        transform: _Transform = None,
        target_transform: _Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: _Filter = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = None if is_valid_file else IMG_EXTENSIONS
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples
