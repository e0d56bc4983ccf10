"""Spectrograms, mel features and resampling, under torchaudio's names."""

from . import functional, transforms

__all__ = ["functional", "transforms"]
