"""Signal processing."""

from torchtwin._names.lazy import namespace
from torchtwin.signal import windows

__all__ = ["windows"]
__getattr__, __dir__ = namespace(__name__)
