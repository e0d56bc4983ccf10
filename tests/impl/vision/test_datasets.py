import gzip
import hashlib
import http.server
import io
import os
import pickle
import socket
import struct
import tarfile
import threading

import numpy as np
import pytest
from PIL import Image

import torchtwin as torch
from torchtwin.vision import datasets, transforms
from torchtwin.vision.datasets.utils import download_from_mirrors

PAYLOAD = bytes(range(256)) * 40
FAULTS = {
    "absent": "404",
    "silent": "stalled",
    "trickle": "stalled",
    "cut": "cut off",
    "wrong": "MD5",
    "endless": "more than",
}


def md5(content):
    return hashlib.md5(content).hexdigest()


class Mirror(http.server.BaseHTTPRequestHandler):
    """Serves /FAULT/NAME."""

    def do_GET(self):
        _, fault, name = self.path.split("/")
        self.server.requests.append(self.path)
        body = self.server.files[name]
        if fault == "absent":
            return self.send_error(404)
        if fault == "silent":
            return self.server.closing.wait()
        self.send_response(200)
        if fault != "endless":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        try:
            while fault in ("trickle", "endless") and not self.server.closing.wait(0.02):
                self.wfile.write(body if fault == "endless" else b"x")
            self.wfile.write({"cut": body[:100], "wrong": body[::-1]}.get(fault, body))
        except ConnectionError:
            pass

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def no_real_mirrors(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    for cls in (datasets.MNIST, datasets.FashionMNIST, datasets.CIFAR10):
        monkeypatch.setattr(cls, "mirrors", [])
        monkeypatch.delenv(f"TORCHTWIN_{cls.__name__.upper()}_MIRRORS", raising=False)


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files, server.requests, server.closing = {"file": PAYLOAD}, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def refusing():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_mirror_is_passed_over(server, tmp_path, capsys, fault):
    urls = [f"{server.url}/{kind}/file" for kind in (fault, "good")]
    download_from_mirrors(urls, tmp_path / "file", md5(PAYLOAD), timeout=1, max_bytes=20_000)
    assert (tmp_path / "file").read_bytes() == PAYLOAD and os.listdir(tmp_path) == ["file"]
    log = capsys.readouterr().err
    assert FAULTS[fault] in log and "100%" in log


def test_total_failure_gives_every_reason_and_keeps_the_old_file(server, refusing, tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    faults = ["absent", "cut", "wrong"]
    urls = [f"{refusing}/file", *(f"{server.url}/{fault}/file" for fault in faults)]
    with pytest.raises(RuntimeError) as error:
        download_from_mirrors(urls, tmp_path / "file", md5(PAYLOAD))
    for line, url, reason in zip(
        str(error.value).splitlines()[1:], urls, ["refused", *map(FAULTS.get, faults)], strict=True
    ):
        assert url in line and reason in line.replace(url, "")
    assert (tmp_path / "file").read_bytes() == b"old" and os.listdir(tmp_path) == ["file"]


def idx_files():
    images = struct.pack(">4I", 2051, 2, 28, 28) + bytes([0] * 784 + [255] * 784)
    labels = struct.pack(">2I", 2049, 2) + bytes([7, 3])
    return {name: images if "images" in name else labels for name, _ in datasets.MNIST.resources}


def test_mnist_downloads_once_and_mends_a_damaged_file(server, refusing, tmp_path, monkeypatch):
    server.files = {name: gzip.compress(content) for name, content in idx_files().items()}
    monkeypatch.setattr(datasets.MNIST, "resources", [(name, md5(body)) for name, body in server.files.items()])
    monkeypatch.setenv("TORCHTWIN_MNIST_MIRRORS", f"{refusing} {server.url}/good")
    image, label = datasets.MNIST(tmp_path, download=True, transform=transforms.ToTensor())[1]
    assert (image.shape, image.min().item(), label) == ((1, 28, 28), 1, 3)

    os.truncate(tmp_path / "MNIST/raw/t10k-images-idx3-ubyte", 500)
    with pytest.raises(RuntimeError, match="download=True"):
        datasets.MNIST(tmp_path, train=False)
    assert datasets.MNIST(tmp_path, train=False, download=True).targets.tolist() == [7, 3]
    assert len(server.requests) == 4


def test_a_folder_left_by_torchvision_needs_no_mirror(tmp_path):
    raw = tmp_path / "FashionMNIST/raw"
    raw.mkdir(parents=True)
    for name, content in idx_files().items():
        (raw / name.removesuffix(".gz")).write_bytes(content)
    data = datasets.FashionMNIST(str(tmp_path), download=True)
    assert (len(data), data[0][0].mode, data.classes[data[0][1]]) == (2, "L", "Sneaker")


def test_cifar_unpacks_only_its_batches_and_checks_them(server, tmp_path, monkeypatch):
    batch = pickle.dumps({"data": np.repeat(np.uint8([[10, 20, 30]]), 1024, 1), "labels": [1]})
    meta, archive = pickle.dumps({"label_names": ["a", "b"]}), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, content in {"train": batch, "test": batch, "meta": meta, "stray": b""}.items():
            member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    server.files = {datasets.CIFAR10.filename: archive.getvalue()}

    class Tiny(datasets.CIFAR10):
        mirrors, tgz_md5 = (f"{server.url}/wrong", f"{server.url}/good/"), md5(archive.getvalue())
        train_list, test_list = [("train", md5(batch))], [("test", md5(batch))]

    Tiny.meta = {"filename": "meta", "key": "label_names", "md5": md5(meta)}
    data = Tiny(tmp_path, download=True)
    assert (data[0][0].getpixel((5, 9)), data[0][1], data.class_to_idx) == ((10, 20, 30), 1, {"a": 0, "b": 1})
    assert sorted(os.listdir(tmp_path / Tiny.base_folder)) == ["meta", "test", "train"]
    (tmp_path / Tiny.base_folder / "test").write_bytes(meta)
    with pytest.raises(RuntimeError, match="damaged"):
        Tiny(tmp_path, train=False)


def test_an_image_folder_lists_classes_in_order(tmp_path):
    for shade, name in enumerate(["cat/b.png", "dog/a.PNG", "dog/deep/a.bmp"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (1, 1), shade).save(tmp_path / name)
    (tmp_path / "cat/notes.txt").touch()
    found = [(image.getpixel((0, 0)), target) for image, target in datasets.ImageFolder(tmp_path)]
    assert found == [((0, 0, 0), 0), ((1, 1, 1), 1), ((2, 2, 2), 1)]
    (tmp_path / "emu").mkdir()
    with pytest.raises(FileNotFoundError, match="emu"):
        datasets.ImageFolder(tmp_path)
    assert datasets.ImageFolder(tmp_path, allow_empty=True).classes == ["cat", "dog", "emu"]


def test_fake_data_has_torchvisions_labels_and_leaves_the_stream_alone():
    state = torch.get_rng_state()
    assert [label for _, label in datasets.FakeData(4, (3, 4, 4))] == [2, 1, 0, 7]
    assert torch.equal(state, torch.get_rng_state())
