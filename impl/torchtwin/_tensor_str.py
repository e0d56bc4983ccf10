"""The parts of a tensor's `repr`, at the private path from which subclasses in other packages build theirs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from torchtwin import Tensor
from torchtwin._core.override_levels import DisableTorchFunction
from torchtwin._names.gaps import missing_attribute
from torchtwin._tensor import printing

__getattr__ = missing_attribute(__name__)


class _CurrentOptions:
    def __getattr__(self, name: str) -> Any:
        return getattr(printing._options, name)

    def __setattr__(self, name: str, value: Any) -> None:
        printing.set_printoptions(**{"sci_mode": self.sci_mode, name: value})


PRINT_OPTS = _CurrentOptions()


@contextlib.contextmanager
def printoptions(**options: Any) -> Iterator[None]:
    """`set_printoptions` for one block."""
    before = printing._options
    printing.set_printoptions(**options)
    try:
        yield
    finally:
        printing._options = before


def _tensor_str(tensor: Tensor, indent: int) -> str:
    with DisableTorchFunction():
        return printing._elements(tensor.detach(), indent)


def _str_intern(tensor: Tensor, *, tensor_contents: str | None = None) -> str:
    return printing.represent(tensor, tensor_contents)


def _add_suffixes(text: str, suffixes: Sequence[str], indent: int, force_newline: bool) -> str:
    return printing.with_facts(text, suffixes, indent, force_newline) + ")"
