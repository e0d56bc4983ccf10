"""What a run leaves behind. These records are report.json, field for field; every other format is drawn from them.

Saved reports must open in every later release: a new field needs a default, and any other change needs a migration
in `storage`.
"""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from torchtwin_cases.symptoms import Symptom

Status = Literal["crash", "timeout", "diverge", "flaky", "unsupported", "invalid", "unobserved", "pass"]
Harm = Literal["crash", "value", "gradient", "metadata", "exception", "missing", "unmapped", "reference"]

# Both run from the worst to the mildest.
STATUSES: tuple[Status, ...] = get_args(Status)
HARMS: tuple[Harm, ...] = get_args(Harm)
FAILURES: tuple[Status, ...] = ("crash", "timeout", "diverge", "flaky", "unsupported")


@dataclass(frozen=True)
class Library:
    """One side of a run."""

    name: str
    version: str = ""
    python: str = ""
    device: str = ""


@dataclass(frozen=True)
class Accuracy:
    """Each side's largest error in ULPs against a rerun in higher precision; null where it is not finite."""

    target: float | None
    reference: float | None


@dataclass(frozen=True)
class Result:
    """How the cases of one id, SUITE/NAME/VARIANT, came out."""

    id: str
    counts: dict[Status, int]
    # True if there are failures and the expectations file excuses every one.
    excused: bool = False
    # What went wrong in the worst case.
    message: str = ""
    seconds: float = 0.0
    # Passes that were outside the tolerance, but as close as PyTorch to the result in higher precision.
    close_enough: int = 0
    accuracy: Accuracy | None = None
    # In a report of version 1, a failure that did not come back and was not counted. Version 2 counts it as `flaky`.
    fleeting: str = ""
    # What PyTorch told in these cases and the target did not, by symptom.
    unobserved: tuple[str, ...] = ()
    # Passes that were outside the judge's tolerance, and within the one that the target declares.
    tolerated: int = 0
    # For each symptom and way in which numbers differ, such as `value: finite for finite`, the median relative error in
    # the worst case; 0 where it has no size.
    errors: dict[str, float] = field(default_factory=dict)
    # Expectations that did not hold, since more cases fail in their way than they allow.
    exceeded: tuple[str, ...] = ()

    @property
    def suite(self) -> str:
        return self.id.partition("/")[0]

    @property
    def status(self) -> Status:
        """The worst failure; else `unobserved` if any case was; else `pass` if any was valid; else `invalid`."""
        return next((status for status in (*FAILURES, "unobserved", "pass") if self.counts.get(status)), "invalid")

    @property
    def is_unexpected(self) -> bool:
        return self.status in FAILURES and not self.excused


@dataclass(frozen=True)
class Comparison:
    """Expected beside actual, as text. `compare_arrays` makes one from tensors; an attribute is a single element."""

    label: str
    expected: tuple[str, ...]
    actual: tuple[str, ...]
    # Positions in `expected` and `actual`.
    differing: tuple[int, ...] = ()
    shape: tuple[int, ...] = ()
    dtype: str = ""
    # The row-major index of each element that is shown, if some are left out.
    indices: tuple[int, ...] = ()
    # How many elements differ, shown or not.
    total_differing: int = 0
    # For an elementwise op, each operand by name at the elements that are shown.
    inputs: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Trajectory:
    """One number, such as a loss or an element of a parameter, step by step; null where it is not finite."""

    label: str
    expected: tuple[float | None, ...]
    actual: tuple[float | None, ...]
    # The position of the first step that differs.
    parts_at: int | None = None


@dataclass(frozen=True)
class Example:
    """One of the ways in which a finding's cases fail."""

    id: str
    # For an elementwise op, what sort of input gives what sort of result; else the case's first axis.
    kind: str
    message: str


@dataclass(frozen=True)
class Excuse:
    """The entry of the expectations file that covers a finding."""

    kind: Literal["bug", "intended"]
    reason: str


@dataclass(frozen=True)
class Flakiness:
    """How one case came out when it was run again and again."""

    runs: int
    failures: int
    # The commonest wrong answers, each with how often it was given.
    seen: dict[str, int] = field(default_factory=dict)
    # The first run that failed in a fresh process, counted from 1; null if none did.
    first: int | None = None


@dataclass(frozen=True)
class Finding:
    """Cases with one symptom, and one name or one cause, shown by the smallest. Harm `reference` is about PyTorch."""

    id: str
    status: Status
    harm: Harm
    symptom: Symptom
    message: str
    cases: int = 1
    # The other ids that have it.
    also: tuple[str, ...] = ()
    script: str = ""
    # The same calls in the target's own spelling, where an adapter translates them.
    native_script: str = ""
    comparisons: tuple[Comparison, ...] = ()
    trajectories: tuple[Trajectory, ...] = ()
    accuracy: Accuracy | None = None
    excuse: Excuse | None = None
    # False if it did not come back in a fresh worker, null if that was not tried.
    confirmed: bool | None = None
    # Every value that differs in the case shown is off by less than a hundredth, or by a subnormal amount.
    slight: bool = False
    # FILE:LINE of the call, for a case taken from a user's script.
    location: str = ""
    # The case as a Program, which has a version of its own.
    program: dict[str, Any] | None = None
    # The commonest axes among its cases.
    axes: tuple[str, ...] = ()
    # The distinct ways in which its cases fail, the worst first, if there are several.
    examples: tuple[Example, ...] = ()
    # With the status `flaky`.
    flakiness: Flakiness | None = None
    # Of the file for `native_script`.
    native_suffix: Literal[".py", ".cpp", ".cs"] = ".py"
    # What its cases have in common with those of other names, such as a keyword that is refused.
    cause: str = ""
    # For a back end of PyTorch's, the ATen overloads that its case goes through.
    overloads: tuple[str, ...] = ()
    # Why a maintainer may rightly call the case shown no fault, such as a gradient where there is no derivative.
    arguable: str = ""

    @property
    def ids(self) -> tuple[str, ...]:
        return (self.id, *self.also)

    @property
    def names(self) -> tuple[str, ...]:
        """Its ids without their variants."""
        return tuple(dict.fromkeys(id.rpartition("/")[0] for id in self.ids))

    @property
    def is_unexpected(self) -> bool:
        """It is about the target, and nothing excuses it."""
        return self.excuse is None and self.status != "invalid"


