"""Cases as programs, the interpreter that runs them, and the records of what came out.

Only `__all__` is public. The other names are gathered here for our own suites.
"""

# ruff: noqa: F401

from .adapter import Adapter, Unsupported
from .builder import Builder, Sym, host, probe, same, torch
from .interpreter import run
from .observations import Observation, Outcome
from .program import Program, Rule
from .suite import Case, Context, SuiteUnavailable
from .tensors import Data, Recipe, TensorValue
from .verdict import Verdict

__all__ = ["Adapter", "Data", "TensorValue", "Unsupported"]
