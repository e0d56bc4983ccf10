from torchtwin._ops.registry import exported as _exported

globals().update(_functions := _exported("fft"))
__all__ = list(_functions)