@dataclass(frozen=True)
class Namespace:
    """How many of the public names in one of PyTorch's namespaces the target has, and which a run checked."""

    name: str
    total: int
    missing: tuple[str, ...] = ()
    unchecked: tuple[str, ...] | None = None  # present, but in no case that was judged; None if that was not recorded


@dataclass(frozen=True)
class Timing:
    """One workload on one number of threads. Each list has a measurement for each round."""

    id: str
    threads: int
    unit: Literal["s", "B"] = "s"
    target: tuple[float, ...] = ()
    reference: tuple[float, ...] = ()
    status: Literal["ok", "missing", "disagrees", "failed", "invalid"] = "ok"
    message: str = ""
    # What one call does, for rates.
    flops: float = 0.0
    traffic: float = 0.0
    tokens: float = 0.0
    # NumPy's time for the same product.
    numpy: tuple[float, ...] = ()
    # The id of the same work at a tenth of the size.
    smaller: str = ""
    # The times of others that did the same work, by name.
    peers: dict[str, tuple[float, ...]] = field(default_factory=dict)

    @property
    def baseline(self) -> tuple[float, ...]:
        """The measurements of whichever was fastest: the reference, or a peer."""
        return min([self.reference, *self.peers.values()], key=lambda rounds: statistics.median(rounds or [math.inf]))

    @property
    def group(self) -> str:
        return self.id.partition("/")[0]


@dataclass(frozen=True)
class Goal:
    """The ratio that a class of workloads aims for: in its geometric mean, and in its worst."""

    group: str
    title: str
    mean: float | None = None
    floor: float | None = None
    # The most bytes that the target may take, where that is the aim and not a ratio.
    limit: float | None = None


@dataclass(frozen=True)
class Ceiling:
    """What the machine can do on a number of threads, in operations and in bytes a second."""

    threads: int
    flops: float | None = None
    bandwidth: float | None = None
    bfloat16_flops: float | None = None


@dataclass(frozen=True)
class Benchmark:
    """A run of `torchtwin bench`."""

    target: Library
    reference: Library
    timings: tuple[Timing, ...]
    goals: tuple[Goal, ...] = ()
    ceilings: tuple[Ceiling, ...] = ()
    command: tuple[str, ...] = ()
    cpu: str = ""
    started: str = ""
    partial: bool = False


@dataclass(frozen=True)
class ScriptCheck:
    """What `check --script` learnt of a user's script."""

    path: str
    calls: int
    distinct: int
    # Names that it uses and the target lacks.
    missing: tuple[str, ...] = ()
    # Calls that could not be made into cases, each with the reason.
    unchecked: dict[str, str] = field(default_factory=dict)
    # The id and the FILE:LINE of the earliest call that diverges, crashes or hangs on the target.
    first_failure: str = ""
    first_location: str = ""


@dataclass(frozen=True)
class Run:
    """A run of `torchtwin check`."""

    target: Library
    reference: Library
    results: tuple[Result, ...]
    findings: tuple[Finding, ...] = ()
    seed: int = 0
    depth: str = "standard"
    # The words of the command that repeats it.
    command: tuple[str, ...] = ()
    # ISO 8601.
    started: str = ""
    seconds: float = 0.0
    cpu: str = ""
    platform: str = ""
    harness: str = ""
    # It was interrupted.
    partial: bool = False
    # A time budget left cases out.
    sampled: bool = False
    # How many ids were selected, if more than ran.
    planned: int | None = None
    # I/N.
    shard: str = ""
    # Cases by the axis that made them; `database` for PyTorch's own samples.
    axes: dict[str, int] = field(default_factory=dict)
    # How many of the cases are generated.
    generated: int = 0
    # A generator's guesses that the reference refused. They are no cases, and are in no other count.
    discarded: int = 0
    # Suites that did not run, each with the reason.
    not_run: dict[str, str] = field(default_factory=dict)
    # Entries of the expectations file that excused nothing.
    stale: tuple[str, ...] = ()
    # Entries that excused something, and name neither a way of failing nor a bound.
    loose: tuple[str, ...] = ()
    # What the target declares that it cannot tell.
    unobservable: tuple[str, ...] = ()
    # By pattern of ids: why the target declares that it does not offer them, and its relative and absolute tolerance.
    not_offered: dict[str, str] = field(default_factory=dict)
    tolerances: dict[str, tuple[float, float]] = field(default_factory=dict)
    # The flags that left ids or cases out, such as `-k ^ops/add`.
    selection: tuple[str, ...] = ()
    # A digest of the cases that `--corpus` added.
    corpus: str = ""
    # For a back end of PyTorch's, the ATen overloads with a CPU kernel that no case went through.
    unreached: tuple[str, ...] = ()
    namespaces: tuple[Namespace, ...] = ()
    script: ScriptCheck | None = None
