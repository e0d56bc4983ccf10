"""Discrete Fourier transforms."""

from torchtwin._api.fft import *  # noqa: F403
