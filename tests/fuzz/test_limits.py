"""Small files that ask for very much are refused, within a cap on memory and on time."""

import gzip
import io
import json
import os
import pickle
import resource
import signal
import sys
import traceback
import zipfile
from pathlib import Path

import pytest

import torchtwin as torch
from torchtwin.vision.datasets import MNIST
from torchtwin_harness.errors import CannotRun
from torchtwin_harness.findings import expectations
from torchtwin_harness.settings import Settings
from torchtwin_harness.sources import corpus, exports
from torchtwin_harness.workers.targets import TargetSpec
from torchtwin_reports import ReportError, load_run

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is set from /proc"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),  # of forking beside threads
]

SECONDS, MEMORY = 5, 1 << 30


def assert_refused(read, error, cause):
    if (child := os.fork()) == 0:
        try:
            mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (mapped + MEMORY, mapped + MEMORY))
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            with pytest.raises(error, match=cause) as refusal:
                read()
            assert len(str(refusal.value)) < 1000
            os._exit(0)
        except BaseException:
            traceback.print_exc(-3)
        os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def zipped(records):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, contents in ({"data/0": bytes(4)} | records).items():
            archive.writestr(f"archive/{name}", contents)
    return io.BytesIO(buffer.getvalue())


def call(function, *args):
    return b"c%s\n(%stR" % (function.replace(b" ", b"\n"), b"".join(args))


def expanded(shape):
    storage = b"(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI1\ntQ"
    return call(b"torch._utils _rebuild_tensor", storage, b"K\0", *(pickled(d) for d in (shape, (0,) * len(shape))))


def pickled(value):
    return pickle.dumps(value, 3)[2:-1]


LAUGHS = b"]q\1" + b"0(h\1h\1lq\1" * 60  # a list that holds one list twice, which holds one list twice...
HOARD = pickled(bytes(100_000)) + b"q\1"
WIDE_TUPLE = b")" + b"2\x86" * 24 + b"q\1"
PICKLES = {
    "deep tuple": (b"}" + b")" + b"\x85" * 500_000 + b"Ns", "nest"),
    "doubling tuple": (b"})" + b"2\x86" * 60 + b"Ns", "items in all"),
    "key hashed again and again": (WIDE_TUPLE + b"}" + b"h\1Ns" * 5000, "reuses"),
    "key in a whole dict": (WIDE_TUPLE + b"(h\1Nd" * 5000, "reuses"),
    "member of a frozenset": (WIDE_TUPLE + b"(h\1\x91" * 5000, "reuses"),
    "key in a list of pairs": (WIDE_TUPLE + call(b"collections OrderedDict", b"((h\1Nll") * 5000, "reuses"),
    "bytes copied again and again": (HOARD + call(b"builtins bytearray", b"h\1") * 20_000, "reuses"),
    "laughs as a size": (
        call(b"torch._utils _rebuild_tensor", b"(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI1\ntQK\0", LAUGHS, b")"),
        "not allowed",
    ),
    "laughs as a version": (b"ctorch.torch_version\nTorchVersion\n(" + LAUGHS + b"t\x81", "not allowed"),
    "laughs as a rebuilder": (call(b"torch._tensor _rebuild_from_type_v2", LAUGHS, b"N)N"), "not allowed"),
    "laughs as a device's index": (call(b"torch device", b"Vcpu:0\n", LAUGHS), "not allowed"),
    "tensor as arguments": (
        call(
            b"torch._tensor _rebuild_from_type_v2",
            b"ctorch._utils\n_rebuild_tensor\nctorch\nTensor\n",
            expanded((2**40,)),
            b"N",
        ),
        "not allowed",
    ),
    "tensor as a sparse one's parts": (
        call(b"torch._utils _rebuild_sparse_tensor", b"N", expanded((2**40,))),
        "not allowed",
    ),
    "tensor as a state": (call(b"collections OrderedDict") + expanded((2**40,)) + b"b", "state"),
    "tensor as a pair": (call(b"collections OrderedDict", b"(" + expanded((2**40,)) + b"l"), "not allowed"),
    "tensor as a layout": (call(b"torch.serialization _get_layout", expanded((5,) * 20)), "not allowed"),
    "tensor as a truth": (call(b"torch._utils _rebuild_parameter", expanded((1,)), LAUGHS, b"N"), "not allowed"),
    "compressed instructions": (b"\x8f" * 30_000_000, "would expand"),
}


@pytest.mark.parametrize("name", PICKLES)
def test_a_checkpoint(name):
    data, cause = PICKLES[name]
    assert_refused(lambda: torch.load(zipped({"data.pkl": data + b"."})), (RuntimeError, pickle.UnpicklingError), cause)


@pytest.mark.parametrize("name", ["deep tuple", "key hashed again and again"])
def test_a_legacy_checkpoint(name):
    torch.save(None, whole := io.BytesIO(), _use_new_zipfile_serialization=False)
    data, cause = PICKLES[name]
    file = io.BytesIO(whole.getvalue().replace(b"\x80\x02N.", data + b"."))
    assert_refused(lambda: torch.load(file), pickle.UnpicklingError, cause)


