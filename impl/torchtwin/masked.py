"""Reductions and normalizations over the elements that a mask keeps."""

from torchtwin._api.masked import *  # noqa: F403
