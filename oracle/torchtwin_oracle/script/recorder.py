"""Runs a script unchanged, and writes a case for each distinct call that it makes.

A case goes to disk at once, so memory does not grow with the length of the script.
"""

import json
import os
import pickle
import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode, resolve_name

from torchtwin_cases import Case, Rule
from torchtwin_cases.suites.ops import traits

from ..capture import Uncapturable
from . import INDEX, names
from .replays import Replay, name_case, step_case
from .sampling import Sampler, Site

_DISK_BYTES = 2 << 30

# These depend on a graph, on an address or on code of the script's, so only their presence is checked.
_NOT_REPLAYED = {
    *(f"Tensor.{name}" for name in ("backward", "retain_grad", "register_hook", "register_post_accumulate_grad_hook")),
    *(f"Tensor.{name}" for name in ("data_ptr", "untyped_storage", "storage", "storage_offset", "stride", "type")),
    *(f"Tensor.{name}" for name in ("requires_grad_", "detach_", "share_memory_", "is_contiguous", "is_shared")),
    *(f"Tensor.__{name}__" for name in ("repr", "format", "hash", "deepcopy", "reduce_ex", "setstate", "dir", "iter")),
    *("autograd.backward", "autograd.grad", "device"),
}


class Recorder(TorchFunctionMode):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder, self._process = folder, os.getpid()
        self._sampler = Sampler()
        self._named: set[str] = set()
        self._entries: list[dict[str, Any]] = []
        self._unchecked: dict[str, str] = {}
        self._written = 0
        self._stepping: Any = None

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        replay, frame = None, sys._getframe(1)
        name = _name_of(func) if self._is_listening() else ""
        if name.endswith((".__get__", ".__set__")) or name in _NOT_REPLAYED:
            if names.is_users(frame) or name in _NOT_REPLAYED:
                self.notice(name.removesuffix(".__get__").removesuffix(".__set__"), frame)
        elif name:
            with self._excusing(name):
                if site := self._due(name, location := names.place(frame), (args, kwargs)):
                    replay = Replay(name, args, kwargs)
        result = func(*args, **kwargs)
        if replay:
            with self._excusing(name):
                self._keep(name, location, replay.case(result, _rule(name)), site)
        return result

    def notice(self, name: str, frame: FrameType) -> None:
        if name not in self._named and os.getpid() == self._process:
            self._named.add(name)
            with self._excusing(name):
                self._keep(name, names.place(frame), name_case(name), None)

    def before_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        kind = type(optimizer).__name__
        # The step of a user's own optimizer is recorded op by op.
        if not self._is_listening() or getattr(torch.optim, kind, None) is not type(optimizer):
            return
        self._stepping, name, location = optimizer, f"optim.{kind}.step", names.place(sys._getframe())
        for number, group in enumerate(optimizer.param_groups):
            with self._excusing(name):
                if site := self._due(name, location, f"group {number}"):
                    if kind == "LBFGS":
                        raise Uncapturable("its step runs the script's closure")
                    self._keep(name, location, step_case(optimizer, group), site)

    def after_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if optimizer is self._stepping:
            self._stepping = None

    def write_index(self, interrupted: bool) -> None:
        index = {"calls": self._sampler.calls, "distinct": self._sampler.distinct, "unchecked": self._unchecked}
        (self._folder / INDEX).write_text(json.dumps(index | {"cases": self._entries, "interrupted": interrupted}))

    def _is_listening(self) -> bool:
        return self._stepping is None and os.getpid() == self._process  # a loader's workers are forks of this process

    def _due(self, name: str, location: str, arguments: Any) -> Site | None:
        # Repeats stop early, which leaves room for calls that are yet to come.
        return self._sampler.due(name, location, arguments, first_only=self._written > _DISK_BYTES / 2)

    @contextmanager
    def _excusing(self, name: str) -> Iterator[None]:
        """Whatever keeps a call from becoming a case is noted, and never reaches the script."""
        try:
            yield
        except Exception as error:
            reason = str(error) if isinstance(error, Uncapturable) else f"{type(error).__name__}: {error}"
            self._unchecked.setdefault(name, reason)

    def _keep(self, name: str, location: str, case: Case, site: Site | None) -> None:
        payload = pickle.dumps(case, 5)
        if self._written + len(payload) > _DISK_BYTES:
            raise Uncapturable(f"the cases so far fill {_DISK_BYTES >> 30} GB")
        file = f"{len(self._entries)}.pickle"
        (self._folder / file).write_bytes(payload)
        self._written += len(payload)
        if site:
            site.written += len(payload)
        self._entries.append({"name": name, "location": location, "file": file, "call": site and self._sampler.calls})


def record(folder: str, script: str, *arguments: str) -> None:
    """Run the script as Python would, and leave its cases and their index in `folder`."""
    recorder = Recorder(Path(folder))
    register_optimizer_step_pre_hook(recorder.before_step)
    register_optimizer_step_post_hook(recorder.after_step)
    resolve_name(torch.add)  # it builds its table by walking the modules that are about to be watched
    names.watch_names(recorder.notice)
    sys.argv = [script, *arguments]
    sys.path[0] = os.path.dirname(os.path.abspath(script))
    interrupted, process = False, os.getpid()
    try:
        with recorder:
            runpy.run_path(script, run_name="__main__")
    except KeyboardInterrupt:
        interrupted = True
    finally:
        if os.getpid() == process:
            recorder.write_index(interrupted)


def _name_of(function: Callable[..., Any]) -> str:
    """The public name, or the empty string for what only PyTorch's own code calls."""
    own = getattr(function, "__name__", "")
    if getattr(torch, own, None) is function:
        name = own  # of several aliases, the table gives any one
    elif getattr(torch.Tensor, own, None) is function:
        name = f"Tensor.{own}"
    else:
        name = (resolve_name(function) or "").removeprefix("torch.")
    return name if names.is_public(name) and not name.startswith(("aten.", "profiler.")) else ""


def _rule(name: str) -> Rule:
    plain = name.removeprefix("Tensor.")
    plain = plain if plain.endswith("__") else plain.removesuffix("_")
    native = getattr(torch.ops.aten, plain.rpartition(".")[2], None) if not plain.startswith("_") else None
    is_pointwise = (
        any(torch.Tag.pointwise in getattr(native, form).tags for form in native.overloads()) if native else False
    )
    return Rule(traits.kind(plain, is_pointwise))
