"""ONNX export is not available; scripts import the module whether or not they export."""

from ._gaps import missing_attribute, refusing

__getattr__ = missing_attribute(__name__)

export = refusing("onnx.export", "Save a checkpoint, and export it from PyTorch.")


def is_in_onnx_export() -> bool:
    return False
