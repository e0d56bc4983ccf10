"""The names with which older scripts annotate their functions for the compiler."""

from typing import Any, Dict, List, Optional, Tuple  # noqa: UP035

__all__ = ["Any", "Dict", "List", "Optional", "Tuple"]
