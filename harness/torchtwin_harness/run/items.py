"""The test module that `torchtwin check` hands to pytest: one item for each case id.

Under xdist it runs in the workers, which may be on other hosts. They get the plan with their start-up data, and send
results back as a property of each item.
"""

from __future__ import annotations

import gc
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pytest

from torchtwin_reports import to_json

from ..errors import CannotRun
from ..settings import Settings
from .checker import Checker

PLAN = pytest.StashKey[str]()
CHECKER = pytest.StashKey[Checker]()
PROPERTY, PROBLEM = "torchtwin", "torchtwin-problem"


@dataclass
class _Pace:
    """Shares out what is left of a time budget among the ids that are left."""

    budget: float | None
    workers: int
    total: int
    start: float = 0.0

    def seconds(self, position: int) -> float | None:
        if self.budget is None:
            return None
        self.start = self.start or time.monotonic()
        left = self.budget - (time.monotonic() - self.start)
        return min(left, left * self.workers / (self.total - position))


def _plan(config: pytest.Config) -> dict[str, Any]:
    return dict(json.loads(config.stash.get(PLAN, None) or config.workerinput[PROPERTY]))  # type: ignore[attr-defined]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    ids = _plan(metafunc.config)["ids"]
    metafunc.parametrize("item", list(enumerate(ids)), ids=ids)


@pytest.fixture(scope="module")
def run(pytestconfig: pytest.Config) -> Iterator[tuple[Checker, _Pace]]:
    plan = _plan(pytestconfig)
    checker = pytestconfig.stash.get(CHECKER, None) or Checker(Settings.from_json(plan["settings"]))
    gc.freeze()  # thousands of items live to the end, and every full collection would walk them
    gc.set_threshold(50_000)  # cases are many small objects without cycles
    workers = getattr(pytestconfig, "workerinput", {}).get("workercount", 1)
    yield checker, _Pace(plan["budget"], workers, len(plan["ids"]))
    checker.close()


def test_id(item: tuple[int, str], run: tuple[Checker, _Pace], request: pytest.FixtureRequest) -> None:
    (position, id), (checker, pace) = item, run
    seconds = pace.seconds(position)
    if seconds is not None and seconds <= 0:
        pytest.skip("the time budget is spent")
    try:
        checked = checker.check(id, seconds)
    except CannotRun as error:
        request.node.user_properties.append((PROBLEM, str(error)))
        pytest.fail(str(error), pytrace=False)
    request.node.user_properties.append((PROPERTY, json.dumps(to_json(checked))))
    if checked.result.is_unexpected:
        pytest.fail(f"{checked.result.status}: {checked.result.message}", pytrace=False)
