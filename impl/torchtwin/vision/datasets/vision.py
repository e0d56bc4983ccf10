"""What the image data sets share."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torchtwin.utils._downloads import PathLike, download_from_mirrors
from torchtwin.utils.data import Dataset

__all__ = ["StandardTransform", "VisionDataset"]


_Transform = Callable[[Any], Any] | None


class StandardTransform:
    """One transform for the input and one for the target, as a function of both."""

    def __init__(self, transform: _Transform = None, target_transform: _Transform = None) -> None:
        self.transform, self.target_transform = transform, target_transform

    def __call__(self, input: Any, target: Any) -> tuple[Any, Any]:
        return (
            input if self.transform is None else self.transform(input),
            target if self.target_transform is None else self.target_transform(target),
        )


class VisionDataset(Dataset):
    """Pairs of an image and a target, with transforms for each or one `transforms` for both."""

    def __init__(
        self,
        root: PathLike | None = None,
        transforms: Callable[[Any, Any], Any] | None = None,
        transform: _Transform = None,
        target_transform: _Transform = None,
    ) -> None:
        separate = transform is not None or target_transform is not None
        if separate and transforms is not None:
            raise ValueError(f"{type(self).__name__}: takes transforms, or transform and target_transform, not both")
        self.root: Any = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform
        self.transforms = StandardTransform(transform, target_transform) if separate else transforms

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} does not define __len__")

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        # Made anew, since scripts assign to `transform` afterwards.
        return StandardTransform(self.transform, self.target_transform)(image, target)

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        facts = {"Number of datapoints": len(self), "Root location": self.root}
        steps = {"Transform": self.transform, "Target transform": self.target_transform}
        lines = [f"Dataset {type(self).__name__}", *_listed(facts), *self.extra_repr().splitlines(), *_listed(steps)]
        return "\n".join(lines).replace("\n", "\n    ")


def _listed(facts: dict[str, Any]) -> list[str]:
    return [f"{name}: {value}" for name, value in facts.items() if value is not None]


class _Published(VisionDataset):
    """A labelled data set with a training and a test split, which can be downloaded."""

    mirrors: Sequence[str]
    classes: list[str]
    data: Any
    targets: Any
    _mirror_variable: str

    def __init__(
        self,
        root: PathLike,
        train: bool = True,
        transform: _Transform = None,
        target_transform: _Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        self.train = train
        if download:
            self.download()
        self._load()

    def download(self) -> None:
        """Fetches and unpacks whatever is missing."""
        raise NotImplementedError

    def _load(self) -> None:
        raise NotImplementedError

    def _addresses(self, filename: str) -> list[str]:
        mirrors = os.environ.get(self._mirror_variable, "").split() or self.mirrors
        if isinstance(mirrors, str):
            raise TypeError(f"{type(self).__name__}.mirrors must be a list, but is the string {mirrors!r}")
        return [f"{mirror.rstrip('/')}/{filename}" for mirror in mirrors]

    def _fetch(self, path: Path, md5: str | None) -> None:
        # The largest archive has under 200 MB; the cap keeps an endless reply from filling the disk.
        download_from_mirrors(self._addresses(path.name), path, md5, max_bytes=1 << 30)

    def _missing(self, path: Path) -> RuntimeError:
        return RuntimeError(f"{type(self).__name__}: {path} is missing or damaged; download=True fetches it")

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"
