"""What a PyTorch without CUDA answers: there is no device, so there is nothing to seed, free or count."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NoReturn

from .._gaps import missing_attribute
from . import amp as amp

__getattr__ = missing_attribute(__name__)


class OutOfMemoryError(RuntimeError):
    """Never raised; scripts name it in `except` clauses."""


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


class Event(_DeviceObject):
    """For annotations; it cannot be made."""


class Stream(_DeviceObject):
    """For annotations; it cannot be made."""


manual_seed_all = manual_seed
seed_all = seed
max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated
init = current_device = set_device = synchronize = current_stream = get_rng_state = _needs_a_device
get_device_name = get_device_capability = get_device_properties = _needs_a_device
mem_get_info = reset_peak_memory_stats = _needs_a_device
