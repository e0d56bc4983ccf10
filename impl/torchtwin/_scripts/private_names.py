"""Private names of PyTorch's that other packages and plain pickles use, and its registries for tools that we lack."""

import collections
import contextlib
import functools
import importlib.util
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import torchtwin
from torchtwin import Tensor, overrides
from torchtwin._core.devices import CPU, device
from torchtwin._names.gaps import refusing
from torchtwin._ops.tensor.casting import parse_to
from torchtwin._transforms.stack import state as transforms


def _parse_to(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """The device, dtype, `non_blocking` flag and memory format that the arguments of `to` ask for."""
    where, dtype, _, memory_format = parse_to(*args, **kwargs)
    non_blocking = kwargs.get("non_blocking", next((value for value in args if isinstance(value, bool)), False))
    return None if where is None else device(where), dtype, non_blocking, memory_format


def _softmax_backward_data(grad_output: Tensor, output: Tensor, dim: int, input_dtype: torchtwin.dtype) -> Tensor:
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).to(input_dtype)


def _canonical_mask(
    mask: Tensor | None, mask_name: str, other_type: Any, other_name: str, target_type: Any, check_other: bool = True
) -> Tensor | None:
    """An attention mask as numbers to add. The other mask's type matters only to a warning of PyTorch's."""
    if mask is None or mask.is_floating_point():
        return mask
    if mask.dtype != torchtwin.bool:
        raise AssertionError(f"{mask_name} must be bool or floating-point, got {mask.dtype}")
    return torchtwin.zeros_like(mask, dtype=target_type).masked_fill_(mask, -torchtwin.inf)


def _swap_tensor(module: Any, name: str, tensor: Tensor | None, allow_missing: bool = False) -> Any:
    if not allow_missing:
        getattr(module, name)
    return torchtwin.nn.utils.stateless._swap(module, name, tensor)


def _tqdm(*args: Any, **options: Any) -> Any:
    """tqdm's progress bar, or without that package one of ours, which is enough for torchvision's downloads."""
    if importlib.util.find_spec("tqdm"):
        return importlib.import_module("tqdm").tqdm(*args, **options)
    return torchtwin.utils._downloads._ProgressBar("", options.get("total"), not options.get("disable"))


@contextlib.contextmanager
def _patch_settings(compiler: str, /, names: Any = (), value: Any = None, **settings: Any) -> Iterator[None]:
    """`config.patch`, which takes a name and a value, a dict, or keywords. A name may have dots."""
    from unittest import mock

    with contextlib.ExitStack() as stack:
        for name, setting in (({names: value} if isinstance(names, str) else dict(names)) | settings).items():
            stack.enter_context(mock.patch(f"torchtwin.{compiler}.config.{name}", setting, create=True))
        yield


def _no(*args: Any) -> bool:
    return False


def _nothing(*args: Any, **options: Any) -> None:
    return None


def _unchanged(function: Any) -> Any:
    """A mark for TorchScript's compiler."""
    return function


def _marking(*args: Any, **options: Any) -> Any:
    """Gives a decorator that registers its function with a compiler or an exporter, which torchtwin lacks."""
    return _unchanged


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"{module}:{name}" for name in names.split()}


_INSPECTION, _KEYS = "_functorch.inspection", "_stand_ins.dispatch_keys"
_WORKERS = "utils.data._utils.foreign_workers"

