"""Runs ids as pytest items, with pytest-xdist for more than one core or host."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import pytest

from torchtwin_reports import from_json

from ..errors import CannotRun
from . import items
from .checker import Checked, Checker
from .hosts import Hosts

_UNUSED_PLUGINS = (
    "terminal",
    "cacheprovider",
    "junitxml",
    "faulthandler",
    "logging",
    "warnings",
    "doctest",
    "stepwise",
)


class _Collector:
    """The pytest plugin that sends the plan out and takes the results in."""

    def __init__(self, plan: str, checker: Checker, deliver: Callable[[Checked], None]) -> None:
        self.plan, self.checker, self.deliver = plan, checker, deliver
        self.problem: CannotRun | None = None
        self.interrupted = False
        self.hosts = Hosts()
        self.done: set[str] = set()

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        # xdist and pytest's runner read these options of the terminal plugin, which is off.
        parser.addoption("--verbosity", dest="verbose", type=int, default=0)
        parser.addoption("--tb", dest="tbstyle", default="short")

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[items.PLAN], config.stash[items.CHECKER] = self.plan, self.checker
        self.config = config

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[items.PROPERTY] = self.plan

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session = session

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        properties: dict[str, Any] = dict(report.user_properties)
        if report.when == "call" and items.PROPERTY in properties:
            checked = from_json(Checked, json.loads(properties[items.PROPERTY]))
            self.done.add(checked.result.id)
            self.deliver(checked)
        elif report.failed and not self.hosts.has_lost(getattr(report, "node", None)):
            self._stop(properties.get(items.PROBLEM) or f"the harness failed on {report.nodeid}:\n{report.longrepr}")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._stop(f"a worker cannot start; install this version of torchtwin[check] there:\n{report.longrepr}")

    def pytest_keyboard_interrupt(self) -> None:
        self.interrupted = True

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        self._stop(f"cannot run the workers ({excinfo.typename}: {excinfo.value}); check -j and --tx")
        return True

    def _stop(self, problem: str) -> None:
        self.problem = self.problem or CannotRun(problem)
        self.session.shouldstop = "it cannot go on"
        if scheduler := self.config.pluginmanager.get_plugin("dsession"):
            scheduler.shouldstop = self.session.shouldstop


def run_ids(
    checker: Checker,
    ids: Sequence[str],
    deliver: Callable[[Checked], None],
    *,
    jobs: int = 1,
    hosts: Sequence[str] = (),
    budget: float | None = None,
) -> tuple[bool, CannotRun | None]:
    """Check `ids`. Tell whether the run was interrupted, and what stopped it if that was not the user.

    When a host is lost, the other workers finish what they hold, and then start on all that remains.
    """
    while True:
        started = time.monotonic()
        plan = json.dumps({"settings": checker.settings.to_json(), "ids": list(ids), "budget": budget})
        collector = _Collector(plan, checker, deliver)
        _run_pytest(collector, jobs, hosts, budget)
        ids, lost = [id for id in ids if id not in collector.done], ", ".join(collector.hosts.lost)
        if collector.interrupted or collector.problem or not (lost and ids):
            return collector.interrupted, collector.problem
        if not (hosts := collector.hosts.left):
            return False, CannotRun(f"lost the worker at {lost}, and no other is left for {len(ids)} ids")
        print(f"torchtwin check: lost the worker at {lost}; the others take over {len(ids)} ids", file=sys.stderr)
        if budget and (budget := budget - (time.monotonic() - started)) <= 0:
            return False, None


def _run_pytest(collector: _Collector, jobs: int, hosts: Sequence[str], budget: float | None) -> None:
    # Nothing of the project in whose folder this runs may take part: no configuration, conftest or plugin.
    words = ["--pyargs", items.__name__, f"--config-file={os.devnull}", "--noconftest"]
    words += ["--disable-plugin-autoload", "--assert=plain", "--capture=no", "--import-mode=importlib"]
    if hosts or jobs > 1:
        words += ["-p", "xdist.plugin", "--dist=load", f"--maxschedchunk={2 if budget else 8}"]
        words += ["--max-worker-restart=0"]
        words += [f"--tx={host}" for host in hosts or [f"{jobs}*popen"]]
    for name in _UNUSED_PLUGINS:
        words += ["-p", f"no:{name}"]
    inherited = os.environ.pop("PYTEST_ADDOPTS", None)
    try:
        status = pytest.main(words, plugins=[collector, collector.hosts])
    finally:
        if inherited is not None:
            os.environ["PYTEST_ADDOPTS"] = inherited
    if status in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR) and not collector.problem:
        collector.problem = CannotRun("pytest could not run the cases; check -j and --tx")
    elif collector.hosts.crashed and not collector.problem:
        collector.problem = CannotRun(f"a worker ended before its time: {collector.hosts.crashed}")
