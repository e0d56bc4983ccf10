"""PaddlePaddle, through the names of PyTorch's that it offers, and its own words where it documents others."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from torchtwin_cases import Adapter, Data, Program, Unsupported
from torchtwin_cases.builder import Sym, lift
from torchtwin_cases.observations import Outcome, Raised
from torchtwin_cases.program import Lib, map_tensors, rewrite
from torchtwin_cases.tensors import dense_strides

from .paddle_spellings import SPELLINGS
from .respelling import respelled


class Paddle(Adapter):
    """The device is one of Paddle's."""

    # Its checks in C++ raise whichever class their macro names.
    unobservable = frozenset({"exception_type", "warning", "version", "leak", "random"})
    has_own_conventions = True

    def __init__(self, device: str | None = None) -> None:
        super().__init__(importlib.import_module("paddle"))
        self._place = device or "cpu"
        self.module.disable_signal_handler()  # which allocates, and so hangs where malloc itself has aborted
        # Where a name of Paddle's own differs from PyTorch's, as `sort` does, `paddle.compat` has PyTorch's form.
        self._compatible = {
            space + name
            for space in ("", "nn.", "nn.functional.")
            for name in importlib.import_module(f"paddle.compat.{space}".rstrip(".")).__all__
        }

    @property
    def script_import(self) -> str:
        return f"import paddle as target\ntarget.set_device({self._place!r})"

    def run(self, program: Program, interpret: Callable[[Program], Outcome]) -> Outcome:
        try:
            own = self.respelled(program)
        except Unsupported as error:
            return Outcome(end="unsupported", error=Raised.of(error))
        return super().run(own, interpret)

    def respelled(self, program: Program) -> Program:
        """The program as one would write it for Paddle, step for step."""
        program = respelled(program, SPELLINGS, self._parameters)
        program = rewrite(program, lambda node: Lib(self._own(node.path), node.package) if type(node) is Lib else node)
        changed: Program = map_tensors(program, _laid_out)
        return changed

    def lookup(self, path: str, package: str = "torch") -> Any:
        return super().lookup(self._own(path), package)

    def _own(self, path: str) -> str:
        return f"compat.{path}" if path in self._compatible else path

    def _parameters(self, path: str) -> Collection[str]:
        """None for a function that is wrapped, since the wrapper takes PyTorch's keywords itself."""
        with suppress(Unsupported):
            found = self.lookup(path)
            found = found.__init__ if inspect.isclass(found) else found
            if inspect.isfunction(found) and not vars(found).keys() & {"__wrapped__", "__signature__"}:
                return inspect.signature(found).parameters
        return ()

    def reset(self) -> None:
        self.module.set_device(self._place)
        self.module.set_grad_enabled(True)
        self.module.set_default_dtype("float32")
        self.module.seed(0)

    def memory(self, tensor: Any) -> int | None:
        return None if 0 in tensor.shape else int(tensor.data_ptr() - tensor.offset)

    def make(self, data: Data) -> Any:
        flat = data.flat().copy()
        tensor = self.module.to_tensor(flat if data.strides is not None else flat.reshape(data.shape))
        tensor = tensor.astype(self.lookup(data.dtype))
        if data.strides is not None:
            tensor = tensor.as_strided(data.shape, data.strides, data.offset * tensor.element_size()).detach()
        tensor.stop_gradient = not data.requires_grad
        return tensor


def _laid_out(data: Data) -> Any:
    """The offset of Paddle's `as_strided` counts bytes, and a script would give it in elements."""
    if not (data.offset and data.numel) or data.strides == dense_strides(data.shape):
        return data
    flat = replace(data, shape=data.flat().shape, strides=None, offset=0, requires_grad=False)
    width = 2 if data.dtype == "bfloat16" else np.dtype(data.dtype).itemsize
    view = Sym(flat).as_strided(data.shape, data.strides, offset=data.offset * width).detach()
    return lift(view.requires_grad_() if data.requires_grad else view)
