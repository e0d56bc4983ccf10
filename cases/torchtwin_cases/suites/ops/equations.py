"""Drawn equations for `einsum`, whose samples have only a few."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations, product

from ... import Case
from . import values
from .assembly import Assembler
from .entries import Sample

#: By an index's part in a product, whether it is in the first operand, in the second and in the result.
_PARTS = {"b": (1, 1, 1), "h": (1, 1, 1), "i": (1, 0, 1), "k": (0, 1, 1), "j": (1, 1, 0), "s": (1, 0, 0)}


def equations(make: Assembler, samples: list[Sample], effort: int) -> Iterator[Case]:
    """Products of two operands, with their indices in any order. The main dtype gets every order of a batched one."""
    if make.entry.path != "einsum":
        return
    orders = list(product(*map(permutations, _terms("bijk")))) if effort > 1 else []
    for _ in range(8 * effort):
        orders.append(tuple(tuple(make.some(term, 6)) for term in _terms(make.some("bhijks", make.pick([2, 3, 6])))))
    orders += [tuple(map(tuple, _terms("bhijk")))] * (2 * effort)
    for *factors, result in orders:
        sizes, like = dict(zip(_PARTS, make.some((2, 3, 4, 5, 2, 3), 6))), samples[0].tensors[0]
        sizes |= dict.fromkeys(make.pick(("", "", "", "b", "bh", "i", "j", "ik")), 1)
        operands = [values.drawn(like, tuple(sizes[index] for index in term), (0, 3), make.rng) for term in factors]
        equation = f"{','.join(map(''.join, factors))}->{''.join(result)}"
        yield make.case(replace(samples[0], args=(operands, equation)), "drawn", order=1)


def _terms(indices: Sequence[str]) -> list[list[str]]:
    return [[index for index in indices if _PARTS[index][side]] for side in range(3)]
