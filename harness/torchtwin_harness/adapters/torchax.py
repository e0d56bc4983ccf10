"""torchax, a back end of PyTorch's that computes in JAX."""

import importlib
from typing import Any

import numpy as np

from torchtwin_cases import Adapter, TensorValue, Unsupported
from torchtwin_cases.tensors import carrier


class Torchax(Adapter):
    """In torchax's accuracy mode, without which JAX has no 64-bit dtypes."""

    # A JAX array has no layout and no address, and is replaced where PyTorch's tensor is written.
    unobservable = frozenset({"strides", "alias", "version", "leak", "warning"})
    timeout = 60.0

    def __init__(self, device: str | None = None) -> None:
        self._torchax = importlib.import_module("torchax")
        super().__init__(importlib.import_module("torch"), device or "jax:0")  # PyTorch cannot find the index itself

    @property
    def script_import(self) -> str:
        return f"import torchax; torchax.enable_globally(); torchax.enable_accuracy_mode()\n{super().script_import}"

    def reset(self) -> None:
        # This starts JAX's threads, after which the process could not be forked. So it is left to each fork.
        if not self._torchax.default_env().enabled:
            self._torchax.enable_globally()
            self._torchax.enable_accuracy_mode()
        super().reset()

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        try:
            return function(*args, **kwargs)
        except self._torchax.tensor.OperatorNotFound as error:
            raise Unsupported(str(error)) from None

    def read(self, tensor: Any, values: bool = True) -> TensorValue:
        """To PyTorch its tensors are on `meta`, so their values come from JAX."""
        if not hasattr(tensor, "jax"):
            with self._torchax.disable_temporarily():
                return super().read(tensor, values)
        array = tensor.jax()
        data = np.asarray(array, carrier(array.dtype.name)).tobytes() if values else None
        return TensorValue(array.dtype.name, tuple(array.shape), data, None, bool(tensor.requires_grad))
