"""What is public stays for good, so nothing is public unless PyTorch has it there or the docs add it."""

import ast
import importlib
import inspect
import json
import pkgutil
import pydoc
import subprocess
import sys

import pytest

import torchtwin
from torchtwin._names.module_names import to_pytorch

ADDITIONS = {
    "torchtwin": {"audio", "install", "memory", "vision"},
    "torchtwin.ao": {"quantize_weights", "weight_only"},
    "torchtwin.compiler": {"explain"},
    "torchtwin.vision.datasets.utils": {"download_from_mirrors"},
}
OWN_MODULES = {"torchtwin.memory", "torchtwin.ao.weight_only"}
# Only the Python parts of the two domain libraries are needed, and their compiled parts may not load.
MISSING_FROM_THEIRS = """
import importlib, json, sys, unittest.mock, torch
sys.modules["torchvision._meta_registrations"] = unittest.mock.MagicMock()
sys.modules["torchaudio._extension"] = unittest.mock.MagicMock(_IS_TORCHAUDIO_EXT_AVAILABLE=False)
wanted = json.load(sys.stdin)
modules = {name: importlib.import_module(name) for name in wanted}
names = [f"{name}.{member}" for name in wanted for member in wanted[name] if not hasattr(modules[name], member)]
print(json.dumps([name for name in names if name not in wanted and name != "torch.utils.tensorboard"]))
"""
NAMES = ["torchtwin"] + [
    found.name
    for found in pkgutil.walk_packages(torchtwin.__path__, "torchtwin.")
    if "._" not in found.name and not found.name.endswith("tensorboard")  # which needs another package on either side
]


def defined(module):
    """The names that the module's own statements bind, other than by importing."""
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            yield statement.name
        elif isinstance(statement, (ast.Assign, ast.AnnAssign)):
            for target in getattr(statement, "targets", None) or [statement.target]:
                yield from (part.id for part in getattr(target, "elts", [target]) if isinstance(part, ast.Name))


def public(module):
    """What a star import, `help`, a type checker or, in a namespace, completion would offer."""
    is_namespace = "__dir__" in vars(module) or "__all__" not in vars(module)
    names = {*vars(module).get("__all__", ()), *defined(module), *(dir(module) if is_namespace else ())}
    return {name for name in names if not name.startswith("_")}


def test_no_public_module_or_name_is_unknown_to_pytorch():
    for package in ("torch", "torchvision", "torchaudio"):
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"needs {package}")
    modules = [importlib.import_module(name) for name in NAMES if name not in OWN_MODULES]
    wanted = {to_pytorch(m.__name__): sorted(public(m) - ADDITIONS.get(m.__name__, set())) for m in modules}
    assert len(wanted["torch"]) > 700 and "Linear" in wanted["torch.nn"]
    answer = subprocess.check_output([sys.executable, "-c", MISSING_FROM_THEIRS], input=json.dumps(wanted), text=True)
    assert json.loads(answer) == [], answer


@pytest.mark.parametrize("name", NAMES)
def test_a_module_has_what_it_lists_and_lists_what_it_defines(name):
    module = importlib.import_module(name)
    assert [member for member in public(module) if not hasattr(module, member)] == []
    assert {member for member in defined(module) if member[0] != "_"} <= {*module.__all__}


@pytest.mark.parametrize(
    "path",
    [
        "quantized_max_pool2d", "ops.aten.qr_", "nn.quantizable", "nn.functional.scaled_mm", "nn.utils.unheard_of",
        "optim.Lion", "sparse.spsolve", "linalg.unheard_of", "autograd.unheard_of", "utils.data.IterDataPipe",
        "cuda.nvtx", "testing.FileCheck", "vision.tv_tensors", "Tensor.to_sparse_bsr", "_foreach_unheard_of",
    ],
)  # fmt: skip
def test_a_missing_name_is_called_our_gap(path):
    with pytest.raises(AttributeError, match=f"{path}.* gap in torchtwin"):
        eval(f"torchtwin.{path}")


def test_help_and_signature_work_on_every_op():
    for key, function in torchtwin._C._registry().items():
        assert isinstance(inspect.signature(function), inspect.Signature), key
    assert "softmax(input: Tensor, dim: int" in pydoc.render_doc(torchtwin.softmax, renderer=pydoc.plaintext)
    for owner, member in [(torchtwin.Tensor, "masked_fill_("), (torchtwin.linalg, "eigh("), (torchtwin.nn, "Conv2d(")]:
        assert member in pydoc.render_doc(owner, renderer=pydoc.plaintext)
