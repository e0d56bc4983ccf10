"""Anomaly mode: a backward step that fails, or gives NaN, shows the forward line that it came from."""

from __future__ import annotations

import warnings
from typing import Any

from torchtwin import _C
from torchtwin._C import Node, Tensor
from torchtwin._core.layouts import strided
from torchtwin._core.stacks import user_stack

__all__ = ["detect_anomaly", "set_detect_anomaly"]


class set_detect_anomaly:
    """Turns anomaly mode on or off at once; as a context, until its end."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = _C.is_anomaly_enabled(), _C.is_anomaly_check_nan_enabled()
        _C._set_anomaly_mode(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        _C._set_anomaly_mode(*self._before)


class detect_anomaly:
    """A context in which anomaly mode is on."""

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan
        warnings.warn("anomaly mode keeps a stack for every op, which is slow; use it only to debug", stacklevel=2)

    def __enter__(self) -> None:
        self._setting = set_detect_anomaly(True, self.check_nan)

    def __exit__(self, *_: object) -> None:
        self._setting.__exit__()


def _note_origin(node: Node) -> None:
    node.metadata["traceback_"] = user_stack().format()


def _show_origin(node: Node) -> None:
    lines = node.metadata.get("traceback_")
    origin = (
        "".join(["It was made by:\n", *lines]) if lines else "Turn anomaly mode on for forward too to see its origin."
    )
    warnings.warn(f"Error detected in {node.name()}. {origin}", stacklevel=2)


def _refuse_nan(node: Node, results: tuple[Any, ...]) -> None:
    for place, result in enumerate(results):
        if isinstance(result, Tensor) and not result.is_meta:
            values = result._values() if result.layout is not strided else result.detach()
            if (values != values).any():
                raise RuntimeError(f"{node.name()} gave nan values in its gradient {place}")
