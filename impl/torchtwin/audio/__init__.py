"""Spectrograms, mel features and resampling, under torchaudio's names."""

from .._names.lazy import namespace
from . import functional, transforms

__all__ = ["functional", "transforms"]
__getattr__, __dir__ = namespace(__name__)
