"""Cases as programs, the interpreter that runs them, and the records of what came out."""

from .adapter import Adapter, Unsupported
from .builder import Builder, Sym, host, probe, same, torch
from .interpreter import run
from .observations import Observation, Outcome
from .program import Program, Rule
from .suite import Case, Context, SuiteUnavailable
from .tensors import Data, Recipe, TensorValue
from .verdict import Verdict

__all__ = [
    "Adapter",
    "Builder",
    "Case",
    "Context",
    "Data",
    "Observation",
    "Outcome",
    "Program",
    "Recipe",
    "Rule",
    "SuiteUnavailable",
    "Sym",
    "TensorValue",
    "Unsupported",
    "Verdict",
    "host",
    "probe",
    "run",
    "same",
    "torch",
]
