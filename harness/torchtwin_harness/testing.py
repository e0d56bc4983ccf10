"""The suites from another project's pytest.

test_conformance = conformance_tests("mylib", select="^ops/", depth="quick")

def test_my_gelu():
    compare("nn.functional.gelu", my_gelu, dtypes=["float32"])
"""

from __future__ import annotations

import atexit
import inspect
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any

import pytest

from torchtwin_reports import Finding

from .findings.expectations import bundled
from .models.comparison import compare_models
from .run.checker import Checker
from .settings import Settings
from .workers.targets import TargetSpec

__all__ = ["compare", "compare_models", "conformance_tests"]


def conformance_tests(
    target: str,
    *,
    select: str | None = None,
    seed: int = 0,
    depth: str = "standard",
    expectations: str | os.PathLike[str] | None = None,
    corpus: Iterable[str | os.PathLike[str]] = (),
) -> Callable[..., None]:
    """A test with one item for each case id; bind it to a name that starts with `test`.

    The arguments are those of `torchtwin check`. An id whose failures are all expected is an xfail.
    """
    known = expectations or bundled(target)
    settings = Settings(
        TargetSpec(target),
        select,
        seed,
        depth,
        expectations=str(known) if known else None,
        corpus=tuple(map(str, corpus)),
    )
    checker = Checker(settings)
    atexit.register(checker.close)

    @pytest.mark.parametrize("case_id", checker.source.selected())
    def test(case_id: str) -> None:
        checked = checker.check(case_id)
        if failures := _unexpected(checked.findings):
            pytest.fail(_explained(failures), pytrace=False)
        if checked.result.excused:
            pytest.xfail(next(finding.excuse.reason for finding in checked.findings if finding.excuse))
        if checked.result.status == "invalid":
            pytest.skip("it has no valid case")

    return test


def compare(
    name: str,
    function: Callable[..., Any],
    *,
    dtypes: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    seed: int = 0,
    depth: str = "standard",
) -> None:
    """Raise AssertionError, with scripts, unless `function` behaves as PyTorch's op `name` does.

    The function takes PyTorch's tensors, and must be defined at the top level of a module. Without `dtypes`, it gets
    every dtype and the calls that must be refused. `ignore` names symptoms to let pass, such as `strides`. Its `out=`
    form is tried if it has a parameter of that name.
    """
    __tracebackhide__ = True
    if not function.__qualname__.isidentifier():
        raise ValueError(f"compare: another process must import {function.__qualname__}, so define it at the top level")
    # pytest may have imported a test module under a name by which nothing else can.
    module = inspect.getmodule(function)
    in_package = module is not None and module.__package__ and not module.__name__.rpartition(".")[2].startswith("test")
    place = function.__module__ if in_package else inspect.getfile(inspect.unwrap(function))
    variants = "|".join(map(re.escape, dtypes)) if dtypes else "[^/]+"
    other_forms = "method|inplace|operator|alias" + (
        "|out" if "out" not in inspect.signature(function).parameters else ""
    )
    settings = Settings(
        TargetSpec("torch", replace=(name, f"{place}:{function.__qualname__}")),
        select=rf"^ops/{re.escape(name)}(\.[^/]+)?/({variants})$",
        seed=seed,
        depth=depth,
        without_axes=other_forms,
    )
    with closing(Checker(settings)) as checker:
        findings = [finding for id in checker.source.selected() for finding in checker.check(id).findings]
    if failures := [finding for finding in _unexpected(findings) if finding.symptom not in ignore]:
        raise AssertionError(_explained([finding for finding in failures if finding.confirmed] or failures))


def _unexpected(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.is_unexpected]


def _explained(findings: Sequence[Finding]) -> str:
    return "\n".join(
        f"{finding.status}: {finding.symptom} in {finding.cases} cases\n{finding.script}" for finding in findings
    )
