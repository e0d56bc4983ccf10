"""Makes `import torch` give torchtwin.

Each PyTorch name is a second entry in `sys.modules` for one of our modules. No module is ever executed under that
name, which would make a second set of its classes.
"""

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .._names.module_names import leave_alone, to_ours, to_pytorch
from . import placeholders
from .lightning_probe import answer_without_mpi
from .renaming import rename

SEARCH_PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "search_path")
#: For each companion, the folder that makes ours stand in for it.
_STAND_INS = {f"torch{name}": os.path.join(SEARCH_PATH, "absent", name) for name in ("vision", "audio")}


def _adopt(name: str) -> None:
    """Makes a module of ours, which has run to its end, into PyTorch's."""
    module, theirs = sys.modules.get(name), to_pytorch(name)
    if theirs is None or not isinstance(module, ModuleType) or theirs in sys.modules:
        return
    # Importing a module binds it on its parent. Aliasing ahead of time keeps that from happening a second time, which
    # would replace a function that has its module's name, such as `autograd.gradcheck`.
    sys.modules[theirs] = module
    if module.__name__ == name:
        vars(module).setdefault("__path__", [])  # It may be a package in PyTorch; the finder is then asked too.
        placeholders.complete(module, theirs)
        rename(module, theirs)


def _adopt_loaded() -> None:
    # Inner modules come first, so that a class is named after the innermost public module that has it.
    for name in sorted((name for name in sys.modules.copy() if name.startswith("torchtwin")), key=len, reverse=True):
        if not getattr(getattr(sys.modules[name], "__spec__", None), "_initializing", False):
            _adopt(name)


class _Adopting:
    """Stands before the loader of one of our modules, until that has run."""

    def __init__(self, loader: Any) -> None:
        self.loader, self.create_module = loader, loader.create_module

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        known = len(sys.modules)
        self.loader.exec_module(module)
        # It may have put modules there that have no file.
        for name in list(sys.modules)[known:]:
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "loader", True) is None:
                _adopt(name)
        _adopt(module.__spec__.name)


class _Aliases:
    """The finder and loader of PyTorch's module names."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if to_pytorch(name):
            others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
            if (spec := next(filter(None, others), None)) and spec.loader:
                spec.loader = _Adopting(spec.loader)  # type: ignore[assignment]
            return spec
        # The search for any other name goes on only in our own folders, so it cannot reach an installed PyTorch.
        checks = placeholders.is_ours, placeholders.is_listed, placeholders.is_required_module
        exists = to_ours(name) and any(check(name) for check in checks)
        return ModuleSpec(name, self, is_package=True) if exists else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, blank: ModuleType) -> None:
        name = blank.__name__
        del sys.modules[name]
        if not placeholders.is_ours(name):
            placeholders.complete(blank, name)
        # The import system hands out whatever this entry holds afterwards.
        sys.modules[name] = importlib.import_module(to_ours(name) or "") if placeholders.is_ours(name) else blank


def _is_real(companion: str) -> bool:
    """Whether the package itself is installed, and wanted."""
    if os.environ.get("TORCHTWIN_OWN_COMPANIONS"):
        return False
    spec = importlib.util.find_spec(companion)
    return spec is not None and spec.origin is not None and not spec.origin.startswith(SEARCH_PATH)


def _reach_children(folders: list[str]) -> None:
    """Workers of `multiprocessing` and joblib get this process's search path, and other programs its environment."""
    sys.path[1:1] = [folder for folder in folders if folder not in sys.path]
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([*folders, *inherited]))
    os.environ.pop("TORCHTWIN_DISABLE", None)


def install() -> None:
    """Make `torch` import torchtwin, here and in the processes that this one starts.

    An installed torchvision or torchaudio then runs on torchtwin. Ours stand in for those that are not installed.
    """
    finders: list[Any] = sys.meta_path
    if any(isinstance(finder, _Aliases) for finder in finders):
        return
    if sys.modules.get("torch") not in (None, sys.modules["torchtwin"]):
        raise RuntimeError("install: PyTorch is already imported; call torchtwin.install() before `import torch`")
    sys.modules.pop("torch", None)
    absent = [companion for companion in _STAND_INS if not _is_real(companion)]
    for companion in _STAND_INS.keys() - absent:
        leave_alone(companion)
    finders.insert(0, _Aliases())
    answer_without_mpi()
    _adopt_loaded()
    _reach_children([SEARCH_PATH, *map(_STAND_INS.__getitem__, absent)])
