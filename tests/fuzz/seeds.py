"""The files that fuzzing starts from, by reader. PyTorch writes the TorchScript archives, and we write the rest."""

import collections
import enum
import gzip
import io
import struct
from pathlib import Path
from typing import NamedTuple

import torchtwin as torch
from torchtwin_cases import Adapter, Builder, Case, Data, Recipe, Rule, codec, host, probe, run
from torchtwin_cases import torch as library
from torchtwin_harness.sources import corpus
from torchtwin_reports import records, storage


def checkpoints(zipped):
    torch.manual_seed(0)
    layer = torch.nn.Linear(2, 2)
    optimizer = torch.optim.Adam(layer.parameters())
    layer(torch.ones(2)).sum().backward()
    optimizer.step()
    base, noted, parameter = torch.arange(6.0), torch.ones(2), torch.nn.Parameter(torch.ones(1))
    noted.note = parameter.note = {"a": (1, [2])}
    objects = [
        layer.state_dict(),
        optimizer.state_dict(),
        [base[1:], base.view(2, 3).t(), layer.bias, noted, parameter],
        [torch.ones(2, dtype=torch.complex64).conj(), torch.ones(1, dtype=torch.uint16), torch.ones(2, device="meta")],
        torch.eye(2).to_sparse(),
        [{1, (2, 3)}, collections.Counter("ab"), 1j, b"\xff", bytearray(2), 2**70, torch.__version__],
        [torch.Size([2]), torch.device("cuda", 1), torch.int8, torch.UntypedStorage(3)],
    ]
    for protocol, obj in [*((2, obj) for obj in objects), (5, objects[-2:])]:
        torch.save(obj, buffer := io.BytesIO(), pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
        yield buffer.getvalue()


class Colour(enum.Enum):
    RED = 1


class Pair(NamedTuple):
    low: int
    high: float


def torchscript():
    import torch

    from torchtwin_oracle.saved_files import archive

    class Attributes(torch.nn.Module):
        pair: Pair

        def __init__(self):
            super().__init__()
            self.colour, self.pair, self.table = Colour.RED, Pair(1, 2.0), {"a": [1, 2]}
            self.register_forward_pre_hook(doubled)

        def forward(self, x):
            return x * self.pair.high + self.table["a"][self.colour.value]

    class Restored(torch.nn.Module):
        def forward(self, x):
            return x

        @torch.jit.export
        def __getstate__(self):
            return self.training, 1

        @torch.jit.export
        def __setstate__(self, state: tuple[bool, int]):
            self.training = state[0]

    def doubled(module, inputs):
        # type: (Tuple[Tensor]) -> Tuple[Tensor]
        return (inputs[0] * 2,)

    for name, how in [("mlp", "traced"), ("mlp", "frozen"), ("branching", "scripted")]:
        yield archive(name, how, (3, 8), 0)
    for module in (Attributes(), Restored()):
        torch.jit.save(torch.jit.script(module), buffer := io.BytesIO())
        yield buffer.getvalue()


def idx():
    yield struct.pack(">4I", 0x803, 2, 3, 3) + bytes(range(18))


def example_case():
    b = Builder()
    x = b.let("x", Data("float32", (2, 2), Recipe(0, 9, -1.0, 1.0), (1, 3), 1, requires_grad=True))
    y = b.let("y", library.add(x, Data.of([1j, 2]), alpha=2)[..., :1].abs())
    b.do(y.register_hook(b.function("hook", ("g",), lambda g: -g)))
    with b.attempt("backward"):
        b.do(y.backward(probe("upstream", y, 3)))
    b.observe("all", {"grad": x.grad, "rest": (host.len(x), float("nan"), 1j, b"a", x.max(0))}, Rule("reduction"))
    b.assign(x.grad, None)
    return Case(b.program(), ("nan",), layout_free=True)


def cases():
    yield codec.dumps("case", id="ops/add/float32", case=example_case()).encode()
    yield from map(Path.read_bytes, sorted(corpus.BUNDLED.glob("*.json"))[:4])


def exports():
    """An index, and the recording that it names."""
    case = example_case()
    outcome = run(case.program, Adapter(torch))
    facts = {"seed": 0, "depth": "quick", "torch": "2.13.0", "python": "3", "not_run": {"a": "b"}}
    yield codec.dumps("export", **facts, files={"ops/add/float32": "add.gz"}, names={"torch": ["add"]}).encode()
    yield gzip.compress(
        codec.dumps("recording", case=case, expected=outcome, reruns={"repeated": [outcome, None]}).encode(), mtime=0
    )


def expectations():
    entry = (
        '[[expect]]\nid = ["ops/a?d/*", "ops/[ab]"]\nsymptom = "value"\naxis = ["nan"]\nkind = "bug"\nreason = "Why."\n'
    )
    yield f"# Known.\nversion = 1\n\n{entry}\n{entry}".encode()
    yield b"version = 1\nexpect = [{id = 'ops/t', symptom = ['crash'], kind = 'intended', reason = '''A\nB'''}]\n"


def reports():
    sides, accuracy = (records.Library("port", "1"), records.Library("torch", "2")), records.Accuracy(0.5, None)
    results = (
        records.Result("ops/add/float32", {"pass": 2, "diverge": 1}, message="off", accuracy=accuracy),
        records.Result("grad/a/b", {"crash": 1}, excused=True),
    )
    evidence = {
        "comparisons": (records.Comparison("x", ("1", "2"), ("1", "3"), (1,), (2,), "int8", (0, 1), 1),),
        "trajectories": (records.Trajectory("loss", (1.0, 2.0), (1.0, None), 1),),
    }
    findings = (
        records.Finding(
            "ops/add/float32", "diverge", "value", "value", "off", 1, ("ops/add/int8",), "pass", **evidence
        ),
        records.Finding("grad/a/b", "crash", "crash", "crash", "died", excuse=records.Excuse("bug", "why")),
    )
    extras = {
        "namespaces": (records.Namespace("torch", 2, ("lu",)),),
        "script": records.ScriptCheck("a.py", 2, 1, ("lu",), {"f": "why"}, "ops/add/float32", "a.py:1"),
        "axes": {"nan": 1},
    }
    yield storage.dumps(records.Run(*sides, results, findings, planned=3, shard="1/2", **extras)).encode()
    timings = (
        records.Timing("dense/a", 1, "s", (1.0, 2.0), (2.0, 3.0), flops=9.0, numpy=(1.0,), smaller="dense/b"),
        records.Timing("dense/b", 1, "B", (1.0,), (2.0,), traffic=5.0, tokens=2.0),
    )
    goals, ceilings = (records.Goal("dense", "Dense", 1.0, 0.5),), (records.Ceiling(1, 20.0, 20.0),)
    yield storage.dumps(records.Benchmark(*sides, timings, goals, ceilings)).encode()
