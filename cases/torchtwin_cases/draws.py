"""Examples of a Hypothesis strategy that follow from one generator and nothing else."""

from __future__ import annotations

import math
import random
from typing import Any, TypeVar

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider
from hypothesis.strategies import SearchStrategy

T = TypeVar("T")

_stream = random.Random()


class _Provider(PrimitiveProvider):
    """A Hypothesis back end of uniform draws. The default one mixes in constants from whatever is imported."""

    def draw_boolean(self, p: float = 0.5) -> bool:
        return _stream.random() < p

    def draw_integer(self, min_value: int | None = None, max_value: int | None = None, **_: Any) -> int:
        if min_value is None or max_value is None:
            raise ValueError("draw integers between two bounds")
        return _stream.randint(min_value, max_value)

    def draw_float(self, *, min_value: float = -math.inf, max_value: float = math.inf, **_: Any) -> float:
        if not math.isfinite(max_value - min_value):
            raise ValueError("draw floats between two bounds")
        return _stream.uniform(min_value, max_value)

    def draw_string(self, *_: Any, **__: Any) -> str:
        raise ValueError("draw strings with sampled_from")

    def draw_bytes(self, *_: Any, **__: Any) -> bytes:
        raise ValueError("draw bytes with sampled_from")


AVAILABLE_PROVIDERS["torchtwin"] = f"{__name__}._Provider"


def examples(strategy: SearchStrategy[T], rng: np.random.Generator, count: int) -> list[T]:
    """Up to `count` examples. Let the strategy draw structure, and take tensors' values from a NumPy generator."""
    start = int(rng.integers(2**63))
    _stream.seed(start)
    found: list[T] = []

    @seed(start)
    @settings(
        backend="torchtwin",
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(strategy)
    def collect(example: T) -> None:
        found.append(example)

    collect()
    return found
