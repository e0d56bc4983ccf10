"""A use of a function or class with drawn arguments, and how it becomes a case."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ...builder import Builder, probe, torch
from ...program import Rule
from ...runtime.companions import is_installed
from ...suite import Case, Expect, SuiteUnavailable
from ...tensors import Data, is_inexact

T = TypeVar("T")


class Draw:
    """Draws arguments. Its tensors become variables of the program, and inexact ones require grad."""

    def __init__(self, b: Builder, rng: np.random.Generator, variant: str, batch: tuple[int, ...] = ()) -> None:
        self.b, self.rng, self.variant, self.batch = b, rng, variant, batch
        self.leaves: dict[str, Any] = {}
        self._made = 0

    def pick(self, *options: T) -> T:
        return options[self.rng.integers(len(options))]

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def some(self, **options: Sequence[Any]) -> dict[str, Any]:
        """About half of the keywords, each with one of its values."""
        return {name: self.pick(*values) for name, values in options.items() if self.rng.random() < 0.5}

    def tensor(self, values: Any, dtype: str | None = None, trains: bool = True) -> Any:
        name, dtype = f"x{self._made}", dtype or self.variant
        self._made += 1
        trains = trains and is_inexact(dtype)
        variable = self.b.let(name, Data.of(np.asarray(values), dtype, requires_grad=trains))
        if trains:
            self.leaves[name] = variable
        return variable

    def uniform(self, low: float, high: float, *event: int, trains: bool = True) -> Any:
        return self.tensor(self.rng.uniform(low, high, (*self.batch, *event)).round(3), trains=trains)


#: Draws its arguments, and gives the expression to judge.
Use = Callable[[Draw], Any]


def require(package: str, *others: str) -> None:
    for name in (package, *others):
        if not is_installed(name):
            raise SuiteUnavailable(f"{name} is not installed")


def case(
    use: Use,
    draw: Draw,
    *axes: str,
    rule: Rule,
    seeded: bool = False,
    differentiated: bool = False,
    expect: Expect = "tentative",
) -> Case:
    """Observes the result, then what is left of the random stream, and the gradient of each input."""
    b = draw.b
    expression = use(draw)
    if seeded:
        seed = draw.between(0, 999)
        b.do(torch.manual_seed(seed))
    result = b.let("result", expression)
    b.observe("result", result)
    if seeded:
        b.observe("the next draw", torch.rand(2), Rule("exact", "generator"))
    if differentiated and draw.leaves:
        b.do(result.backward(probe("upstream", result, draw.between(0, 31))))
        for name, leaf in draw.leaves.items():
            b.observe(f"{name}.grad", leaf.grad, Rule("solver", "gradient", scale=1.0, ignore=("undefined",)))
        axes += ("gradient",)
    return Case(b.program(), axes + ("seed",) * seeded, rule, expect)
