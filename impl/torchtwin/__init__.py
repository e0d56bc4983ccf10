"""Tensors, autograd, nn and optimizers with PyTorch's API and results, on our own CPU kernels."""

# The order matters: the native core comes first, then the ops that Python adds, and only then their namespace.
# ruff: noqa: I001, F401, F403
import sys as _sys
from math import e, inf, nan, pi

from torchtwin._dtypes import (
    bfloat16, bool, cdouble, cfloat, chalf, complex32, complex64, complex128, double, dtype, finfo, float,
    float8_e4m3fn, float8_e5m2, float16, float32, float64, half, iinfo, int, int8, int16, int32, int64, long, short,
    uint8, uint16, uint32, uint64,
)  # fmt: skip
from torchtwin._layouts import (
    channels_last, channels_last_3d, contiguous_format, layout, memory_format, preserve_format, sparse_bsc, sparse_bsr,
    sparse_coo, sparse_csc, sparse_csr, strided,
)  # fmt: skip
from torchtwin._size import Size
from torchtwin._C import (
    Tensor, UntypedStorage, get_default_dtype, get_num_threads, is_anomaly_check_nan_enabled, is_anomaly_enabled,
    is_grad_enabled, is_inference_mode_enabled, set_default_dtype, set_num_threads,
)  # fmt: skip
from torchtwin._devices import device, get_default_device, set_default_device
from torchtwin import _C, _lazy, _storage, autograd, overrides
from torchtwin._tensor import attributes as _attributes, gradients as _gradients, protocols as _protocols
from torchtwin._tensor.legacy import (
    BFloat16Tensor, BoolTensor, ByteTensor, CharTensor, DoubleTensor, FloatTensor, HalfTensor, IntTensor, LongTensor,
    ShortTensor, set_default_tensor_type, typename,
)  # fmt: skip
from torchtwin.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from torchtwin._C import Generator, default_generator
from torchtwin.random import get_rng_state, initial_seed, manual_seed, seed, set_rng_state, thread_safe_generator
from torchtwin._settings import *
from torchtwin.overrides import DisableTorchFunction, DisableTorchFunctionSubclass
from torchtwin import _ops
from torchtwin._api.top import *

newaxis = None
legacy_contiguous_format = contiguous_format
_C.DisableTorchFunction = DisableTorchFunction
_C.DisableTorchFunctionSubclass = DisableTorchFunctionSubclass
torch = _sys.modules[__name__]  # PyTorch has itself as an attribute, and some code relies on that
_C.DisableTorchFunction = overrides.DisableTorchFunction
_C.DisableTorchFunctionSubclass = overrides.DisableTorchFunctionSubclass

# Subpackages load on first use, and so do the modules that define these names.
__getattr__ = _lazy.submodules_on_demand(
    __name__,
    {
        "set_printoptions": "_tensor.printing",
        "save": "serialization",
        "load": "serialization",
        "install": "_scripts.import_hook",
        "compile": "compiler",
        "__version__": "torch_version",
        "autocast": "amp",
        "GradScaler": "amp",
        "is_autocast_enabled": "amp.autocast_mode",
        "get_autocast_dtype": "amp.autocast_mode",
        "get_float32_matmul_precision": "backends._precision",
        "set_float32_matmul_precision": "backends._precision",
        "is_autocast_cache_enabled": "amp.autocast_mode",
        "clear_autocast_cache": "amp.autocast_mode",
        "is_storage": "storage",
        "to_dlpack": "utils.dlpack",
        **{
            f"{kind}Storage": "storage"
            for kind in ("Typed", "Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double")
        },
        "ComplexFloatStorage": "storage",
        "ComplexDoubleStorage": "storage",
    },
)
