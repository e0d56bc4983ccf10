"""CIFAR-10 and CIFAR-100 (Krizhevsky): colour images of 32 × 32, in pickled batches."""

from __future__ import annotations

import pickle
import shutil
import tarfile
from pathlib import Path
from typing import Any

from torchtwin.utils._downloads import check_integrity, replacing

from .._pillow import image_module
from .vision import _Published

__all__ = ["CIFAR10", "CIFAR100"]


class CIFAR10(_Published):
    """Ten classes, kept in `root/cifar-10-batches-py`. A batch is unpickled only if it has its checksum."""

    mirrors = ["https://www.cs.toronto.edu/~kriz/"]
    url: str | None = None
    filename, tgz_md5 = "cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"
    base_folder = "cifar-10-batches-py"
    train_list = [
        ["data_batch_1", "c99cafc152244af753f735de768cd75f"],
        ["data_batch_2", "d4bba439e000b95fd0a9bffe97cbabec"],
        ["data_batch_3", "54ebc095f3ab1f0389bbae665268c751"],
        ["data_batch_4", "634d18415352ddfa80567beed471001a"],
        ["data_batch_5", "482c414d41f54cd18b22e5b47cb7c3cb"],
    ]
    test_list = [["test_batch", "40351d587109b95175f43aff81a1287e"]]
    meta = {"filename": "batches.meta", "key": "label_names", "md5": "5ff9c542aee3614f3951f8cda6e48888"}
    _mirror_variable = "TORCHTWIN_CIFAR10_MIRRORS"

    def _addresses(self, filename: str) -> list[str]:
        # Scripts for torchvision redirect the download by assigning to `url`.
        return [self.url] if self.url else super()._addresses(filename)

    def download(self) -> None:
        folder, archive = Path(self.root, self.base_folder), Path(self.root, self.filename)
        files = [*self.train_list, *self.test_list, [self.meta["filename"], self.meta["md5"]]]
        wanted = {f"{self.base_folder}/{name}" for name, md5 in files if not check_integrity(folder / name, md5)}
        if not wanted:
            return
        self._fetch(archive, self.tgz_md5)
        # Only the files that we name come out, so the archive chooses no path.
        with tarfile.open(archive, "r|*") as members:
            for member in members:
                if member.name in wanted and member.isfile() and (content := members.extractfile(member)):
                    with replacing(Path(self.root, member.name)) as file:
                        shutil.copyfileobj(content, file)

    def _read(self, name: str, md5: str) -> dict[str, Any]:
        path = Path(self.root, self.base_folder, name)
        if not check_integrity(path, md5):
            raise self._missing(path)
        return pickle.loads(path.read_bytes(), encoding="latin1")

    def _load(self) -> None:
        import numpy as np

        batches = [self._read(*entry) for entry in (self.train_list if self.train else self.test_list)]
        self.data = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        self.targets = [label for batch in batches for label in batch.get("labels") or batch["fine_labels"]]
        self.classes = self._read(self.meta["filename"], self.meta["md5"])[self.meta["key"]]

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(image_module().fromarray(self.data[index]), self.targets[index])


class CIFAR100(CIFAR10):
    """A hundred classes, kept in `root/cifar-100-python`."""

    url = None
    filename, tgz_md5 = "cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"
    base_folder = "cifar-100-python"
    train_list = [["train", "16019d7e3df5f24257cddd939b257f8d"]]
    test_list = [["test", "f0ef6b0ae62326f3e7ffdfab6717acfc"]]
    meta = {"filename": "meta", "key": "fine_label_names", "md5": "7973b15100ade9c7d40fb424638fde48"}
    _mirror_variable = "TORCHTWIN_CIFAR100_MIRRORS"
