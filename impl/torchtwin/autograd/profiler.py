"""The older import path of `torchtwin.profiler`."""

from torchtwin.profiler import profile, record_function

__all__ = ["profile", "record_function"]
