"""PyTorch's `utils` packages. Each loads on first use."""

from torchtwin._names.lazy import namespace

__all__: list[str] = []
__getattr__, __dir__ = namespace(__name__, {"utils._swapping": "swap_tensors"})