#: By module. A string is the place of ours, below `torchtwin`, which loads on first use.
PRIVATE_NAMES: dict[str, dict[str, Any]] = {
    "torch": {
        "_has_compatible_shallow_copy_type": lambda a, b: (a.device, a.layout) == (b.device, b.layout),
        "_shape_as_tensor": lambda tensor: torchtwin.tensor(tensor.shape, dtype=torchtwin.int64),
        "_softmax_backward_data": _softmax_backward_data,
        "Future": "futures:Future",
        "set_vital": _nothing,
    },
    "torch._C": {
        "DispatchKey": f"{_KEYS}:DispatchKey",
        "DispatchKeySet": f"{_KEYS}:DispatchKeySet",
        "Future": "futures:Future",
        "_ExcludeDispatchKeyGuard": f"{_KEYS}:_ExcludeDispatchKeyGuard",
        "_TensorMeta": type(Tensor),
        "_VariableFunctions": torchtwin,
        "_VariableFunctionsClass": torchtwin,
        "_are_functorch_transforms_active": f"{_INSPECTION}:are_transforms_active",
        "_cuda_isInBadFork": _no,
        "_get_accelerator": lambda check=False: CPU,
        "_get_default_device": lambda: torchtwin.get_default_device().type,
        "_get_privateuse1_backend_name": lambda: "privateuseone",
        "_get_tracing_state": _nothing,
        "_is_alias_of": lambda a, b: a.untyped_storage() is b.untyped_storage(),
        "_is_any_autocast_enabled": lambda: torchtwin.is_autocast_enabled("cpu"),
        "_is_torch_function_mode_enabled": lambda: overrides.has_torch_function(()),
        "_is_tracing": "jit:is_tracing",
        "_len_torch_dispatch_stack": lambda: len(torchtwin.utils._python_dispatch._get_current_dispatch_mode_stack()),
        "_len_torch_function_stack": lambda: len(overrides._modes.stack),
        "_log_api_usage_once": _nothing,
        **{f"_has_{part}": False for part in ("cuda", "cudnn", "cusparselt", "magma", "mkldnn", "mps", "xpu")},
        **dict.fromkeys(["has_mkl", "has_openmp"], False),
        **dict.fromkeys(["has_lapack", "has_spectral", "_GLIBCXX_USE_CXX11_ABI"], True),
        # The switches of TorchScript's fusers, which are always off here.
        **dict.fromkeys(["_jit_can_fuse_on_cpu", "_jit_can_fuse_on_gpu", "_jit_set_profiling_executor"], _no),
        **dict.fromkeys(["_jit_set_profiling_mode", "_jit_set_texpr_fuser_enabled", "_jit_set_nvfuser_enabled"], _no),
        **dict.fromkeys(["_jit_override_can_fuse_on_cpu", "_jit_override_can_fuse_on_gpu"], _nothing),
    },
    "torch._C._distributed_rpc": {"_is_current_rpc_agent_set": _no},
    "torch._C._dynamo.eval_frame": {"get_eval_frame_callback": _nothing},
    "torch._C._functorch": {
        "TransformType": f"{_INSPECTION}:TransformType",
        "_add_batch_dim": "_functorch.vmap:_add_batch_dim",
        "_remove_batch_dim": "_functorch.vmap:_remove_batch_dim",
        "get_interpreter_stack": f"{_INSPECTION}:get_interpreter_stack",
        "get_unwrapped": f"{_INSPECTION}:get_unwrapped",
        "is_batchedtensor": f"{_INSPECTION}:is_batchedtensor",
        "is_functorch_wrapped_tensor": f"{_INSPECTION}:is_batchedtensor",
        "is_legacy_batchedtensor": _no,
        "peek_interpreter_stack": f"{_INSPECTION}:peek_interpreter_stack",
    },
    "torch._C._nn": {"_parse_to": _parse_to},
    **{f"torch.{one}.config": {"patch": functools.partial(_patch_settings, one)} for one in ("_dynamo", "_inductor")},
    "torch._guards": {"active_fake_mode": _nothing, "detect_fake_mode": _nothing},
    "torch._inductor": {"cudagraph_mark_step_begin": _nothing},
    "torch._inductor.decomposition": {"register_decomposition": _marking},
    "torch._jit_internal": {"_copy_to_script_wrapper": _unchanged, "_overload_method": _unchanged},
    "torch._ops": {**_from("_transforms.operators", "OpOverload OpOverloadPacket"), "_OpNamespace": "ops:_Namespace"},
    "torch._tensor": {"_rebuild_from_type_v2": "_utils:_rebuild_from_type_v2"},
    "torch._utils": {
        "ExceptionWrapper": f"{_WORKERS}:ExceptionWrapper",
        "_element_size": lambda dtype: dtype.itemsize,
        "_get_available_device_type": _nothing,
        "_get_device_module": ":get_device_module",
    },
    "torch.amp.autocast_mode": {"_cast": lambda value, device_type, dtype: torchtwin.amp._casting.cast(value, dtype)},
    "torch.autograd": {"_profiler_enabled": lambda: bool(transforms.observers)},
    "torch.backends": {"__allow_nonbracketed_mutation": contextlib.nullcontext},
    "torch.backends.cuda": {
        "SDPAParams": collections.namedtuple("SDPAParams", "query key value attn_mask dropout is_causal enable_gqa")
    },
    "torch.backends.cusparselt": {"version": _nothing},
    "torch.backends.mkldnn": {"flags": lambda *args, **settings: contextlib.nullcontext()},
    "torch.backends.nnpack": {
        "flags": lambda enabled=False: contextlib.nullcontext(),
        "set_flags": lambda _enabled: (False,),
    },
    "torch.distributed._composable_state": {"_get_module_state": _nothing},
    "torch.distributed.rpc.api": {"_require_initialized": lambda function: refusing("torch.distributed.rpc")},
    "torch.fx._compatibility": {"compatibility": _marking},
    "torch.fx._symbolic_trace": {
        **_from("fx._foreign_tracers", "_Patcher _autowrap_check _patch_wrapped_functions"),
        **_from("fx._foreign_tracers", "_orig_module_call _orig_module_getattr"),
        "FunctionType": FunctionType,
        "ScriptObject": ":ScriptObject",
        "compatibility": _marking,
        "functools": functools,
    },
    "torch.hub": {"tqdm": _tqdm},
    "torch.jit": {
        "_overload": _unchanged,
        "_overload_method": _unchanged,
        "_script_if_tracing": "jit:script_if_tracing",
        "isinstance": "_stand_ins.compilers:fits_annotation",
    },
    "torch.nn.functional": {
        "_canonical_mask": _canonical_mask,
        "_none_or_dtype": lambda tensor: None if tensor is None else tensor.dtype,
    },
    "torch.nn.init": {
        "_no_grad_fill_": "nn.init:constant_",
        "_no_grad_normal_": "nn.init:normal_",
        "_no_grad_trunc_normal_": "nn.init:trunc_normal_",
        "_no_grad_uniform_": "nn.init:uniform_",
        "_no_grad_zero_": "nn.init:zeros_",
    },
    "torch.nn.modules.module": {
        f"_global_{kind}_registration_hooks": f"nn.modules._hooks:_global_{kind}_registration_hooks"
        for kind in ("buffer", "module", "parameter")
    },
    "torch.nn.utils._named_member_accessor": {"swap_tensor": _swap_tensor},
    "torch.onnx": {"register_custom_op_symbolic": _nothing, "unregister_custom_op_symbolic": _nothing},
    "torch.onnx.symbolic_helper": {"parse_args": _marking},
    "torch.serialization": {"_get_layout": "_utils:_get_layout"},
    "torch.utils.data": _from("utils.data.dataloader", "_DatasetKind"),
    "torch.utils.data._utils": {"HAS_NUMPY": True, "IS_WINDOWS": False, "MP_STATUS_CHECK_INTERVAL": 5.0},
    # Without these a loader learns of a worker's death at its next check, and not at once.
    "torch.utils.data._utils.signal_handling": dict.fromkeys(
        ["_remove_worker_pids", "_set_SIGCHLD_handler", "_set_worker_pids", "_set_worker_signal_handlers"], _nothing
    ),
    "torch.utils.data._utils.worker": _from(_WORKERS, "ManagerWatchdog _IterableDatasetStopIteration _ResumeIteration"),
    "torch.utils.model_zoo": {"tqdm": _tqdm},
    "torch.utils.tensorboard.summary": {"hparams": "utils.tensorboard:_hparams"},
    "torch.utils.tensorboard.writer": _from("utils.tensorboard", "SummaryWriter"),
}
