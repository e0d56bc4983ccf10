"""ONNX export is not available; scripts import the module whether or not they export."""

from ._names.gaps import refusing
from ._names.lazy import namespace

__all__ = ["export", "is_in_onnx_export"]
__getattr__, __dir__ = namespace(__name__)


export = refusing("onnx.export", "Save a checkpoint, and export it from PyTorch.")


def is_in_onnx_export() -> bool:
    return False
