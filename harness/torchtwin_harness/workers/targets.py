"""Which library a worker runs, and how its adapter is found."""

from __future__ import annotations

import importlib
import importlib.util
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from torchtwin_cases.observations import Outcome, Unobserved
from torchtwin_cases.program import Program
from torchtwin_cases.runtime.adapter import Adapter, Unsupported
from torchtwin_cases.runtime.companions import SILENCED, import_companion, is_installed
from torchtwin_cases.tensors import Data

#: The adapters that come with the harness, as `module:class`.
ADAPTERS = {
    "inductor": "torchtwin_harness.adapters.inductor:Inductor",
    "libtorch": "torchtwin_harness.adapters.libtorch:Libtorch",
    "mlx": "torchtwin_harness.adapters.mlx:MLX",
    "paddle": "torchtwin_harness.adapters.paddle:Paddle",
    "tinygrad": "torchtwin_harness.adapters.tinygrad:Tinygrad",
    "torchax": "torchtwin_harness.adapters.torchax:Torchax",
    "torchsharp": "torchtwin_harness.adapters.torchsharp:TorchSharp",
    "torchtwin-compiled": "torchtwin_harness.adapters.torchtwin_compiled:TorchtwinCompiled",
}

ENTRY_POINTS = "torchtwin.adapters"


@dataclass(frozen=True)
class TargetSpec:
    """`name` is an adapter's name, an importable module, or a Python file."""

    name: str
    python: str | None = None
    device: str | None = None
    command: str | None = None
    #: A public name, and the function (`module:name` or `file.py:name`) that stands in for it.
    replace: tuple[str, str] | None = None
    #: With `replace`, the symptoms that are left out of the comparison, so that they hide no other.
    ignore: tuple[str, ...] = ()

    @property
    def uses_protocol(self) -> bool:
        return bool(self.command) or self.name in ("libtorch", "torchsharp")

    @property
    def label(self) -> str:
        return Path(self.name).stem if self.name.endswith(".py") else self.name


def load_adapter(spec: TargetSpec) -> Adapter:
    """Import the target. A module that defines a subclass of `Adapter` is an adapter, and any other a library."""
    if spec.command:
        command: Adapter = load_object("torchtwin_harness.adapters.command:Command")(spec.command, spec.device)
        return command
    found = load_object(ADAPTERS.get(spec.name) or _entry_point(spec.name) or spec.name)
    if isinstance(found, ModuleType):
        own = [kind for kind in vars(found).values() if _is_adapter(kind) and kind.__module__ == found.__name__]
        found = own[-1] if own else found
    if _is_adapter(found):
        return found(device=spec.device)
    if not hasattr(found, "Tensor"):
        raise ImportError(f"{spec.name} has no Tensor class, and defines no adapter")
    if spec.name == "torch" and found is sys.modules.get("torchtwin"):
        raise ImportError("torch is torchtwin in this Python, so it cannot serve as PyTorch")
    if spec.replace:
        return _Replacing(found, spec.device, *spec.replace, spec.ignore)
    return (_PyTorch if found.__name__ == "torch" else Adapter)(found, spec.device)


def device_problem(adapter: Adapter) -> str:
    """Why no tensor can be made on the device and read back, which waits for the work before it; or nothing."""
    try:
        adapter.reset()
        adapter.read(adapter.make(Data.of([0.0])))
    except Exception as error:
        return f"{type(error).__name__}: {error}".strip().partition("\n")[0]
    return ""


def load_object(address: str) -> Any:
    """What `module`, `file.py`, `module:name` or `file.py:name` stands for."""
    place, _, name = address.partition(":")
    found: Any = _load_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    for part in filter(None, name.split(".")):
        found = getattr(found, part)
    return found


def native_script(adapter: Any, program: Program, journal: Path | None = None, seconds: float = 0.0) -> str:
    """A program as a script that needs the library alone, from an adapter that can write one."""
    if journal and hasattr(adapter, "transcript"):
        adapter.transcript.journal = journal
    # This runs the program, which may hang now though it did not before. The signal ends the process.
    signal.setitimer(signal.ITIMER_PROF, max(seconds, adapter.timeout))
    try:
        return str(adapter.native_script(program))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def respelled(adapter: Any, program: Program) -> Program:
    """A program in the library's own words, or as it is if the adapter has none for it."""
    try:
        own: Program = adapter.respelled(program)
    except Unsupported:
        return program
    return own


def _load_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if spec is None or spec.loader is None or not path.is_file():
        raise ImportError(f"there is no file {path}")
    sys.path.append(str(path.resolve().parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _entry_point(name: str) -> str | None:
    if name in ("torch", "torchtwin"):  # reading every installed package's metadata is slow
        return None
    from importlib.metadata import entry_points

    return next((entry.value for entry in entry_points(group=ENTRY_POINTS, name=name)), None)


def _is_adapter(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Adapter)


class _PyTorch(Adapter):
    def reset(self) -> None:
        sys.tracebacklimit = 0  # or each `manual_seed` formats the call stack, once for each kind of GPU
        super().reset()

    def package(self, name: str) -> Any:
        if name in SILENCED and name not in sys.modules and is_installed(name):
            import_companion(name)
        return super().package(name)


class _Replacing(_PyTorch):
    """A library with one function of the user's in place of its own, or of a method where it has no such function."""

    def __init__(self, module: Any, device: str | None, path: str, address: str, ignore: tuple[str, ...]) -> None:
        super().__init__(module, device)
        self.path, self.address, self._function = path, address, load_object(address)
        self.unobservable = frozenset(ignore) - {"value", "gradient", "second_gradient"}
        self._is_method = "." not in path and not callable(getattr(module, path, None))
        self._was_called = False

    def run(self, program: Program, interpret: Callable[[Program], Outcome]) -> Outcome:
        """What PyTorch alone computed says nothing about the function."""
        self._was_called = False
        outcome = super().run(program, interpret)
        if self._was_called:
            return outcome
        return replace(outcome, observations=tuple(replace(seen, value=Unobserved()) for seen in outcome.observations))

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        self._was_called = True
        return self._function(*args, **kwargs)

    def lookup(self, path: str, package: str = "torch") -> Any:
        return self._call if path == self.path else super().lookup(path, package)

    def get_attribute(self, owner: Any, name: str) -> Any:
        if not (self._is_method and name == self.path and self.is_tensor(owner)):
            return super().get_attribute(owner, name)
        return partial(self._call, owner) if callable(getattr(type(owner), name)) else self._call(owner)

    @property
    def script_import(self) -> str:
        path = f"Tensor.{self.path}" if self._is_method else self.path
        placing = f"\ntarget.set_default_device({self.device!r})" if self.device else ""
        return f"from {__name__} import patched; target = patched({path!r}, {self.address!r}){placing}"


def patched(path: str, address: str) -> Any:
    """For a finding's script: PyTorch with a function in place of `path`. While it runs, PyTorch's own is back."""
    place, _, name = path.rpartition(".")
    owner, function = load_object(f"torch:{place}"), load_object(address)
    own = getattr(owner, name)

    def call(*args: Any, **kwargs: Any) -> Any:
        setattr(owner, name, own)
        try:
            return function(*args, **kwargs)
        finally:
            setattr(owner, name, stand_in)

    stand_in = call if callable(own) else property(call)
    setattr(owner, name, stand_in)
    return sys.modules["torch"]
