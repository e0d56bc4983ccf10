"""There is no Intel GPU."""

from ._names.lazy import namespace
from .cuda import device_count, empty_cache, is_available, manual_seed

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed"]
__getattr__, __dir__ = namespace(__name__)
