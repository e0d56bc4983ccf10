"""What a PyTorch without CUDA answers: there is no device, so there is nothing to seed, free or count."""

import contextlib
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NoReturn

from .._names.lazy import namespace
from .._stand_ins.accelerators import AcceleratorError, OutOfMemoryError
from . import amp

__all__ = [
    "AcceleratorError",
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CUDAGraph",
    "CharTensor",
    "DoubleTensor",
    "Event",
    "ExternalStream",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "MemPool",
    "OutOfMemoryError",
    "ShortTensor",
    "Stream",
    "StreamContext",
    "amp",
    "current_device",
    "current_stream",
    "default_generators",
    "default_stream",
    "device",
    "device_count",
    "empty_cache",
    "get_arch_list",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_rng_state_all",
    "graph",
    "init",
    "initial_seed",
    "ipc_collect",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "memory_summary",
    "reset_max_memory_allocated",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_rng_state_all",
    "stream",
    "synchronize",
]
__getattr__, __dir__ = namespace(__name__)


def is_available() -> bool:
    return False


def is_initialized() -> bool:
    return False


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return False


def is_current_stream_capturing() -> bool:
    return False


def device_count() -> int:
    return 0


def get_arch_list() -> list[str]:
    return []


def manual_seed(seed: int) -> None:
    """Seeds every CUDA generator, of which there are none."""


def seed() -> None:
    """Reseeds every CUDA generator, of which there are none."""


def get_rng_state_all() -> list[Any]:
    return []


def set_rng_state_all(new_states: Iterable[Any]) -> None:
    """Restores every CUDA generator, of which there are none."""


def empty_cache() -> None:
    """Frees cached CUDA memory, of which there is none."""


def memory_allocated(device: Any = None) -> int:
    return 0


def memory_stats(device: Any = None) -> dict[str, Any]:
    return OrderedDict()


def _needs_a_device(*args: Any, **kwargs: Any) -> NoReturn:
    raise AssertionError("cuda: torchtwin runs on the CPU alone; ask cuda.is_available() first")


class _DeviceObject:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise RuntimeError(f"cuda.{type(self).__name__}: torchtwin runs on the CPU alone")


# For annotations; none can be made.
CUDAGraph, Event, ExternalStream, MemPool, Stream, StreamContext, graph = (
    type(name, (_DeviceObject,), {})
    for name in ("CUDAGraph", "Event", "ExternalStream", "MemPool", "Stream", "StreamContext", "graph")
)


class _TensorType(type):
    """A class such as `cuda.FloatTensor`. No tensor is an instance of it."""

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"cuda.{cls.__name__}: torchtwin runs on the CPU alone")


def stream(stream: None) -> contextlib.nullcontext[None]:
    """A block on a stream. None, the only one that there can be, changes nothing."""
    return contextlib.nullcontext() if stream is None else _needs_a_device()


def device(device: Any) -> contextlib.nullcontext[None]:
    """A block on a device. None or a negative index chooses none, and changes nothing."""
    return contextlib.nullcontext() if device is None or (isinstance(device, int) and device < 0) else _needs_a_device()


(
    BoolTensor,
    ByteTensor,
    CharTensor,
    ShortTensor,
    IntTensor,
    LongTensor,
    HalfTensor,
    BFloat16Tensor,
    FloatTensor,
    DoubleTensor,
) = (
    _TensorType(f"{kind}Tensor", (), {"__module__": __name__})
    for kind in ("Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double")
)
default_generators = ()
manual_seed_all = manual_seed
seed_all = seed
max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated
init = current_device = set_device = synchronize = current_stream = get_rng_state = _needs_a_device
get_device_name = get_device_capability = get_device_properties = _needs_a_device
mem_get_info = reset_peak_memory_stats = reset_max_memory_allocated = memory_summary = ipc_collect = _needs_a_device
default_stream = initial_seed = _needs_a_device
