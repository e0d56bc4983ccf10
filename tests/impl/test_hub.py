import functools
import hashlib
import http.server
import threading

import pytest

import torchtwin as torch
from torchtwin import hub


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A checkpoint with its hash in its name, and the address of its folder on a local server."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    path = tmp_path / "net.pth"
    torch.save({"weight": torch.arange(3)}, path)
    path = path.rename(tmp_path / f"net-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.pth")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield path, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_checkpoint_is_fetched_once_into_pytorchs_cache(published, tmp_path):
    path, address = published
    for _ in range(2):
        assert hub.load_state_dict_from_url(f"{address}/{path.name}?a=1", check_hash=True)["weight"].tolist() == [
            0,
            1,
            2,
        ]
        path.unlink(missing_ok=True)
    assert [file.name for file in (tmp_path / "home/hub/checkpoints").iterdir()] == [path.name]


def test_a_wrong_hash_or_a_missing_file_leaves_nothing(published, tmp_path):
    path, address = published
    with pytest.raises(RuntimeError):
        hub.load_state_dict_from_url(f"{address}/{path.name}", file_name="net-00000000.pth", check_hash=True)
    with pytest.raises(OSError, match="404"):
        hub.load_state_dict_from_url(f"{address}/absent.pth")
    assert not list((tmp_path / "home/hub/checkpoints").iterdir())


def test_a_model_loads_from_a_local_hubconf(tmp_path):
    (tmp_path / "hubconf.py").write_text("dependencies = ['json']\nSCALE = 2\ndef net(width): return width * SCALE\n")
    assert hub.load(str(tmp_path), "net", source="local", width=3) == 6
    with pytest.raises(RuntimeError, match="other"):
        hub.load(str(tmp_path), "other", source="local")
