"""What every writer of the `api` suite draws from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ... import Builder, Data, Rule, probe, torch
from ...layouts import relaid
from ...symptoms import Symptom
from ...tensors import DTYPES
from ..ops.geometry import scattered

F = torch.nn.functional
EXACT = Rule("exact")
COMPUTED = Rule("sum", scale=1.0)
GRADIENT = replace(COMPUTED, symptom="gradient")


class Draw:
    """One case's builder, and its random choices."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.b, self.rng = Builder(), rng
        self.is_guess = False  # if so, and PyTorch refuses the program, it is no case

    def one_of(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def some(self, options: Sequence[Any], count: int) -> list[Any]:
        return [options[index] for index in self.rng.permutation(len(options))[:count]]

    def chance(self, probability: float = 0.5) -> bool:
        return bool(self.rng.random() < probability)

    def shape(self, least_rank: int = 0, *, empty: bool = True) -> tuple[int, ...]:
        sizes = (0, *(1, 2, 2, 3, 3, 4) * 3)[not empty :]
        return tuple(self.one_of(*sizes) for _ in range(max(least_rank, self.one_of(0, 1, 1, 2, 2, 3, 4, 5))))

    def wide(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Mostly the shape as it is. Sometimes one size is long, since a copy of long rows takes another path."""
        if not shape or not self.chance(0.1):
            return shape
        sizes = [min(size, 2) for size in shape[-3:]]
        sizes[self.one_of(0, -1, -1)] = self.one_of(130, 1027, 1536, 4101)
        return tuple(sizes)

    def dense(self, shape: tuple[int, ...], dtype: str = "float32", *, grad: bool = False) -> Data:
        """Eighths, which every floating dtype holds. None is negative, unless the dtype is a signed integer."""
        eighths = self.rng.integers(0, 40, shape)
        values: Any = eighths % 2 if dtype == "bool" else eighths / 8 if "int" not in dtype else eighths
        values = values - 20 * dtype.startswith("int") + (1j * (2 - values) if "complex" in dtype else 0)
        return Data.of(values, dtype, requires_grad=grad)

    def data(self, shape: tuple[int, ...] | None = None, dtype: str | None = None) -> Data:
        """A tensor in any layout without overlap, and by default of any shape and dtype."""
        data = self.dense(self.shape() if shape is None else shape, dtype or self.one_of(*DTYPES))
        return self.one_of(data, scattered(data, self.rng), relaid(data, self.one_of("offset", "channels_last")))

    def weight(self, *shape: int) -> Data:
        return Data.of(self.rng.integers(-16, 17, shape) / 16, "float32", requires_grad=True)

    def fact(self, label: str, value: Any, symptom: Symptom = "value") -> None:
        self.b.observe(label, value, Rule("exact", symptom))

    def shared(self, **tensors: Any) -> None:
        self.fact("shared memory", probe("aliases", tensors), "alias")

    def attempt(self, label: str, value: Any, rule: Rule | None = None) -> None:
        """Observe a value, or how it is refused."""
        with self.b.attempt(label):
            self.b.observe(label, value, rule)

    def chain(self, x: Any, weight: Any, *, dropout: bool = False) -> Any:
        """A few smooth ops on a matrix of four columns, which save their inputs, their outputs or nothing."""
        links: list[Callable[[Any], Any]] = [
            lambda t: (t @ weight).tanh(),
            lambda t: F.linear(t, weight).sigmoid(),
            lambda t: t.sin() * weight[0],
            lambda t: t.softmax(-1) + weight.sum(0),
            lambda t: F.gelu(t * weight[1]).mul_(0.5),
            *[lambda t: F.dropout(t * weight[2], 0.5)] * (2 * dropout),
        ]
        for _ in range(self.one_of(1, 2, 3)):
            x = self.one_of(*links)(x)
        return x


Writer = Callable[[Draw], None]
