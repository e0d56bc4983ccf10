"""torchax, a back end of PyTorch's that computes in JAX."""

from typing import Any

from torchtwin_cases import Adapter

_SET_UP = """\
import torch as target, torchax
torchax.enable_globally()
torchax.enable_accuracy_mode()"""


class Torchax(Adapter):
    """In torchax's accuracy mode, without which JAX has no 64-bit dtypes."""

    # A JAX array has no layout and no address, and is replaced where PyTorch's tensor is written.
    unobservable = frozenset({"strides", "alias", "version", "leak", "warning"})
    timeout = 60.0

    def __init__(self, device: str | None = None) -> None:
        scope: dict[str, Any] = {}
        exec(_SET_UP, scope)
        super().__init__(scope["target"], device or "jax")

    @property
    def script_import(self) -> str:
        return f"{_SET_UP}\ntarget.set_default_device({self.device!r})"
