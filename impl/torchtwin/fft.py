"""Discrete Fourier transforms."""

from torchtwin import _lazy
from torchtwin._api.fft import *  # noqa: F403

__getattr__, __dir__ = _lazy.namespace(__name__)
