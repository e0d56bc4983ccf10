"""There is no MTIA accelerator."""

from ._names.lazy import namespace
from .cuda import device_count, empty_cache, is_available

__all__ = ["device_count", "empty_cache", "is_available"]
__getattr__, __dir__ = namespace(__name__)
