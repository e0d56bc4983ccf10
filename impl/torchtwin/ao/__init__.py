"""Quantization: by PyTorch's names in `quantization` and `nn`, and torchtwin's own `quantize_weights`."""

from typing import TYPE_CHECKING

from torchtwin._names.lazy import namespace

if TYPE_CHECKING:
    from torchtwin.ao import nn, quantization
    from torchtwin.ao.weight_only import quantize_weights

__all__ = ["nn", "quantization", "quantize_weights"]
__getattr__, __dir__ = namespace(__name__, {"ao.weight_only": "quantize_weights"})
