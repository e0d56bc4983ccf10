"""Tensors, autograd, nn and optimizers with PyTorch's API and results, on our own CPU kernels."""

# The order matters: the native core comes first, then the ops that Python adds, and only then their namespace.
# ruff: noqa: I001, F401, F403
import sys as _sys
import typing as _typing
from math import e, inf, nan, pi

from torchtwin._core.dtypes import (
    bfloat16, bool, cdouble, cfloat, chalf, complex32, complex64, complex128, double, dtype, finfo, float,
    float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz, float8_e8m0fnu, float16, float32, float64, half,
    iinfo, int, int8, int16, int32, int64, long, short, uint8, uint16, uint32, uint64,
)  # fmt: skip
from torchtwin._core.layouts import (
    channels_last, channels_last_3d, contiguous_format, layout, memory_format, preserve_format, sparse_bsc, sparse_bsr,
    sparse_coo, sparse_csc, sparse_csr, strided,
)  # fmt: skip
from torchtwin._core.quantized_types import (
    per_channel_affine, per_channel_affine_float_qparams, per_channel_symmetric, per_tensor_affine,
    per_tensor_symmetric, qint8, qint32, qscheme, quint8,
)  # fmt: skip
from torchtwin._core.size import Size
from torchtwin._core import threads as _threads
from torchtwin._C import (
    Tensor, UntypedStorage, get_default_dtype, get_num_threads, is_anomaly_check_nan_enabled, is_anomaly_enabled,
    is_grad_enabled, is_inference_mode_enabled, set_default_dtype, set_num_threads,
)  # fmt: skip
from torchtwin._core.devices import device, get_default_device, set_default_device
from torchtwin import _C, _storage, autograd, overrides
from torchtwin._names import lazy as _lazy, stored_paths as _stored_paths
from torchtwin._tensor import attributes as _attributes, gradients as _gradients, protocols as _protocols
from torchtwin._tensor.legacy import (
    BFloat16Tensor, BoolTensor, ByteTensor, CharTensor, DoubleTensor, FloatTensor, HalfTensor, IntTensor, LongTensor,
    ShortTensor, set_default_tensor_type, typename,
)  # fmt: skip
from torchtwin.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from torchtwin._C import Generator, default_generator
from torchtwin.random import get_rng_state, initial_seed, manual_seed, seed, set_rng_state, thread_safe_generator
from torchtwin._core.override_levels import DisableTorchFunction, DisableTorchFunctionSubclass, _DisableTorchDispatch
from torchtwin import _ops
from torchtwin._api.top import *

if _typing.TYPE_CHECKING:
    from torchtwin import (
        amp,
        ao,
        backends,
        cuda,
        distributions,
        fft,
        func,
        hub,
        jit,
        linalg,
        nn,
        optim,
        special,
        testing,
        utils,
    )
    from torchtwin._core.settings import *
    from torchtwin.serialization import load, save
    from torchtwin.utils.dlpack import from_dlpack, to_dlpack

set_num_threads(_threads.default_count())

newaxis = None
legacy_contiguous_format = contiguous_format
_C._DisableTorchDispatch = _DisableTorchDispatch
_C._disabled_torch_dispatch_impl = vars(Tensor)["__torch_dispatch__"]
_C.DisableTorchFunction = DisableTorchFunction
_C.DisableTorchFunctionSubclass = DisableTorchFunctionSubclass
torch = _sys.modules[__name__]  # PyTorch has itself as an attribute, and some code relies on that

has_lapack = has_spectral = True
has_mkl = has_openmp = False

__getattr__, __dir__ = _lazy.namespace(
    __name__,
    {
        "_stand_ins.accelerators": """
            AcceleratorError Event OutOfMemoryError Stream get_device_module is_vulkan_available
        """,
        "_stand_ins.compilers": """
            PyTorchFileReader SymBool SymFloat SymInt _assert _assert_async _check _check_tensor_all
            _check_tensor_all_with _check_with cond sym_constrain_range sym_constrain_range_for_size sym_float sym_int
            sym_ite sym_max sym_min sym_not sym_sqrt sym_sum while_loop
        """,
        "_ops.tensor.foreach": "_foreach_*",
        "_quantized.packed": "ScriptObject",
        "_scripts.import_hook": "install",
        "_core.settings": """
            are_deterministic_algorithms_enabled get_deterministic_debug_mode get_num_interop_threads
            is_deterministic_algorithms_warn_only_enabled is_warn_always_enabled set_deterministic_debug_mode
            set_anomaly_enabled set_flush_denormal set_num_interop_threads set_warn_always use_deterministic_algorithms
        """,
        "_tensor.storage_classes": """
            BFloat16Storage BoolStorage ByteStorage CharStorage ComplexDoubleStorage ComplexFloatStorage DoubleStorage
            FloatStorage HalfStorage IntStorage LongStorage QInt8Storage QInt32Storage QUInt8Storage ShortStorage
            Storage TypedStorage is_storage
        """,
        "_tensor.printing": "set_printoptions",
        "amp": "GradScaler autocast",
        "amp._casting": """
            autocast_decrement_nesting autocast_increment_nesting clear_autocast_cache get_autocast_cpu_dtype
            get_autocast_dtype get_autocast_gpu_dtype is_autocast_cache_enabled is_autocast_cpu_enabled
            is_autocast_enabled set_autocast_cache_enabled set_autocast_cpu_dtype set_autocast_cpu_enabled
            set_autocast_dtype set_autocast_enabled set_autocast_gpu_dtype
        """,
        "backends._precision": "get_float32_matmul_precision set_float32_matmul_precision",
        "compiler": "compile",
        "func": "vmap",
        "jit": "ScriptModule fork wait",
        "serialization": "load save",
        "torch_version": "__version__",
        "utils.dlpack": "from_dlpack to_dlpack",
    },
)
