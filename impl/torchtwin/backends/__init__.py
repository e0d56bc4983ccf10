"""Libraries that PyTorch may be built with. torchtwin uses none, so their settings are kept and change nothing."""

from .._gaps import missing_attribute
from . import cuda, cudnn, mkl, mkldnn, mps, openmp

__all__ = ["cuda", "cudnn", "mkl", "mkldnn", "mps", "openmp"]
__getattr__ = missing_attribute(__name__)
