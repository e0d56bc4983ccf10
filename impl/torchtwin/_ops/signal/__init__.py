"""Fourier transforms and windows."""

# ruff: noqa: F401

from torchtwin._ops.signal import fourier, short_time, windows
