"""Hooks for `DistributedDataParallel.register_comm_hook`."""

from torchtwin._names.lazy import namespace

__all__ = ["default_hooks"]
__getattr__, __dir__ = namespace(__name__)
