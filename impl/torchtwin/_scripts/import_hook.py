"""Makes `import torch` give torchtwin.

Each PyTorch name is a second entry in `sys.modules` for one of our modules. No module is ever executed under that
name, which would make a second set of its classes.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .. import _C
from .._names.gaps import missing_attribute, not_found
from .._names.module_names import to_ours, to_pytorch
from .native_names import NATIVE_NAMES


class _Aliases:
    """The finder and loader of PyTorch's module names."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        ours = to_ours(name)
        if ours is None:
            return None
        if ours not in sys.modules and importlib.util.find_spec(ours) is None:
            # Returning None would let the search go on to an installed PyTorch.
            raise ModuleNotFoundError(not_found(f"module {name!r}"), name=name)
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        if getattr(context, "name", None) == "torch":
            from .distribution import AsPyTorch

            yield AsPyTorch()

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        ours = to_ours(placeholder.__name__)
        assert ours is not None
        # The import system hands out whatever this entry holds afterwards.
        sys.modules[placeholder.__name__] = importlib.import_module(ours)
        _alias_loaded_modules()


def _alias_loaded_modules() -> None:
    # Importing a module binds it on its parent. Aliasing ahead of time keeps that from happening a second time, which
    # would replace a function that has its module's name, such as `autograd.gradcheck`.
    for name, module in list(sys.modules.items()):
        theirs = to_pytorch(name)
        if theirs is not None and isinstance(module, ModuleType):
            sys.modules.setdefault(theirs, module)
            vars(module).setdefault("__getattr__", missing_attribute(name))
            vars(module).setdefault("__path__", [])  # It may be a package in PyTorch; the finder is then asked too.


class _InstallOnArrival:
    """Installs the hook in the process that unpickles it."""

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return install, ()


def _reach_spawned_workers() -> None:
    # A spawned worker imports the main script before it runs any code of the caller's. The one thing that it reads
    # earlier is its preparation data.
    from multiprocessing import set_forkserver_preload, spawn

    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**prepare(name), "torchtwin": _InstallOnArrival()}
    set_forkserver_preload([])


def install() -> None:
    """Make `torch`, `torchvision` and `torchaudio` import torchtwin, here and in `multiprocessing` workers."""
    finders: list[Any] = sys.meta_path
    if any(isinstance(finder, _Aliases) for finder in finders):
        return
    if sys.modules.get("torch") not in (None, sys.modules["torchtwin"]):
        raise RuntimeError("install: PyTorch is already imported; call torchtwin.install() before `import torch`")
    finders.insert(0, _Aliases())
    vars(_C).update(NATIVE_NAMES)
    _alias_loaded_modules()
    _reach_spawned_workers()
