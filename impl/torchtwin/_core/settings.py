"""PyTorch's global switches. Most have nothing to change here, and only remember what they were set to."""

from __future__ import annotations

from torchtwin import _C

_DEBUG_MODES = ("default", "warn", "error")
_deterministic = _warn_only = _warn_always = False
_fills = True
_interop_threads = 1


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name}: expected a bool, got {type(value).__name__}")
    return value


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Every op is deterministic in any case. This only has `empty` fill its memory; see `utils.deterministic`."""
    global _deterministic, _warn_only
    _deterministic, _warn_only = (_flag("use_deterministic_algorithms", value) for value in (mode, warn_only))
    _set_fills(_fills)


def _set_fills(fills: bool) -> None:
    global _fills
    if not isinstance(fills, bool):
        raise RuntimeError(f"fill_uninitialized_memory: expected a bool, got {type(fills).__name__}")
    _fills = fills
    _C._mark_unset_memory(_deterministic and _fills)


def are_deterministic_algorithms_enabled() -> bool:
    return _deterministic


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    return _warn_only


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms` as one value: "default" or 0, "warn" or 1, "error" or 2."""
    if debug_mode not in (*_DEBUG_MODES, 0, 1, 2):
        raise RuntimeError(
            f"set_deterministic_debug_mode: expected one of {_DEBUG_MODES} or 0 to 2, got {debug_mode!r}"
        )
    use_deterministic_algorithms(debug_mode not in ("default", 0), warn_only=debug_mode in ("warn", 1))


def get_deterministic_debug_mode() -> int:
    return 0 if not _deterministic else 1 if _warn_only else 2


def set_warn_always(b: bool, /) -> None:
    """No warning is held back here after its first time, except by Python's own filters."""
    global _warn_always
    _warn_always = _flag("set_warn_always", b)


def is_warn_always_enabled() -> bool:
    return _warn_always


def set_num_interop_threads(count: int, /) -> None:
    """The most ops that may run side by side for one caller, which is never more than one."""
    global _interop_threads
    if not isinstance(count, int) or count < 1:
        raise RuntimeError(f"set_num_interop_threads: expected a positive int, got {count!r}")
    _interop_threads = count


def get_num_interop_threads() -> int:
    return _interop_threads


def set_flush_denormal(mode: bool, /) -> bool:
    """Subnormal numbers are always kept. False tells the caller that flushing them is not supported."""
    _flag("set_flush_denormal", mode)
    return False


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """Turns `autograd.detect_anomaly`'s mode on or off."""
    _C._set_anomaly_mode(enabled, check_nan)
