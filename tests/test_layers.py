"""Imports and includes go one way: between packages, and between the folders of each.

An order lists the entries of a folder from the lowest to the highest. Each may use those before it. Names that are
joined by `+` are one entry. A dotted name is a module that stands lower than the rest of its folder.
"""

import ast
import importlib.util
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = {
    "torchtwin": "impl",
    "torchtwin_cases": "cases",
    "torchtwin_oracle": "oracle",
    "torchtwin_reports": "reports",
    "torchtwin_harness": "harness",
}
MAY_IMPORT = {
    "torchtwin": set(),
    "torchtwin_cases": set(),
    "torchtwin_oracle": {"torchtwin_cases", "torch"},
    "torchtwin_reports": {"torchtwin_cases"},
    "torchtwin_harness": {"torchtwin_cases", "torchtwin_oracle", "torchtwin_reports"},
}
FAMILIES = "tensor pointwise shape index reduce linalg random signal sparse nn"
ORDERS = {
    "torchtwin": """
        __config__ __future__ _names torch_version version types return_types utils.hooks utils._downloads _core
        utils._pytree _tensor.extending overrides autograd storage _tensor _storage _utils random _ops _api
        _transforms _quantized profiler autograd.profiler autograd.profiler_util
        fft linalg masked signal sparse special memory multiprocessing quasirandom testing hub futures utils
        library ops _VF _tensor_str _functorch
        _stand_ins amp cpu cuda mps mtia xpu accelerator distributed onnx
        nn _graph ao quantization functional func optim distributions backends serialization fx jit
        compiler _dynamo _inductor
        vision audio _extensions _scripts __main__
    """,
    "torchtwin._ops": f"framework+registry+signatures+introspection {FAMILIES}",
    "torchtwin._transforms": """
        stack described batched tangent_layout forward jacobians batching batching_tensors batching_layers
        decompositions sampling dual_hooks reverse tangents functions operators aten subclasses flops dispatch
        custom_ops schemas interpreter
    """,
    "torchtwin._graph": """
        graph structures recorder guards program heap parts bytecode lines uses layouts layers pairs passes pacing
        interim cache report
    """,
    "torchtwin_cases": """
        symptoms tensors layouts program observations builder printing suite outlines runtime probes
        validation migrations codec suites
    """,
    "torchtwin_harness": """
        errors machine workers settings reference judging sources findings run
        adapters functions models planted bench commands testing cli __main__
    """,
    "torchtwin_harness.functions": """
        subject example limits inputs behaviour programs variations tolerance sides search findings comparison
    """,
    "torchtwin_harness.models": """
        libraries inputs errors names runner candidates weights yardstick judge tracing scripts comparison
    """,
    "torchtwin_harness.judging": """
        verdict snapshots tolerances allowances.registry allowances.spellings numerics wording reruns spot neighbours
        allowances bias comparison judge unobserved trials sensitivity
    """,
}
NATIVE_ORDERS = {
    "": "base special kernels core autograd ops python replay",
    "ops": f"framework {FAMILIES}",
}


def modules(package):
    root = ROOT / PACKAGES[package.partition(".")[0]]
    paths = sorted((root / package.replace(".", "/")).rglob("*.py"))
    assert paths
    return {".".join(path.relative_to(root).with_suffix("").parts): path for path in paths}


def statements(node, at_import):
    """With `at_import`, only those that run as the module is imported."""
    for child in ast.iter_child_nodes(node):
        later = isinstance(child, ast.FunctionDef) or "TYPE_CHECKING" in ast.unparse(getattr(child, "test", ast.Pass()))
        if not (at_import and later):
            yield child
            yield from statements(child, at_import)


def imported(module, path, at_import=False):
    for node in statements(ast.parse(path.read_text("utf-8")), at_import):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            home = importlib.util.resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{home}.{alias.name}" for alias in node.names)


def ranks(order):
    return {name: rank for rank, entry in enumerate(order.split()) for name in entry.split("+")}


def entry(package, module, entries):
    """The longest of the entries that holds the module."""
    return max((name for name in entries if f"{module}.".startswith(f"{package}.{name}.")), key=len, default=None)


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_those_below_it(package):
    barred = {*PACKAGES, "torch"} - MAY_IMPORT[package] - {package}
    wrong = {
        (module, other)
        for module, path in modules(package).items()
        for other in imported(module, path)
        if other.partition(".")[0] in barred
        # Adapters run in a worker, and some drive PyTorch itself.
        and not (other.partition(".")[0] == "torch" and module.startswith("torchtwin_harness.adapters."))
    }
    assert not wrong


def test_the_oracle_holds_only_code_that_imports_pytorch():
    for module, path in modules("torchtwin_oracle").items():
        roots = {other.partition(".")[0] for other in imported(module, path)}
        assert path.name == "__init__.py" or "torch" in roots, module


@pytest.mark.parametrize("package", ORDERS)
def test_a_folder_imports_only_those_before_it(package):
    rank, found = ranks(ORDERS[package]), modules(package)
    assert {entry(package, module, rank) for module in found.keys() - {f"{package}.__init__"}} == rank.keys()
    # The library has PyTorch's API, in which a tensor's methods reach `autograd`, `sparse` and more when called.
    at_import = package.partition(".")[0] == "torchtwin"
    wrong = {
        (module, other)
        for module, path in found.items()
        for other in imported(module, path, at_import)
        if rank.get(entry(package, other, rank), -1) > rank.get(entry(package, module, rank), len(rank))
    }
    assert not wrong


@pytest.mark.parametrize("folder", NATIVE_ORDERS)
def test_a_native_folder_includes_only_those_before_it(folder):
    rank, root = ranks(NATIVE_ORDERS[folder]), ROOT / "impl/csrc" / folder
    assert {path.name for path in root.iterdir()} == rank.keys()
    wrong = {
        (path.name, other)
        for path in root.rglob("*.*")
        for other in re.findall(rf'#include "{folder and folder + "/"}(\w+)/', path.read_text("utf-8"))
        if rank[other] > rank[path.relative_to(root).parts[0]]
    }
    assert not wrong
