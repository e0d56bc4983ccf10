"""Writes one of everything that a user can store: `python tests/stored/make_files.py tests/stored/COMMIT`.

Run it at each release that changes a format, and commit the folder. `test_stored.py` opens every such folder.
"""

import gzip
import operator
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import torchtwin as torch
from torchtwin import nn

# A library whose `neg` is off by one, so that a run has findings.
FAULTY = """
import torchtwin
def neg(x, **kwargs):
    return torchtwin.neg(x, **kwargs) if kwargs else torchtwin.neg(x) + 1
def __getattr__(name):
    return getattr(torchtwin, name)
"""


def model():
    torch.manual_seed(0)
    encoder = nn.TransformerEncoderLayer(4, 2, 6, dropout=0.0)  # it holds an op, its activation
    normed = nn.utils.weight_norm(nn.Linear(4, 4))
    return nn.Sequential(nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3), nn.GELU(), normed, encoder).eval()


def model_input():
    return torch.arange(20.0).view(2, 2, 5) / 10


def values():
    base = torch.arange(12.0).view(3, 4)
    return {
        "dtypes": [base.to(dtype) for dtype in (torch.bool, torch.int16, torch.bfloat16, torch.complex64)],
        "views": [base, base.t()[1:]],
        "parameter": nn.Parameter(base.clone()),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "sparse": base.to_sparse(),
        "meta": torch.empty(2, 3, device="meta"),
        "names": [torch.float16, torch.device("cpu"), torch.Size([2, 3]), torch.strided],
    }


def objects():
    """What only a plain pickle, or a checkpoint loaded in full, can hold."""
    layer = nn.Linear(2, 2)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.5)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    layer(torch.ones(2)).sum().backward()
    optimizer.step()
    scheduler.step()
    return {
        "untyped": torch.arange(4, dtype=torch.uint8).untyped_storage(),
        "typed": torch.FloatStorage([1.0, 2.0]),
        "generator": torch.Generator().manual_seed(5),
        "ops": [torch.add, torch.Tensor.sum, nn.functional.relu, torch.linalg.inv],
        "format": torch.channels_last,
        "limits": torch.finfo(torch.float16),
        "named result": torch.tensor([[1, 5]]).max(1),
        "scheduler": scheduler,
        "distribution": torch.distributions.Normal(1.0, 2.0),
        "dataset": torch.utils.data.TensorDataset(torch.arange(3)),
        "buffer": nn.Buffer(torch.ones(1)),
    }


def public_names():
    """A pickle of each public function and class that has one, since a module or a config may hold any of them."""
    spaces = "nn nn.functional nn.init nn.utils optim optim.lr_scheduler autograd linalg fft special sparse utils.data"
    found = {}
    for space in (torch, *operator.attrgetter(*spaces.split())(torch)):
        for name in dir(space):
            if not name.startswith("_") and callable(value := getattr(space, name, None)):
                with suppress(pickle.PicklingError, TypeError, AttributeError):
                    found[f"{space.__name__}.{name}"] = pickle.dumps(value)
    return found


def write(folder):
    folder.mkdir()
    torch.save(values(), folder / "values.pt")
    torch.save(values(), folder / "values-legacy.pt", _use_new_zipfile_serialization=False)
    torch.save(model().state_dict(), folder / "state.pt")
    torch.save(model(), folder / "module.pt")
    for name, value in {"values": values(), "module": model(), "objects": objects()}.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    (folder / "names.pickle.gz").write_bytes(gzip.compress(pickle.dumps(public_names()), mtime=0))
    with tempfile.TemporaryDirectory() as scratch:

        def run(*words):
            subprocess.run([sys.executable, "-m", "torchtwin_harness", *words], cwd=scratch)

        Path(scratch, "faulty.py").write_text(FAULTY)
        check = ["check", "--target", "faulty", "-k", "^ops/neg/(int8|float32)$"]
        run(*check, "--expectations", "known.toml", "--update-expectations")
        axes = "out|nan|mixed_dtypes|bad_shape"
        run("export", "export", "-k", "^ops/(neg/float32|dot/(float32|errors))$", "--axis", axes)
        run("bench", "-k", "^small/add", "--rounds", "1", "--out", "bench")
        for script in Path(scratch, "report/findings").glob("*.py"):  # the report holds each too
            script.unlink()
        for name in ("known.toml", "export", "report/report.json", "report/findings", "bench/bench.json"):
            subprocess.run(["cp", "-r", Path(scratch, name), folder], check=True)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
