"""The defaults of `save` and `load`."""

from torchtwin.utils.serialization import config

__all__ = ["config"]
