"""Helpers for users' own tests."""

from torchtwin._names.lazy import namespace
from torchtwin.testing._comparison import assert_allclose, assert_close
from torchtwin.testing._creation import make_tensor

__all__ = ["assert_allclose", "assert_close", "make_tensor"]
__getattr__, __dir__ = namespace(__name__)
