from torchtwin._ops.registry import exported as _exported

globals().update(_functions := _exported("sparse"))
__all__ = list(_functions)
