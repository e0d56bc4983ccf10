"""Private names of PyTorch's that other packages and plain pickles use."""

from typing import Any

import torchtwin
from torchtwin import _C, _utils
from torchtwin._core.devices import CPU, device
from torchtwin._ops.tensor.casting import parse_to


def _parse_to(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """The device, dtype, `non_blocking` flag and memory format that the arguments of `to` ask for."""
    where, dtype, _, memory_format = parse_to(*args, **kwargs)
    non_blocking = kwargs.get("non_blocking", next((value for value in args if isinstance(value, bool)), False))
    return None if where is None else device(where), dtype, non_blocking, memory_format


def _no() -> bool:
    return False


#: By module.
PRIVATE_NAMES: dict[str, dict[str, Any]] = {
    "torch._C": {
        "_TensorMeta": type(_C.Tensor),
        "_VariableFunctionsClass": torchtwin,
        "_get_accelerator": lambda check=False: CPU,
        "_get_tracing_state": lambda: None,
        "_is_tracing": _no,
        "_log_api_usage_once": lambda event: None,
    },
    "torch._C._distributed_rpc": {"_is_current_rpc_agent_set": _no},
    "torch._C._nn": {"_parse_to": _parse_to},
    "torch._tensor": {"_rebuild_from_type_v2": _utils._rebuild_from_type_v2},
    "torch.serialization": {"_get_layout": _utils._get_layout},
    "torch.utils._python_dispatch": {
        "is_traceable_wrapper_subclass": lambda t: hasattr(t, "__tensor_flatten__") and isinstance(t, _C.Tensor)
    },
}
