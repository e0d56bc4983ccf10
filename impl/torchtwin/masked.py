"""Reductions and normalizations over the elements that a mask keeps."""

from torchtwin._api.masked import *  # noqa: F403
from torchtwin._names import lazy as _lazy

__getattr__, __dir__ = _lazy.namespace(__name__)
