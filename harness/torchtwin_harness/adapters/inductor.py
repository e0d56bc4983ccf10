"""PyTorch's compiler: `torch.compile` with its default back end and settings."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch._inductor.compile_fx  # slow, so once here and not in each fork

from torchtwin_cases import Adapter, Unsupported

from . import compiling


class Inductor(Adapter):
    """Each op is a graph of its own. One that Dynamo cannot trace is `unsupported`, and never runs eagerly instead."""

    unobservable = frozenset({"exception_type", "warning", "version", "leak", "live_tensors", "native_bytes"})
    timeout = 180.0

    def __init__(self, device: str | None = None) -> None:
        super().__init__(torch, device)
        torch._inductor.config.compile_threads = 1  # a pool of compilers would outlive the cases
        self._mode = compiling.compile_everything()

    @property
    def script_import(self) -> str:
        body = inspect.getsource(compiling).partition("\n\n")[2].replace("\nimport torch\n", "")
        return f"{body}\n\ntarget = torch\ncompile_everything().__enter__()"

    def reset(self) -> None:
        super().reset()
        torch.compiler.reset()  # or what an earlier case compiled would decide which shapes are dynamic

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        with self._compiling():
            return function(*args, **kwargs)

    def operate(self, name: str, operands: list[Any]) -> Any:
        with self._compiling():
            return super().operate(name, operands)

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        try:
            with self._mode:
                yield
        except RuntimeError as error:
            if "does not currently support double backward" in str(error):
                raise Unsupported("torch.compile has no second derivatives") from None
            raise
