"""A way past `__torch_dispatch__`. Libraries import this path."""

from torchtwin._core.override_levels import _DisableTorchDispatch

no_dispatch = _DisableTorchDispatch
