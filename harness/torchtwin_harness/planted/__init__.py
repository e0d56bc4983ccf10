"""Faults to plant in PyTorch, for measuring how many the suites find. `torchtwin faults` does the measuring.

No case is written for a fault: one that is missed is mended in a generator.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

from .fault import FAULTS, Fault
from .shipped import SETS

#: The modules of the catalogue, by what their faults break.
_PARTS = (
    "special_values",
    "precision",
    "near_misses",
    "sizes",
    "layouts",
    "formulas",
    "metadata",
    "refusals",
    "gradients",
    "grad_state",
    "streams",
    "layers",
    "optimizers",
    "files",
    "races",
    *(f"shipped.{name}" for name in SETS),
    "transforms",
    "compiling",
    "quantized",
    "distributed",
)


def catalogue() -> dict[str, Fault]:
    for part in _PARTS:
        importlib.import_module(f"{__name__}.{part}")
    return FAULTS


def plant(name: str) -> Any:
    """Patch this process's library with one fault, for good, and return it."""
    fault = catalogue()[name]
    torch = importlib.import_module(fault.target.partition("-")[0])
    fault.plant(torch)
    return torch


def plant_in_worker(*names: str) -> None:
    for name in names:
        plant(name)


def runs(faults: Iterable[Fault]) -> list[list[Fault]]:
    """The faults in as few groups as there can be, if no group has two under one SUITE/NAME."""
    by_name: dict[str, list[Fault]] = {}
    for fault in faults:
        by_name.setdefault("/".join(fault.where.split("/")[:2]), []).append(fault)
    return [[fault for fault in group if fault] for group in zip_longest(*by_name.values())]
