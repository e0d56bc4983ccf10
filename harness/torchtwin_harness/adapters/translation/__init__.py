"""Adapters that translate each call into a line of the library's own source, and run that line.

The lines of a case are thus a script that needs the library alone, and shows all that the adapter did. Whatever has
no spelling is `Unsupported`: nothing here checks an argument or computes a value in the library's place.
"""

from .spellings import OPERATORS, Named, Spellings, axes, sizes
from .translator import Translator

__all__ = ["OPERATORS", "Named", "Spellings", "Translator", "axes", "sizes"]
