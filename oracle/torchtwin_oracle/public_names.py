"""Prints PyTorch's public modules and their members, as impl/torchtwin/_scripts/pytorch_names.txt holds them."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import pkgutil
import re
import sys
import typing
import warnings
from collections.abc import Container, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from torchtwin_cases.runtime.companions import import_companion

_ROOTS = ("torch", "torchvision", "torchaudio")
# Private modules that popular packages import as they load.
_PRIVATE_MODULES = """
    torch._C torch._C._distributed_c10d torch._C._distributed_rpc torch._C._dynamo torch._C._dynamo.eval_frame
    torch._C._fft torch._C._functorch torch._C._linalg torch._C._nn torch._C._special torch._dynamo torch._dynamo.utils
    torch._custom_ops torch._higher_order_ops torch._higher_order_ops.associative_scan
    torch._higher_order_ops.out_dtype torch._inductor torch._inductor.decomposition torch._jit_internal torch._library
    torch._library.infer_schema torch._ops torch._subclasses torch._subclasses.fake_tensor torch._subclasses.meta_utils
    torch._tensor torch._tensor_str torch._utils torch.fx._symbolic_trace torch.nn.utils._named_member_accessor
    torch.sparse._triton_ops_meta torch.utils._contextlib torch.utils._python_dispatch torch.utils._pytree
    torch.utils._triton
"""
# Of their functions only these are listed. Packages try to import others, and do without them if that fails.
_PRIVATE_FUNCTIONS = """
    associative_scan compatibility get_meta has_triton infer_schema is_compile_supported minimize register_decomposition
    return_and_correct_aliasing update warn_once
"""
# The modules from which packages also import what those only borrow.
_LENDERS = (
    r"torch\.(amp|autograd|cuda\.amp|distributions|hub|jit|nn\.(?!quant|qat|intrinsic)|optim|serialization|types"
    r"|utils\.(checkpoint|data\.(?!datapipes)))"
)
_OP_SPACES = "_c10d_functional aten c10d c10d_functional inductor mkldnn onednn prim prims profiler quantized"
_SETTINGS = ("torch._dynamo.config", "torch._inductor.config")
_COMPILED = ("torch._C._fft", "torch._C._linalg", "torch._C._nn", "torch._C._special")  # pickles name their functions
_PLAIN = (bool, int, float, str, bytes, list, tuple, dict, set, frozenset, type(None), ModuleType)


def _modules(package: ModuleType) -> Iterator[ModuleType]:
    if isinstance(inner := vars(package).get("m"), ModuleType):
        package = inner  # Those of `torch.backends` are wrapped, to give them properties.
    yield package
    for found in pkgutil.iter_modules(vars(package).get("__path__", [])):
        if found.name[0] != "_" and found.name not in ("examples", "test"):
            # Some need another package, and a few are programs.
            with contextlib.suppress(Exception, SystemExit):
                yield from _modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def _kind(value: Any) -> str:
    if not isinstance(value, type):
        return "function" if inspect.isroutine(value) else "value"
    return "warning" if issubclass(value, Warning) else "error" if issubclass(value, Exception) else "class"


def _members(module: ModuleType, place: str) -> dict[str, Any]:
    """Those that it exports, defines or takes from compiled code, and in a package, from the rest of PyTorch."""
    found, exported = {}, vars(module).get("__all__", ())
    for name, value in sorted(vars(module).items()):
        home = getattr(value, "__module__", None) or place
        is_gathered = home.startswith("torch._C.") or ("__path__" in vars(module) and home.partition(".")[0] in _ROOTS)
        is_public = name in exported or (name[0] != "_" and (home == place or is_gathered))
        if "._" in place and place not in _COMPILED and inspect.isroutine(value):
            is_public = name in _PRIVATE_FUNCTIONS.split()
        is_public |= isinstance(value, type) and (place == "torch._C" or ("._" in place and home == place))
        if is_public and name.isidentifier() and not isinstance(value, _PLAIN):
            found[name] = value
    return found


def _borrowed(module: ModuleType, homes: dict[int, str], listed: Container[str]) -> Iterator[str]:
    """What a module imports for its own use, of PyTorch and of `typing`. Packages import that from there too."""
    for name, value in sorted(vars(module).items()):
        if isinstance(value, ModuleType):
            home = value.__name__
            if (home in listed or home in ("math", "warnings")) and home != f"{module.__name__}.{name}":
                yield f"borrowed:{name}={home}"
        elif getattr(typing, name, module) is value and name[0] != "_":
            yield f"borrowed:{name}=typing.{name}"
        elif id(value) in homes:
            yield f"{_kind(value)}:{name}={homes[id(value)]}"
        elif name[0] != "_" and typing.get_origin(value) is not None:
            yield f"borrowed:{name}=typing.Any"  # a type alias


def _settings(module: str) -> Iterator[str]:
    """The defaults of a compiler's settings that are numbers, words or None."""
    for name, value in sorted(importlib.import_module(module).get_config_copy().items()):
        is_word = isinstance(value, str) and value.isidentifier()
        if name.isidentifier() and (is_word or isinstance(value, int | float | None)):
            yield f"setting:{name}={value!r}"


def _all_modules() -> set[str]:
    """Those with a file, which are not imported here, and those that the compiled core makes."""
    root = Path(torch.__file__).parents[1]
    files = (".".join(file.relative_to(root).with_suffix("").parts) for file in root.glob("torch/**/*.py"))
    compiled = (name for name in sys.modules if name.startswith("torch._C."))
    return {*(name.removesuffix(".__init__") for name in files), *compiled}


def main() -> None:
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(sys.stderr):
        modules = {m.__name__: m for root in (torch, *map(import_companion, _ROOTS[1:])) for m in _modules(root)}
        modules |= {m.__name__: m for m in _modules(importlib.import_module("functorch"))}
        modules |= {name: importlib.import_module(name) for name in _PRIVATE_MODULES.split()}
    members = {place: _members(modules[place], place) for place in sorted(modules)}
    homes: dict[int, str] = {}
    # A thing is at home where it was defined, or else at the first path that it has.
    for must_be_defined in (True, False):
        for place, found in members.items():
            for name, value in found.items():
                if not must_be_defined or getattr(value, "__module__", None) == place:
                    homes.setdefault(id(value), f"{place}.{name}")
    for place, found in members.items():
        words = (f"{_kind(value)}:{name}={homes[id(value)]}" for name, value in found.items())
        own = [word.removesuffix(f"={place}.{name}") for word, name in zip(words, found)]
        others = _borrowed(modules[place], homes, modules) if re.match(_LENDERS, place) and "._" not in place else ()
        print(place, *own, *(word for word in others if re.split("[:=]", word)[1] not in found))
    for place in _SETTINGS:
        print(place, *_settings(place))
    print("unlisted:", *sorted(_all_modules() - {*modules, *_SETTINGS}))
    ops = {tuple(name.partition(".")[0].split("::")) for name in torch._C._dispatch_get_all_op_names()}
    for space in _OP_SPACES.split():
        print(f"{space}::", *sorted(name for other, name in ops if other == space))


if __name__ == "__main__":
    main()
