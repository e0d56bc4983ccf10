"""Libraries that PyTorch may be built with. torchtwin uses none, so their settings are kept and change nothing."""

from .._names.lazy import namespace
from . import cuda, cudnn, mha, mkl, mkldnn, mps, openmp, opt_einsum, quantized

__all__ = ["cuda", "cudnn", "fp32_precision", "mha", "mkl", "mkldnn", "mps", "openmp", "opt_einsum", "quantized"]
__getattr__, __dir__ = namespace(__name__)

fp32_precision = "none"