MODULE = b"class Net(Module):\n  inner : __torch__.Net\n  other : __torch__.Net\n"
NET = b"c__torch__\nNet\n)\x81"


@pytest.mark.parametrize(
    ("code", "data", "cause"),
    [
        (b"def f():\n" + b"  1\n" * 4_000_000, b"N", "would expand"),
        (b"def f():\n  return " + b"[" * 5000 + b"]" * 5000, b"N", "nested too deeply"),
        (b"def f():\n  return [a" + b".a" * 1000 + b" for a in b]", b"N", "nested too deeply"),
        (MODULE, NET + b"q\1(Vinner\nh\1Vother\nNdb", "modules may nest"),
        (MODULE, (NET + b"(Vother\nNVinner\n") * 2000 + b"N" + b"db" * 2000, "modules may nest"),
        (MODULE, (NET + b"(Vinner\n") * 50 + b"N" + b"q\1Vother\nh\1db" * 50, "modules may nest"),
    ],
    ids=["long", "brackets", "attributes", "circle", "chain", "doubling"],
)
def test_a_torchscript_archive(code, data, cause):
    records = {"code/__torch__.py": code, "data.pkl": data + b".", "constants.pkl": b")."}
    assert_refused(lambda: torch.jit.load(zipped(records)).state_dict(), RuntimeError, cause)


@pytest.mark.parametrize("shape", [(2**32 - 1,) * 3, (1, 0, 2**32 - 1)])
def test_an_idx_file(tmp_path, shape):
    (raw := tmp_path / "MNIST/raw").mkdir(parents=True)
    (raw / "train-images-idx3-ubyte").write_bytes(b"\0\0\x08\3" + b"".join(size.to_bytes(4, "big") for size in shape))
    (raw / "train-labels-idx1-ubyte").write_bytes(b"\0\0\x08\1\0\0\0\1\7")
    assert_refused(lambda: MNIST(tmp_path)[0], RuntimeError, "damaged")


def data(shape, count, strides=None):
    recipe = {"$": "Recipe", "seed": 0, "count": count, "low": 0, "high": 1}
    return json.dumps({"$": "Data", "dtype": "float32", "shape": shape, "storage": recipe, "strides": strides})


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("[" * 500_000 + "]" * 500_000, "nested"),
        ("[" * 400 + "]" * 400, "nested"),
        (data([2**40], 2**40), "elements"),
        (data([2**40], 1, [0]), "elements"),
        (f"[{', '.join([data([2**26], 2**26)] * 100)}]", "elements"),
        (data([9], 2, [2**30]), "storage"),
    ],
    ids=["very deep", "deep", "recipe", "expanded", "many recipes", "strides"],
)
def test_a_case(tmp_path, value, cause):
    program = f'{{"$": "Program", "steps": [{{"$": "Let", "name": null, "value": {value}}}]}}'
    (path := tmp_path / "case.json").write_text(
        f'{{"format": "torchtwin-case", "version": 1, "id": "a/b/c", "case": {{"$": "Case", "program": {program}}}}}'
    )
    assert_refused(lambda: corpus.read_case(path), CannotRun, cause)


def test_an_export(tmp_path):
    nothing = {"$": "dict", "value": []}
    index = {"format": "torchtwin-export", "version": 1, "seed": 0, "depth": "quick", "torch": "", "python": ""}
    index |= {"files": {"$": "dict", "value": [["a/b/c", "a.gz"]]}, "not_run": nothing, "names": nothing}
    (tmp_path / "index.json").write_text(json.dumps(index))
    (tmp_path / "a.gz").write_bytes(gzip.compress(bytes(2**20)) * 4000)
    source = exports.ExportSource(Settings(TargetSpec("torchtwin"), export=str(tmp_path)))
    assert_refused(lambda: source.open("a/b/c").__enter__(), CannotRun, "expands")


@pytest.mark.parametrize(
    "text", ["expect = " + "[" * 100_000, "a" + ".a" * 100_000 + " = 1"], ids=["brackets", "dotted key"]
)
def test_expectations(tmp_path, text):
    (tmp_path / "known.toml").write_text(f"version = 1\n{text}")
    assert_refused(lambda: expectations.load(tmp_path / "known.toml"), CannotRun, "nested")


@pytest.mark.parametrize("depth", [600, 500_000])
def test_a_report(tmp_path, depth):
    finding = {"id": "a/b/c", "status": "crash", "harm": "crash", "symptom": "", "message": "", "program": {"a": "X"}}
    run = {"format": "torchtwin-report", "version": 1, "results": [], "findings": [finding]}
    run |= {"target": {"name": "a"}, "reference": {"name": "b"}}
    (tmp_path / "report.json").write_text(json.dumps(run).replace('"X"', "[" * depth + "]" * depth))
    assert_refused(lambda: load_run(tmp_path), ReportError, "nested")
