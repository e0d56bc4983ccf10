"""Discrete Fourier transforms."""

from torchtwin._api.fft import *  # noqa: F403
from torchtwin._names import lazy as _lazy

__getattr__, __dir__ = _lazy.namespace(__name__)
