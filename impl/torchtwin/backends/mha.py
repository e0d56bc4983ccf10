"""Attention layers have one path here, so the switch is kept and changes nothing."""

from .._lazy import namespace
from .cuda import _switch

__all__ = ["get_fastpath_enabled", "set_fastpath_enabled"]
__getattr__, __dir__ = namespace(__name__)


set_fastpath_enabled, get_fastpath_enabled = _switch()
