"""Where a run's ids, cases and reference answers come from."""

from __future__ import annotations

import importlib
import re
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from torchtwin_cases.suite import Case, Context, Suite, SuiteUnavailable
from torchtwin_cases.suites.catalogue import SUITES

from ..errors import CannotRun
from ..judging.trials import Answers
from ..reference.answers import Reference
from ..settings import Settings
from . import corpus


class SuiteSource:
    """The suites and the corpus, answered by PyTorch itself."""

    can_shrink = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.not_run: dict[str, str] = {}
        key = f"{settings.seed} {settings.depth}"
        self._reference = Reference(settings.reference_python, settings.timeout, key, settings.use_cache)
        self._context = Context(settings.seed, settings.depth, self._reference.oracle)
        self._corpus = corpus.load(settings.corpus)
        self.corpus_digest = corpus.digest(settings.corpus)
        self.unfiltered = 0  # how many cases the id that is open has before any filter
        self._optional: set[str] = set()  # the ids that this depth runs only if they are named

    def close(self) -> None:
        self._reference.close()

    @property
    def answers(self) -> Answers:
        return self._reference

    @property
    def versions(self) -> tuple[str, str]:
        """Of PyTorch and of the Python that runs it."""
        return self._reference.version, self._reference.python

    @property
    def selection(self) -> tuple[str, ...]:
        """The flags that leave ids or cases out."""
        settings = self.settings
        flags = {"-k": settings.select, "--axis": settings.axes, "--without-axis": settings.without_axes}
        words = [word for flag, value in flags.items() if value for word in (flag, value)]
        return (*words, "--generated-only") if settings.generated_only else tuple(words)

    @property
    def shard(self) -> str:
        return "/".join(map(str, self.settings.shard or ()))

    def oracle(self, address: str) -> Any:
        return self._reference.oracle(address)

    @cached_property
    def listed(self) -> list[str]:
        """Every id of the suites that the filter could match."""
        return list(dict.fromkeys([*self._suite_ids(), *self._corpus]))

    def selected(self) -> list[str]:
        """The ids to run. A shard holds all variants of a name."""
        settings = self.settings
        search = _compiled(settings.select or "", "-k").search
        ids = [id for id in self.listed if search(id)]
        # A filter that takes some variants of a name and leaves others has named those that it takes.
        narrowed = {id.rpartition("/")[0] for id in set(self.listed).difference(ids)}
        ids = [
            id
            for id in ids
            if id not in self._optional
            or id.rpartition("/")[0] in narrowed
            or id.rpartition("/")[2] in (settings.select or "")
        ]
        if not ids:
            absent = "".join(f"; {suite} cannot run: {reason}" for suite, reason in self.not_run.items())
            raise CannotRun(f"no case id matches {settings.select!r}; see them with `torchtwin check --list`{absent}")
        if settings.shard is None:
            return ids
        index, count = settings.shard
        return [id for id in ids if zlib.crc32(id.rpartition("/")[0].encode()) % count == index - 1]

    def remembering(self, name: str) -> AbstractContextManager[None]:
        """Meanwhile `answers` uses and adds to the cached answers of that name."""
        return self._reference.remembering(name)

    @contextmanager
    def open(self, id: str) -> Iterator[list[Case]]:
        """The cases of an id. Meanwhile `answers` knows the stored answers to them."""
        with self._reference.remembering(id):
            stored = [replace(case, axes=("corpus", *case.axes), generated=False) for case in self._corpus.get(id, ())]
            yield self._filtered([*self._suite_cases(id), *stored])

    def _filtered(self, cases: list[Case]) -> list[Case]:
        self.unfiltered = len(cases)
        for pattern, wanted in ((self.settings.axes, True), (self.settings.without_axes, False)):
            if pattern:
                matches = _compiled(pattern, "an axis filter").fullmatch
                cases = [case for case in cases if any(map(matches, case.axes)) == wanted]
        return [case for case in cases if case.generated or not self.settings.generated_only]

    def _suite_cases(self, id: str) -> list[Case]:
        name = id.partition("/")[0]
        if name not in SUITES or (id in self._corpus and id not in self._all_ids(name)):
            return []
        return list(_suite(name).cases(id, self._context))

    def _suite_ids(self) -> Iterator[str]:
        for name in filter(self._may_match, SUITES):
            try:
                yield from (ids := self._all_ids(name))
                if self._context.depth == "quick":
                    self._optional |= set(ids).difference(_suite(name).ids(self._context), self._corpus)
            except SuiteUnavailable as reason:
                self.not_run[name] = str(reason)

    def _all_ids(self, name: str) -> list[str]:
        context = self._context
        return list(_suite(name).ids(replace(context, depth="standard") if context.depth == "quick" else context))

    def _may_match(self, suite: str) -> bool:
        """False if the filter plainly names other suites, as `^ops/add` and `^(ops|random)/` do."""
        pattern = self.settings.select or ""
        start = re.match(r"\^(\w+|\([\w|]+\))/(?![?*{])", pattern)
        rest = re.sub(r"\\.|\[[^]]*\]", "", pattern)
        while (flatter := re.sub(r"\([^()]*\)", "", rest)) != rest:
            rest = flatter
        return start is None or "|" in rest or suite in start[1].strip("()").split("|")


def open_source(settings: Settings) -> SuiteSource:
    if settings.export:
        from .exports import ExportSource

        return ExportSource(settings)
    if settings.script_cases:
        from .user_script import ScriptSource

        return ScriptSource(settings)
    return SuiteSource(settings)


def _suite(name: str) -> Suite:
    suite: Any = importlib.import_module(SUITES[name])
    return suite


def _compiled(pattern: str, flag: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise CannotRun(f"{flag} takes a regular expression, and {pattern!r} is none: {error}") from None
