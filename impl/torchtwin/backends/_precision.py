"""Permission to multiply float32 matrices less exactly, which torchtwin never takes up."""

_LEVELS = ("highest", "high", "medium")
_precision = "highest"


def set_float32_matmul_precision(precision: str) -> None:
    """Record the least precision that the caller accepts. Products keep full precision at every level."""
    global _precision
    if precision not in _LEVELS:
        raise RuntimeError(f"set_float32_matmul_precision: {precision!r} is none of {_LEVELS}")
    _precision = precision


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` last recorded."""
    return _precision
