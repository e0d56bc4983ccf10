"""Builds a program whose body runs on every rank, and whose observations are made for each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...builder import Builder, Sym, host, probe, torch
from ...program import Rule
from ...suite import Case
from ...tensors import Data

dist = torch.distributed

EXACT = Rule("exact")


class Job:
    """`rank` and `notes` are variables of the body, and `b` takes its steps."""

    rank: Any
    _notes: Any

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size, self.rng, self.b = size, rng, Builder()
        self._observed: list[tuple[str, Rule | None, tuple[int, ...]]] = []
        self._part = ""

    def case(self, write: Callable[[Job], None], *, ends_well: bool = True) -> Case:
        def body(rank: Any, notes: Any) -> None:
            self.rank, self._notes = rank, notes
            write(self)

        b = self.b
        ranks = b.let("ranks", probe("ranks", self.size, b.function("on_each_rank", ("rank", "notes"), body)))
        if ends_well:
            b.do(ranks.repeat_first())
        else:
            self._observed.append(("end", None, tuple(range(self.size))))
        for label, rule, where in self._observed:
            for rank in where:
                if rule is not None:
                    b.observe(f"rank {rank}: {label}", ranks[rank].noted(label), rule)
                    continue
                with b.attempt(f"rank {rank}: {label}"):
                    b.do(ranks[rank].repeat(label))
        return Case(b.program(), axes=(f"{self.size}_ranks",), timeout=30)

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        """Steps that need no others. A body of such blocks shrinks by halves."""
        self._part = f"{len(self._observed)}, {name}: "
        with self.b.within(host.contextlib.nullcontext()):
            yield
        self._part = ""

    def note(self, label: str, value: Any, rule: Rule = EXACT, on: Iterable[int] | None = None) -> None:
        """Observes a value as it is now, on all ranks or on those for which it is defined."""
        self.b.do(self._notes.note(self._part + label, value))
        self._observed.append((self._part + label, rule, tuple(range(self.size) if on is None else on)))

    @contextmanager
    def attempt(self, label: str) -> Iterator[None]:
        with self.b.within(self._notes.attempt(label)):
            yield
        self._observed.append((label, None, tuple(range(self.size))))

    @contextmanager
    def on(self, *ranks: int) -> Iterator[None]:
        """Steps for these ranks alone. Programs have no `if`, so this is a loop that runs once or never."""
        with self.b.loop("_", host.range(Sym(list(ranks)).count(self.rank))):
            yield

    def each(self, name: str, make: Callable[[int], Any]) -> Any:
        """A variable with another value on each rank."""
        return self.b.let(name, Sym([make(rank) for rank in range(self.size)])[self.rank])

    def whole(self, shape: tuple[int, ...], dtype: str) -> Data:
        """Small whole numbers, whose sums and products are exact in any order and dtype."""
        low = 0 if dtype in ("bool", "uint8") else -3
        values = self.rng.integers(low, 2 if dtype == "bool" else 4, shape)
        return Data.of(values + 1j * self.rng.integers(-3, 4, shape) if "complex" in dtype else values, dtype)

    def choice(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]
