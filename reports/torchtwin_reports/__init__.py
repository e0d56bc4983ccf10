"""Results in; JSON, JUnit, Markdown and HTML out.

Only `__all__` is public. The other names are gathered here for the harness.
"""

# ruff: noqa: F401

from .changes import compare_runs
from .excerpts import compare_arrays
from .folders import write_benchmark, write_reports, write_scoreboard
from .merging import merge_runs
from .records import (
    Accuracy,
    Benchmark,
    Ceiling,
    Comparison,
    Example,
    Excuse,
    Finding,
    Flakiness,
    Goal,
    Library,
    Namespace,
    Result,
    Run,
    ScriptCheck,
    Timing,
    Trajectory,
)
from .storage import ReportError, from_json, load_benchmark, load_run, schema, to_json

__all__ = ["Benchmark", "ReportError", "Run", "load_benchmark", "load_run"]
