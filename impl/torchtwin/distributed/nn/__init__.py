"""Collectives that autograd can follow."""

# ruff: noqa: F403
from torchtwin._names.lazy import namespace
from torchtwin.distributed.nn import functional
from torchtwin.distributed.nn.functional import *

__all__ = functional.__all__
__getattr__, __dir__ = namespace(__name__)
