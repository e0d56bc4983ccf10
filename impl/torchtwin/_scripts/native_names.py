"""Private names of PyTorch's `_C` that other packages use."""

from types import SimpleNamespace
from typing import Any

from torchtwin import _C
from torchtwin._core.devices import CPU, device
from torchtwin._ops.tensor.casting import parse_to


def _parse_to(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """The device, dtype, `non_blocking` flag and memory format that the arguments of `to` ask for."""
    where, dtype, _, memory_format = parse_to(*args, **kwargs)
    non_blocking = kwargs.get("non_blocking", next((value for value in args if isinstance(value, bool)), False))
    return None if where is None else device(where), dtype, non_blocking, memory_format


NATIVE_NAMES = {
    "_TensorMeta": type(_C.Tensor),
    "_get_accelerator": lambda check=False: CPU,
    "_get_tracing_state": lambda: None,
    "_log_api_usage_once": lambda event: None,
    "_nn": SimpleNamespace(_parse_to=_parse_to),
}
