"""How the tensors of each kind of model are made and read."""

from __future__ import annotations

import importlib
from types import SimpleNamespace
from typing import Any

import numpy as np

from torchtwin_cases.runtime.adapter import Adapter
from torchtwin_cases.tensors import Data, carrier

from ..adapters.translation.translator import Translator
from ..workers.targets import ADAPTERS, TargetSpec, load_adapter


class Library:
    """A library with PyTorch's API. A result may also be an array of NumPy's."""

    #: Whether its models have PyTorch's hooks, gradients and state.
    has_modules = True

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.module = adapter, adapter.module
        self.name: str = adapter.module.__name__  # before it can stand in for PyTorch, and take that name

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, np.ndarray | np.generic) or self.adapter.is_tensor(value)

    def make(self, data: Data) -> Any:
        return self.adapter.make(data)

    def dtype(self, tensor: Any) -> str:
        return str(tensor.dtype).rpartition(".")[2]

    def array(self, tensor: Any) -> np.ndarray:
        """Its values, in the tensor's own memory if they can be."""
        if isinstance(tensor, np.ndarray | np.generic):
            return np.asarray(tensor)
        plain = tensor.detach().cpu()
        plain = plain.dequantize() if getattr(plain, "is_quantized", False) else plain
        plain = plain.to_dense() if plain.is_sparse else plain
        # `numpy()` would forbid the user to resize the tensor afterwards.
        return np.from_dlpack(plain.to(getattr(self.module, carrier(self.dtype(plain)))).resolve_conj())


class _Translated(Library):
    """A library behind a table of spellings. Its models take its own arrays, and not the adapter's stand-ins."""

    has_modules = False

    def __init__(self, adapter: Translator) -> None:
        super().__init__(adapter)
        self._translator = adapter
        self._kind = type(self.make(Data.of([0.0])))

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, self._kind)

    def make(self, data: Data) -> Any:
        self._translator.reset()
        variable = self._translator.make(data).variable
        return self._translator.transcript.values[variable]

    def dtype(self, tensor: Any) -> str:
        return self._translator.dtype_name(tensor.dtype)

    def array(self, tensor: Any) -> np.ndarray:
        self._translator.transcript.values["result"] = tensor
        return self._translator.read(SimpleNamespace(variable="result")).array()


def library_of(model: Any, target: str | None = None, device: str | None = None) -> Library:
    """The one that `target` names, or else the one whose class the model has, or else PyTorch."""
    homes = [kind.__module__.partition(".")[0] for kind in type(model).__mro__ if kind.__name__ == "Module"]
    name = target or (homes[-1] if homes else "torch")
    if target is None and name not in ADAPTERS:
        return Library(Adapter(importlib.import_module(name), device))
    # With a device, loading would make that the default of the user's process.
    adapter = load_adapter(TargetSpec(name, device=device if name in ADAPTERS else None))
    adapter.device = device
    return _Translated(adapter) if isinstance(adapter, Translator) else Library(adapter)
