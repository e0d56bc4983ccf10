"""What PyTorch has and torchtwin lacks, as things that can be imported, named and subclassed, and raise when used.

pytorch_names.txt lists PyTorch's modules, as `python -m torchtwin_oracle.public_names` writes them. A line has a module
and its members. A member is `KIND:name`, followed by `=` and the module and name of its home if that is elsewhere.
For the kind `setting`, the default stands in that place.
A line that starts with `SPACE::` has the names in `torch.ops.SPACE`, and "unlisted:" has all other modules.

Private names, and what the modules that we lack take from others, are too many to list, and packages often try for them
and do without. So one that is not listed gets a placeholder only for an import statement whose failure would keep its
module from loading.
"""

import ast
import functools
import importlib
import importlib.util
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._names.gaps import gap, missing_attribute, refusing
from .._names.module_names import to_ours
from .private_names import PRIVATE_NAMES
from .statements import calling_line, names_required_by_caller

_ASKS_FOR_A_FEATURE = re.compile(r"is_(\w+_)?(available|built|initialized|supported|newer)|(has_triton|can_use_)\w*")
_BASES = {"class": (), "error": (Exception,), "warning": (Warning,)}
_own_lookups: dict[str, Callable[[str], Any]] = {}


@functools.cache
def _lines() -> dict[str, str]:
    with open(os.path.join(os.path.dirname(__file__), "pytorch_names.txt")) as file:
        return dict(line.rstrip().partition(" ")[::2] for line in file)


@functools.cache
def _members(module: str) -> dict[str, tuple[str, str]]:
    """Each member's kind, and the path of its home."""
    found = re.findall(r"(\w+):(\w+)=?(\S*)", _lines().get(module, ""))
    return {name: (kind, home or f"{module}.{name}") for kind, name, home in found}


def is_listed(module: str) -> bool:
    return module in _lines() or module in PRIVATE_NAMES


def is_required_module(module: str) -> bool:
    """Whether an unlisted module is on the way to something that is being imported, with no fallback."""
    exists = f" {module} " in f" {_lines()['unlisted:']} "
    return exists and any(f"{name}.".startswith(f"{module}.") for name in names_required_by_caller())


def is_ours(module: str) -> bool:
    """Whether torchtwin has a module of its own for this one of PyTorch's."""
    ours, package = to_ours(module) or "", module.rpartition(".")[0]
    if ours in sys.modules or not package:
        return True
    if not is_ours(package):
        return False
    holder = importlib.import_module(to_ours(package) or "")
    return ours in sys.modules or (hasattr(holder, "__path__") and importlib.util.find_spec(ours) is not None)


def _refusing_later(path: str) -> Callable[..., Any]:
    """Raises when called, but as a decorator leaves that to what it decorates, so that the module around it loads."""

    def spoil(target: Any) -> Any:
        if not isinstance(target, type):
            return functools.wraps(target)(refusing(path))
        target.__new__ = refusing(path)  # type: ignore[method-assign]
        return target

    def call(*args: Any, **kwargs: Any) -> Any:
        if not (line := calling_line()).startswith("@"):
            raise gap(path)
        return spoil if "(" in line.partition("#")[0] else spoil(args[-1])

    return call


class _Absent:
    """A constant, such as a quantized dtype or a member of an enumeration."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __repr__(self) -> str:
        return f"<{self._path}, a gap in torchtwin>"

    def __str__(self) -> str:
        return self._path

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _refusing_later(self._path)(*args, **kwargs)

    def __getitem__(self, key: object) -> Any:
        return Any  # it may be a type alias

    __iter__ = __call__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{self!r} has no attribute {name!r}")
        return _placeholder("value", f"{self._path}.{name}")  # it may be a module

    def __or__(self, other: object) -> Any:
        return Any

    __ror__ = __or__


class _AbsentClass(type):
    _path: str

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or "_path" not in vars(cls):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return _placeholder("value", f"{cls._path}.{name}")

    def __getitem__(cls, parameters: object) -> Any:
        return cls


@functools.cache
def _placeholder(kind: str, path: str) -> Any:
    module, _, name = path.rpartition(".")
    if kind == "value":
        return _Absent(path)
    if kind != "function":
        members = {"__module__": module, "_path": path} | ({} if _BASES[kind] else {"__new__": _refusing_later(path)})
        return _AbsentClass(name, _BASES[kind], members)
    function = (lambda *args, **kwargs: False) if _ASKS_FOR_A_FEATURE.fullmatch(name) else _refusing_later(path)
    function.__module__, function.__name__, function.__qualname__ = module, name, name
    return function


def _implemented(home: str) -> Any:
    """Ours for the thing that has this home, under any of the paths that PyTorch gives it."""
    module, _, name = home.rpartition(".")
    others = [
        (other, found) for other, line in _lines().items() if f"={home}" in line for found in _aliases(other, home)
    ]
    for place, key in [(module, name), *others]:
        if is_ours(place):
            ours = importlib.import_module(to_ours(place) or "")
            try:
                return vars(ours)[key] if key in vars(ours) else _own_lookups.get(place, ours.__getattribute__)(key)
            except AttributeError:
                continue
    return None


def _aliases(module: str, home: str) -> list[str]:
    return [name for name, (_, path) in _members(module).items() if path == home]


@functools.cache
def _absent_op(space: str, name: str) -> Any:
    from .._transforms.operators import OpOverloadPacket

    if name not in _lines().get(f"{space}::", "").split():
        return None
    return OpOverloadPacket(space, name, refusing(f"torch.ops.{space}.{name}"))


def complete(module: ModuleType, name: str) -> None:
    """Gives the module the submodules and members that PyTorch's of this name has, and it lacks."""
    own = _own_lookups[name] = vars(module).get("__getattr__") or missing_attribute(name)
    # Learning that we lack a name takes about a millisecond, and packages compare with `torch.jagged` in their loops.
    lacking: dict[str, Any] = {}

    def find(member: str) -> Any:
        if member in lacking:
            return lacking[member]
        try:
            return own(member)
        except AttributeError:
            if member.endswith("__") and member != "__version__":
                raise
            if member == "__version__" and name in ("torchvision", "torchaudio"):
                return importlib.import_module("importlib.metadata").version(name)
            if member in PRIVATE_NAMES.get(name, ()):
                if isinstance(found := PRIVATE_NAMES[name][member], str):
                    found = pkgutil.resolve_name(f"torchtwin.{found}".replace(".:", ":"))
                return vars(module).setdefault(member, found)
            if member in _members(name):
                kind, home = _members(name)[member]
                if kind == "setting":
                    return ast.literal_eval(home)
                if kind == "borrowed":
                    return pkgutil.resolve_name(home)
                found = _implemented(home)
                return lacking.setdefault(member, _placeholder(kind, home)) if found is None else found
            if not is_listed(path := f"{name}.{member}") and not is_required_module(path):
                if (is_ours(name) and "._" not in path) or path not in names_required_by_caller():
                    raise
                # Its name is all there is to tell a class from a function, a constant or a module.
                return _placeholder("class" if re.match(r"_*[A-Z]+[a-z]", member) else "value", path)
        return importlib.import_module(f"{name}.{member}")

    vars(module)["__getattr__"] = find
    if name == "torch.ops":
        vars(module)["_absent"] = _absent_op
