"""Sequences of moves on a few tensors, with a survey after each: the generator behind `grad` and `zero_grad`."""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...program import Rule
from ...suite import Case
from ...symptoms import Symptom
from .world import Move, NotNow, World

MAX_MOVES = 50
_BOOKKEEPING: tuple[Symptom, ...] = ("identity", "alias", "version", "leak")


@dataclass(frozen=True)
class Theme:
    """What the sequences of one id are made of."""

    opening: tuple[Move, ...]  # made first, in this order
    core: tuple[Move, ...]  # in every sequence; a move listed twice is twice as likely
    #: Each sequence takes a random part of these. A fault that needs two rare moves is met far more often in
    #: sequences that leave most others out (swarm testing; Groce et al., 2012).
    extras: tuple[Move, ...] = ()
    optimizer: str | None = None  # by default, any
    sparse: bool = False


def sequences(theme: Theme, rng: np.random.Generator, count: int) -> Iterator[Case]:
    """`count` cases on a theme, and a quarter as many again that survey values alone.

    A case is judged by its first difference, so in a port whose gradients lose their identity only the latter can show
    a wrong value. Moves and values come from separate streams.
    """
    choices = random.Random(int(rng.integers(2**63)))
    for index in range(count + count // 4):
        values_only = index >= count
        world = World(choices, rng, theme.optimizer, theme.sparse)
        share = world.pick((0.15, 0.3, 0.6))
        moves = [*theme.core, *(move for move in theme.extras if world.chance(share))]
        length, opening = world.pick((8, 12, 20, 30, MAX_MOVES)), iter(theme.opening)
        made: list[str] = []
        for _ in range(4 * length):
            move = next(opening, None) or world.pick(moves)
            try:
                move(world)
            except NotNow:
                continue
            world.forget_the_excess()
            world.b.survey(_BOOKKEEPING if values_only else ())
            made.append(move.__name__)
            if len(made) == length:
                break
        axes = sorted(set(made)) + (["values_only"] if values_only else [])
        yield Case(world.b.program(), tuple(axes), Rule("trajectory", scale=1.0))
