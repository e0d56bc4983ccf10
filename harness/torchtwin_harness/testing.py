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
from typing import Any, get_args

import pytest

from torchtwin_cases.layouts import LAYOUTS
from torchtwin_cases.suites.ops.suite import entries
from torchtwin_cases.symptoms import Symptom
from torchtwin_reports import Finding, Library, Run, write_reports
from torchtwin_reports.grouping import grouped
from torchtwin_reports.records import FAILURES
from torchtwin_reports.scores import is_declined

from .findings.expectations import bundled
from .functions.comparison import compare_functions
from .functions.tolerance import TolerantSides, user_tolerance
from .models.comparison import compare_models
from .reference.answers import Reference
from .run import tally
from .run.checker import Checked, Checker
from .settings import Settings
from .workers.targets import TargetSpec

__all__ = ["compare", "compare_functions", "compare_models", "conformance_tests"]

# The kinds of case that `compare` can leave out, each with a pattern of its axes.
_AXES = {"layout": "|".join((*LAYOUTS, "upstream_layout"))} | {
    axis: axis for axis in ("length", "large", "empty", "tiny", "huge", "subnormal", "negative", "ties", "nan", "inf")
}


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

    The arguments are those of `torchtwin check`. An id whose failures are all expected is an xfail. If no
    selected id can be judged, they all fail.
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

    judged: dict[str, bool] = {}
    ahead: dict[str, Checked] = {}  # kept for their own tests, since a flaky failure may not come again

    def check(id: str) -> Checked:
        checked = checker.check(id)
        is_rated = checked.result.status in ("pass", *FAILURES)
        judged[id] = is_rated and not is_declined(checked.result, checker.target.info["not_offered"])
        return checked

    def any_is_judged(items: Iterable[Any]) -> bool:
        """It checks ahead if it must, since pytest may give the other ids to another process."""
        for id in (item.callspec.params["case_id"] for item in items if getattr(item, "function", None) is test):
            if any(judged.values()):
                break
            if id not in judged:
                ahead[id] = check(id)
        return any(judged.values())

    @pytest.mark.parametrize("case_id", checker.ids)
    def test(case_id: str, request: pytest.FixtureRequest) -> None:
        checked = ahead.pop(case_id, None) or check(case_id)
        if failures := _unexpected(checked.findings):
            pytest.fail(_explained(failures), pytrace=False)
        if not any_is_judged(request.session.items):
            pytest.fail("no selected id was judged: each is invalid, not observed or not offered", pytrace=False)
        if checked.result.excused:
            pytest.xfail(next(finding.excuse.reason for finding in checked.findings if finding.excuse))
        if checked.result.status == "invalid":
            pytest.skip("it has no valid case")
        if checked.result.status == "unobserved":
            pytest.skip(f"the target does not tell: {', '.join(checked.result.unobserved)}")

    return test


def compare(
    name: str,
    function: Callable[..., Any],
    *,
    device: Any = None,
    dtypes: Sequence[Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    ignore: Sequence[str] = (),
    seed: int = 0,
    depth: str = "standard",
    out: str | os.PathLike[str] | None = None,
) -> None:
    """Raise AssertionError, with scripts, unless `function` behaves as PyTorch's op `name` does.

    `name` may be a variant, such as `div.floor_rounding`, or a method, whose tensor is the function's first argument.
    The function takes PyTorch's tensors, and must be defined at the top level of a module. Without `dtypes`, it gets
    every dtype and the calls that must be refused. Its `out=` form is tried if it has a parameter of that name.
    `ignore` names symptoms to let pass, such as `strides`, and kinds of case to leave out, such as `nan`. The other
    options are those of `compare_functions`.
    """
    __tracebackhide__ = True
    if not function.__qualname__.isidentifier():
        raise ValueError(f"compare: another process must import {function.__qualname__}, so define it at the top level")
    if unknown := set(ignore) - {*get_args(Symptom), *_AXES}:
        raise ValueError(f"compare: `ignore` takes a list of symptoms and kinds of case, and {min(unknown)!r} is none")
    tolerance, device = user_tolerance(rtol, atol), device and str(device)
    # pytest may have imported a test module under a name by which nothing else can.
    module = inspect.getmodule(function)
    in_package = module is not None and module.__package__ and not module.__name__.rpartition(".")[2].startswith("test")
    place = function.__module__ if in_package else inspect.getfile(inspect.unwrap(function))
    other_forms = "method|inplace|operator|alias" + (
        "|out" if "out" not in inspect.signature(function).parameters else ""
    )
    path, ids = _op(name, dtypes)
    symptoms = tuple(word for word in ignore if word not in _AXES)
    settings = Settings(
        TargetSpec("torch", device=device, replace=(path, f"{place}:{function.__qualname__}"), ignore=symptoms),
        select=f"^({'|'.join(map(re.escape, ids))})$",
        seed=seed,
        depth=depth,
        without_axes="|".join([other_forms, *(_AXES[word] for word in ignore if word in _AXES)]),
    )
    with closing(Checker(settings)) as checker:
        checker.sides = TolerantSides(checker.sides.reference, checker.target, tolerance)
        checked = [checker.check(id) for id in ids]
    if out is not None:
        sides = Library(function.__qualname__, device=device or "cpu"), Library(f"torch.{path}")
        results = tuple(each.result for each in checked if tally.is_reported(each, settings))
        found = grouped([finding for each in checked for finding in each.findings])
        selection = checker.source.selection
        write_reports(Run(*sides, results, found, seed, depth, axes=tally.axes(checked), selection=selection), out)
    findings = _unexpected(finding for each in checked for finding in each.findings)
    if failures := [finding for finding in findings if finding.symptom not in ignore]:
        raise AssertionError(_explained([finding for finding in failures if finding.confirmed] or failures))
    tried = {each.result.id.rpartition("/")[2] for each in checked if each.result.counts.get("pass")}
    if untried := {id.rpartition("/")[2] for id in ids} - tried - {"errors"}:
        raise AssertionError(
            f"no case of {name} in {', '.join(sorted(untried))} called {function.__qualname__} and compared all that "
            "it gave, so nothing vouches for it"
        )


def _op(name: str, dtypes: Sequence[Any] | None) -> tuple[str, list[str]]:
    """The public name that the op's cases call, and their ids."""
    with closing(Reference(None, 0, "")) as reference:
        known = entries(reference.oracle)
    variants = [entry for entry in known.values() if name in (entry.name, entry.path)]
    if not variants:
        raise ValueError(f"compare: no op is called {name!r}; `torchtwin check --list -k ^ops/` prints the names")
    offered = sorted({dtype for entry in variants for dtype in entry.dtypes})
    wanted = [*offered, "errors"] if dtypes is None else [str(dtype).removeprefix("torch.") for dtype in dtypes]
    if not wanted or set(wanted) - {*offered, "errors"}:
        raise ValueError(f"compare: `dtypes` is {dtypes!r}, and must be a list of some of {', '.join(offered)}")
    ids = [f"ops/{entry.name}/{each}" for entry in variants for each in wanted if each in (*entry.dtypes, "errors")]
    return variants[0].path, ids


def _unexpected(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.is_unexpected]


def _explained(findings: Sequence[Finding]) -> str:
    return "\n".join(
        f"{finding.status}: {finding.symptom} in {finding.cases} cases\n{finding.script}" for finding in findings
    )
