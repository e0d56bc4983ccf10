"""Each of our readers, as a fuzz target: it reads a file, uses what it got, and may refuse with its own errors."""

import contextlib
import functools
import io
import pickle
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mutation
import seeds
from rich.console import Console

import torchtwin as torch
import torchtwin_reports as reports
from torchtwin.vision.datasets import MNIST
from torchtwin_cases import Data, TensorValue
from torchtwin_cases.printing import Printer
from torchtwin_cases.program import walk
from torchtwin_harness.errors import CannotRun
from torchtwin_harness.findings import expectations
from torchtwin_harness.settings import Settings
from torchtwin_harness.sources import corpus, exports
from torchtwin_harness.workers import wire
from torchtwin_harness.workers.targets import TargetSpec
from torchtwin_reports.terminal import print_changes, print_summary

SMALL = 10_000  # elements; a file may rightly describe a tensor that is too large to read out


@dataclass(frozen=True)
class Reader:
    read: Callable  # of the file's bytes, in a scratch folder
    refusals: tuple
    seeds: Callable
    mutate: Callable


def written(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)
    return Path(path)


def touch(tensor):
    """Reads every element, so that a tensor which reaches outside its storage shows."""
    with contextlib.suppress(RuntimeError):
        if not tensor.is_meta and tensor.numel() < SMALL:
            tensor.to_dense().clone()


def read_checkpoint(data):
    pending = [torch.load(io.BytesIO(data), "cpu")]
    for _ in range(100):
        item = pending.pop() if pending else None
        if isinstance(item, torch.Tensor):
            touch(item)
        elif isinstance(item, list | tuple | dict):
            pending += dict.values(item) if isinstance(item, dict) else item


def read_torchscript(data):
    module = torch.jit.load(io.BytesIO(data), "cpu")
    # The code is a program, and may raise what it likes.
    with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
        touch(module(torch.ones(3, 8, dtype=torch.float64)))
    repr(module)
    for tensor in module.state_dict().values():
        touch(tensor)


def read_idx(data):
    count = min(int.from_bytes(data[4:8], "big"), SMALL)
    written("MNIST/raw/train-images-idx3-ubyte", data)
    written("MNIST/raw/train-labels-idx1-ubyte", struct.pack(">2I", 0x801, count) + bytes(count))
    digits = MNIST(".")
    if len(digits):
        digits[len(digits) - 1]


def use_case(case):
    """What the harness does with a case outside its workers. A program can do anything, so none is run."""
    wire.pack(case.program)
    tensors = [node for node in walk(case.program) if type(node) is Data]
    if all(data.numel < SMALL and (type(data.storage) is bytes or data.storage.count < SMALL) for data in tensors):
        for data in tensors:
            data.array().copy()
        Printer(lambda label, source: [source]).block(case.program.steps)


def read_case(data):
    use_case(corpus.read_case(written("case.json", data))[1])


@functools.cache
def whole_export():
    return list(seeds.exports())


def read_export(data):
    index, recording = whole_export()
    written("index.json", index if data.startswith(recording[:2]) else data)
    written("add.gz", data if data.startswith(recording[:2]) else recording)
    source = exports.ExportSource(Settings(TargetSpec("torchtwin"), export="."))
    for id in source.selected():
        with source.open(id) as cases:
            for case in cases:
                use_case(case)
                [answer] = source.run_packed([wire.pack(case.reference or case.program)])
                for seen in wire.unpack_outcome(answer).observations:
                    for value in walk(seen.value):
                        if type(value) is TensorValue and value.data is not None:
                            value.array()


def read_expectations(data):
    path = written("known.toml", data)
    known = expectations.load(path)
    for expectation in known:
        expectation.covers(expectation.pattern)
    expectations.update(path, known[:1], [{"id": "ops/add/int8", "symptom": "value", "kind": "bug", "reason": "Off."}])
    try:
        assert len(expectations.load(path)) == len(known[1:]) + 1
    except CannotRun as error:
        raise AssertionError("the update spoilt the file") from error


def read_report(data):
    path = written("given.json", data)
    if b"torchtwin-benchmark" in data:
        reports.write_benchmark(reports.load_benchmark(path), "bench")
        return
    run, console = reports.load_run(path), Console(file=io.StringIO())
    reports.write_reports(reports.merge_runs([run]), "report")
    reports.write_scoreboard([run, run], "report")
    print_summary(run, console)
    print_changes(reports.compare_runs(run, run), console)


def mutate_export(data, rng, scramble):
    return (mutation.document if data.startswith(b"{") else mutation.compressed_document)(data, rng, scramble)


LOAD_ERRORS = (RuntimeError, pickle.UnpicklingError, EOFError)
READERS = {
    "zip": Reader(read_checkpoint, LOAD_ERRORS, lambda: seeds.checkpoints(zipped=True), mutation.archive),
    "legacy": Reader(read_checkpoint, LOAD_ERRORS, lambda: seeds.checkpoints(zipped=False), mutation.pickles),
    "torchscript": Reader(read_torchscript, LOAD_ERRORS, seeds.torchscript, mutation.archive),
    "idx": Reader(read_idx, (RuntimeError,), seeds.idx, mutation.idx),
    "cases": Reader(read_case, (CannotRun,), seeds.cases, mutation.document),
    "exports": Reader(read_export, (CannotRun,), seeds.exports, mutate_export),
    "expectations": Reader(read_expectations, (CannotRun,), seeds.expectations, mutation.text),
    "reports": Reader(read_report, (reports.ReportError,), seeds.reports, mutation.document),
}
