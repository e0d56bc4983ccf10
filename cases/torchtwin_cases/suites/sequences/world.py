"""What a sequence has made so far.

The record of a tensor is a guess that steers moves toward calls that work. It is never the oracle: a move that may
be refused is an attempt, whose outcome is compared like everything else.
"""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from ...builder import Builder, Sym
from ...layouts import relaid
from ...program import Var
from ...tensors import Data

T = TypeVar("T")
Shape = tuple[int, ...]

# With few tensors, moves meet on the same ones.
_MAX_TENSORS = 7
# No matrix is square, so that a gradient can never be a transposed, half-overlapping view of its own tensor.
_SHAPES = ((2, 3), (2, 3), (2, 3), (3,), (3,), (4,), (), (1, 3), (2, 1, 3), (0, 3))
_DTYPES = ("float32", "float32", "float32", "float64", "float64", "complex64")


class NotNow(Exception):
    """A move lacks what it needs. It is raised before the move has added a step."""


@dataclass(eq=False)
class Known:
    """A variable that holds a tensor, or None if the step that was to make it failed."""

    name: str
    shape: Shape
    dtype: str
    tracked: bool = False  # requires grad
    leaf: bool = True
    parameter: bool = False
    has_grad: bool = False
    spent: bool = False  # a backward pass has freed its graph
    opaque: bool = False  # perhaps sparse, so not to be computed with

    @property
    def it(self) -> Any:
        return Sym(Var(self.name))

    @property
    def live(self) -> bool:
        """Whether a gradient can flow through it."""
        return self.tracked and not self.spent


@dataclass(eq=False)
class Owner:
    """A module or an optimizer, and its parameters by attribute name."""

    name: str
    members: dict[str, Known] = field(default_factory=dict)

    @property
    def it(self) -> Any:
        return Sym(Var(self.name))


class World:
    def __init__(self, choices: random.Random, rng: np.random.Generator, optimizer: str | None, sparse: bool) -> None:
        self._choices, self._rng = choices, rng
        self._counts: Counter[str] = Counter()
        self.b = Builder()
        self.optimizer, self.sparse = optimizer, sparse
        # Most tensors of a sequence are alike, so that any can be another's gradient.
        self.shape: Shape = self.pick(((2, 3), (4, 2)) if sparse else _SHAPES)
        self.dtype = self.pick(_DTYPES[:-1] if sparse or optimizer else _DTYPES)
        self.tensors: list[Known] = []
        self.modules: list[Owner] = []
        self.optimizers: list[Owner] = []
        self.handles: list[Any] = []
        self._classes: dict[str, Any] = {}

    def pick(self, options: Sequence[T]) -> T:
        if not options:
            raise NotNow
        return self._choices.choice(options) if len(options) > 1 else options[0]

    def chance(self, probability: float) -> bool:
        return self._choices.randrange(100) < 100 * probability

    def tensor(
        self, need: Callable[[Known], Any] = lambda t: True, wish: Callable[[Known], Any] | None = None
    ) -> Known:
        """A tensor to compute with that meets `need`, and nearly always `wish` too."""
        fitting = [t for t in self.tensors if not t.opaque and need(t)]
        wished = [t for t in fitting if wish is not None and wish(t)]
        return self.pick(wished if wished and self.chance(0.9) else fitting)

    def trainable(self) -> Known:
        """Nearly always a leaf that requires grad."""
        return self.tensor(wish=lambda t: t.leaf and t.tracked)

    def partner(self, first: Known) -> Known:
        """A tensor of the same shape and dtype, perhaps the same one."""
        return self.tensor(lambda t: (t.shape, t.dtype) == (first.shape, first.dtype), lambda t: not t.spent)

    def data(self, shape: Shape, dtype: str, *, requires_grad: bool = False, layouts: Sequence[str] = ()) -> Data:
        """Halves from −2 to 2 without 0: sums and products of these are exact, and none hides a term."""
        parts = self._rng.choice([-2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2], (2, math.prod(shape)))
        values = (parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).reshape(shape)
        data = Data.of(values, dtype)
        if layouts and self.chance(0.4):
            data = relaid(data, self.pick(layouts))
        return replace(data, requires_grad=requires_grad)

    def name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}"

    def once(self, name: str, define: Callable[[], Any]) -> Any:
        """A class, defined at its first use."""
        if name not in self._classes:
            self._classes[name] = self.b.let(name, define())
        return self._classes[name]

    @contextmanager
    def attempt(self, label: str, *, binds: str | None = None, warnings: bool = False) -> Iterator[None]:
        """Steps that may be refused. The variable that they bind is None if they are."""
        if binds is not None:
            self.b.let(binds, None)
        with self.b.attempt(label, warnings=warnings):
            yield

    def add(self, stem: str, value: Any, shape: Shape, dtype: str, **facts: bool) -> Known:
        """Bind a tensor whose making cannot fail."""
        known = Known(self.name(stem), shape, dtype, **facts)
        self.b.let(known.name, value)
        self.tensors.append(known)
        return known

    def derive(self, stem: str, value: Any, shape: Shape, dtype: str, *, context: Any = None, **facts: bool) -> Known:
        """Bind a tensor whose making may be refused."""
        known = Known(self.name(stem), shape, dtype, **facts)
        with self.attempt(known.name, binds=known.name), self.within(context):
            self.b.let(known.name, value)
        self.tensors.append(known)
        return known

    @contextmanager
    def within(self, context: Any) -> Iterator[None]:
        if context is None:
            yield
        else:
            with self.b.within(context):
                yield

    def forget(self, known: Known) -> None:
        self.tensors.remove(known)
        self.b.delete(known.it)

    def forget_the_excess(self) -> None:
        while len(self.tensors) > _MAX_TENSORS:
            older = self.tensors[:-2]
            self.forget(self.pick([t for t in older if not (t.leaf and t.tracked)] or older))


Move = Callable[[World], None]
