"""What is built on the collectives."""

from torchtwin._names.lazy import namespace
from torchtwin.distributed.algorithms.join import Join, Joinable, JoinHook

__all__ = ["Join", "JoinHook", "Joinable"]
__getattr__, __dir__ = namespace(__name__)
