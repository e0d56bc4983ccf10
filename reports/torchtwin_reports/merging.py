"""Shards of one run, joined."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from .grouping import grouped
from .records import Namespace, Run
from .storage import ReportError
from .text import title


def merge_runs(runs: Sequence[Run]) -> Run:
    """One run with the results of all. It is partial if a shard is absent."""
    first = runs[0]
    for run in runs[1:]:
        for one, other in zip(_terms(first), _terms(run)):
            if one != other:
                raise ReportError(f"cannot merge what are not parts of one run: one has {one}, and another {other}")
    results = sorted((result for run in runs for result in run.results), key=lambda result: result.id)
    if repeated := [a.id for a, b in zip(results, results[1:]) if a.id == b.id]:  # noqa: RUF007
        raise ReportError(f"cannot merge runs that overlap: {repeated[0]} is in more than one")
    shards = {run.shard for run in runs if run.shard}
    absent = any(shard.rpartition("/")[2] != str(len(shards)) for shard in shards)
    return replace(
        first,
        results=tuple(results),
        findings=grouped(sorted((finding for run in runs for finding in run.findings), key=lambda f: f.id)),
        command=_without_shard(first.command),
        started=min(run.started for run in runs),
        seconds=sum(run.seconds for run in runs),
        cpu="; ".join(dict.fromkeys(run.cpu for run in runs)),
        partial=absent or any(run.partial for run in runs),
        sampled=any(run.sampled for run in runs),
        planned=sum(run.planned or len(run.results) for run in runs) if any(run.planned for run in runs) else None,
        shard="",
        axes=dict(sum((Counter(run.axes) for run in runs), Counter())),
        generated=sum(run.generated for run in runs),
        discarded=sum(run.discarded for run in runs),
        not_run={suite: reason for run in runs for suite, reason in run.not_run.items()},
        # A shard cannot know what an entry excuses in another.
        stale=tuple(entry for entry in first.stale if all(entry in run.stale for run in runs)),
        loose=tuple(dict.fromkeys(entry for run in runs for entry in run.loose)),
        unobservable=tuple(sorted({name for run in runs for name in run.unobservable})),
        unreached=tuple(sorted(set(first.unreached).intersection(*(run.unreached for run in runs)))),
        namespaces=tuple(map(_joined_names, zip(*(run.namespaces for run in runs if run.namespaces)))),
    )


def _joined_names(parts: Sequence[Namespace]) -> Namespace:
    """A name is checked if any run checked it."""
    known = [set(part.unchecked) for part in parts if part.unchecked is not None]
    return replace(parts[0], unchecked=tuple(sorted(set.intersection(*known))) if known else None)


def _terms(run: Run) -> list[str]:
    """What the shards of a run have in common, in words."""
    return [
        f"{title(run.target)} against {title(run.reference)}",
        f"seed {run.seed} at depth {run.depth}",
        f"the selection {shlex.join(run.selection)}" if run.selection else "no selection",
        f"a shard of {run.shard.rpartition('/')[2]}" if run.shard else "no shard",
        f"the corpus {run.corpus}" if run.corpus else "no corpus",
        f"the script {run.script.path} with {run.script.calls} calls" if run.script else "no script",
        f"the harness {run.harness}",
        f"the target's tolerances {run.tolerances}",
        f"the ids not offered {list(run.not_offered)}",
    ]


def _without_shard(command: Sequence[str]) -> tuple[str, ...]:
    pairs = zip(["", *command], command)
    return tuple(word for before, word in pairs if before != "--shard" and word.partition("=")[0] != "--shard")
