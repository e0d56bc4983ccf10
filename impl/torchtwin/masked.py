"""Reductions and normalizations over the elements that a mask keeps."""

from torchtwin import _lazy
from torchtwin._api.masked import *  # noqa: F403

__getattr__, __dir__ = _lazy.namespace(__name__)
