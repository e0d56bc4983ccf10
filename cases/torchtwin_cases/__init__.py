"""Cases as programs, the interpreter that runs them, and the records of what came out.

Only `__all__` is public. The other names are gathered here for our own suites.
"""

# ruff: noqa: F401

from .builder import Builder, Sym, host, probe, same, torch
from .observations import Observation, Outcome
from .program import Program, Rule
from .runtime.adapter import Adapter, Unmapped, Unsupported
from .runtime.interpreter import run
from .suite import Case, Context, SuiteUnavailable
from .tensors import Data, Recipe, TensorValue

__all__ = ["Adapter", "Data", "TensorValue", "Unmapped", "Unsupported"]
