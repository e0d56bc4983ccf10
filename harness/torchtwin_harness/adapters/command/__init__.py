"""A library in any language, driven over JSON Lines. docs/protocol.md is the specification."""

from .adapter import Command

__all__ = ["Command"]
