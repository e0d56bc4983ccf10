"""`check --script`: the calls that a user's script makes on PyTorch, as the cases of a run."""

from __future__ import annotations

import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torchtwin_cases.suite import Case
from torchtwin_oracle.script import INDEX
from torchtwin_reports import Result, Run, ScriptCheck

from ..errors import CannotRun
from ..settings import Settings
from ..workers.worker import Worker, python_command
from .suites import SuiteSource

_SECONDS_TO_STOP = 20


@contextmanager
def traced(settings: Settings, script: str | None, arguments: Sequence[str]) -> Iterator[Settings]:
    """Run the script, if there is one, and give the settings under which its calls are the cases."""
    if script is None:
        if arguments:
            raise CannotRun(f"{arguments[0]!r} is not a flag; words after -- are for --script, and ids go after -k")
        yield settings
        return
    if settings.export or settings.corpus:
        raise CannotRun("--script makes its own cases, so it goes with neither --from nor --corpus")
    if not os.path.isfile(script):
        raise CannotRun(f"there is no file {script}; --script takes a Python file")
    with Worker(settings.target) as target:
        target.info  # noqa: B018  (a target that cannot load should say so before a long script runs)
    with tempfile.TemporaryDirectory(prefix="torchtwin-script-") as folder:
        _record(settings.reference_python, folder, script, arguments)
        # Real inputs are large, may be private, and will not come again, so the answers to them are not kept.
        yield replace(settings, script_cases=folder, use_cache=False)


def _record(python: str | None, folder: str, script: str, arguments: Sequence[str]) -> None:
    command = python_command(python, "torchtwin_oracle.script.recorder:record", folder, script, *arguments)
    try:
        # Under torch.compile the calls could not be seen.
        process = subprocess.Popen(command, stdout=sys.__stderr__, env=os.environ | {"TORCHDYNAMO_DISABLE": "1"})
    except OSError as error:
        raise CannotRun(f"cannot start {command[0]} ({error.strerror}); name a Python interpreter") from None
    try:
        failed = process.wait() != 0
    except KeyboardInterrupt:  # the script has it too, and writes its index as it ends
        failed = False
        try:
            process.wait(_SECONDS_TO_STOP)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            process.kill()
            process.wait()
    if failed or not Path(folder, INDEX).exists():
        raise CannotRun(f"{script} ended with status {process.returncode} on PyTorch itself; make it run there first")


class ScriptSource(SuiteSource):
    """An id is `script/NAME/FILE:LINE#CALL`, or `script/NAME/exists` for a name whose presence alone is checked."""

    @cached_property
    def listed(self) -> list[str]:
        if not self._entries:
            raise CannotRun("the script made no call to PyTorch; if it needs arguments, give them after --")
        return list(self._entries)

    @contextmanager
    def open(self, id: str) -> Iterator[list[Case]]:
        with self._reference.remembering(id):
            yield self._filtered([pickle.loads((self._folder / self._entries[id]["file"]).read_bytes())])

    def concluded(self, run: Run, script: str) -> Run:
        """The run with each finding's place in the script, and the verdict on the script as a whole."""
        statuses = {result.id: result.status for result in run.results}
        missing = (entry["name"] for id, entry in self._entries.items() if statuses.get(id) == "unsupported")
        first = next((id for id in self._entries if statuses.get(id) in ("diverge", "flaky", "crash", "timeout")), "")
        check = ScriptCheck(
            script,
            self._index["calls"],
            self._index["distinct"],
            missing=tuple(dict.fromkeys(missing)),
            unchecked=self._index["unchecked"],
            first_failure=first,
            first_location=first and self._entries[first]["location"],
        )
        findings = tuple(replace(finding, location=self._entries[finding.id]["location"]) for finding in run.findings)
        narrowed = len(self.selected()) < len(self.listed)
        stopped = self._index["interrupted"]
        unchecked = list(self._unchecked())
        planned = len(self.listed) if narrowed else run.planned
        planned = planned and planned + len(unchecked)
        results = tuple(sorted((*run.results, *unchecked), key=lambda result: result.id))
        partial = run.partial or stopped
        return replace(run, results=results, script=check, findings=findings, partial=partial, planned=planned)

    def _unchecked(self) -> Iterator[Result]:
        """An id that does not pass for each name with a call that became no case. The first shard has them all."""
        for name, reason in self._index["unchecked"].items():
            id = f"script/{name}/unchecked"
            if re.search(self.settings.select or "", id) and (self.settings.shard or (1,))[0] == 1:
                yield Result(id, {"unobserved": 1}, message=reason)

    @property
    def _folder(self) -> Path:
        return Path(self.settings.script_cases or "")

    @cached_property
    def _index(self) -> dict[str, Any]:
        return dict(json.loads((self._folder / INDEX).read_text()))

    @cached_property
    def _entries(self) -> dict[str, dict[str, Any]]:
        """By id, in the order in which the script came to them."""

        def variant(entry: dict[str, Any]) -> str:
            return "exists" if entry["call"] is None else f"{os.path.basename(entry['location'])}#{entry['call']}"

        return {f"script/{entry['name']}/{variant(entry)}": entry for entry in self._index["cases"]}
