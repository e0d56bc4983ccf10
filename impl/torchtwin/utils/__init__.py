"""PyTorch's `utils` packages. Each loads on first use."""

from torchtwin._lazy import submodules_on_demand

__getattr__ = submodules_on_demand(__name__)
