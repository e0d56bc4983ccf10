"""Cases, and what a suite is.

A suite is a module with the two functions of `Suite`, named in `suites/catalogue.py`. It runs in the
harness's process, so it imports neither PyTorch nor the target; `Context.oracle` brings it data from PyTorch.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from .program import Program, Rule

T = TypeVar("T")

DEPTHS = ("quick", "standard", "deep")

Expect = Literal["runs", "refused", "tentative"]


@dataclass(frozen=True)
class Case:
    """One program, and how to judge it.

    `expect` says what the reference is meant to do. `runs`: a refusal makes the case invalid. `refused`: the case was
    made to be refused, and where the reference accepts it after all, results are compared. `tentative`: a generator's
    guess, which is discarded if the reference refuses it.
    """

    program: Program
    axes: tuple[str, ...] = ()  # labels for what it varies, such as `nan`; they select cases, and steer no verdict
    rule: Rule = field(default_factory=Rule)  # for observations that have none of their own
    expect: Expect = "runs"
    generated: bool = True  # False for database samples and cases written out one by one
    timeout: float | None = None  # in seconds, where the run's limit is too short
    layout_free: bool = False  # its values cannot depend on its inputs' layout, so the reference's must not
    reference: Program | None = None  # what the reference runs instead, step for step, such as with `fused` off
    writes_out: bool = False  # its call has `out=`
    mixed_dtypes: bool = False  # an integer operand may pass through float32 on the way to a wider result
    misshapen: bool = False  # its shapes do not fit, so a kernel that accepts them may read past an input's end
    extreme: bool = False  # its inputs hold NaNs, infinities or huge numbers
    unsound_gradient: bool = False  # PyTorch's database expects this derivative to fail gradcheck
    after_refusal: bool = False  # it observes the inputs of a call that may have been refused
    measures_accuracy: bool = False  # it is made for the report's table of errors in ULPs
    #: Run by the reference once for each side, with that side's observations (literals and bytes) bound by label.
    #: Its observations are judged in their place: the reference can so load a file that the target saved.
    readback: Program | None = None

    @property
    def axis(self) -> str:
        """The axis that made it."""
        return next((axis for axis in self.axes if axis != "corpus"), "")


class SuiteUnavailable(Exception):
    """Raised by `ids` when the suite's reference is not installed. The report says that the suite did not run."""


@dataclass(frozen=True)
class Context:
    """All that a suite's cases may depend on, besides their id."""

    seed: int
    depth: str
    #: `oracle("package.module:function", *args)` calls that function in a process with the reference's Python and
    #: gives its result, which is made of literals and this package's records. It is cached by the arguments,
    #: PyTorch's version and the module's source, so import PyTorch in that module and not in the suite's.
    oracle: Callable[..., Any]

    def rng(self, *key: object) -> np.random.Generator:
        """A generator that follows from the run's seed and `key` alone. Put the case id in the key."""
        digest = hashlib.blake2b(repr((self.seed, *key)).encode(), digest_size=16).digest()
        return np.random.default_rng(int.from_bytes(digest, "little"))

    def by_depth(self, quick: T, standard: T, deep: T) -> T:
        return (quick, standard, deep)[DEPTHS.index(self.depth)]


class Suite(Protocol):
    def ids(self, context: Context) -> Iterable[str]:
        """Every id, as `SUITE/NAME/VARIANT`. It is called on most runs, so keep it cheap."""

    def cases(self, id: str, context: Context) -> Iterable[Case]:
        """The cases of one id, which make one pytest item. Aim at a few seconds or less."""
