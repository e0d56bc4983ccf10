"""The older path of `ao.quantization`."""

from torchtwin._names.lazy import namespace
from torchtwin.ao import quantization as _current
from torchtwin.ao.quantization import *  # noqa: F403

__all__ = _current.__all__
__getattr__, __dir__ = namespace(__name__)
