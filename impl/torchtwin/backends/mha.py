"""Attention layers have one path here, so the switch is kept and changes nothing."""

from .._names.lazy import namespace

__all__ = ["get_fastpath_enabled", "set_fastpath_enabled"]
__getattr__, __dir__ = namespace(__name__)

_is_enabled = True


def set_fastpath_enabled(value: bool) -> None:
    global _is_enabled
    _is_enabled = value


def get_fastpath_enabled() -> bool:
    return _is_enabled
