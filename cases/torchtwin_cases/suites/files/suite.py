"""The ids of the `files` suite."""

from __future__ import annotations

from collections.abc import Iterable

from ... import Case, Context
from ..api import tours
from . import archives, checkpoints
from .tours import TOURS


def ids(context: Context) -> Iterable[str]:
    subjects = list(checkpoints.SUBJECTS)
    variants = {"save": subjects, "load": subjects, "jit.load": archives.MODELS, "jit.save": archives.TRAINABLE}
    return [f"files/{name}/{variant}" for name, listed in variants.items() for variant in listed] + tours.ids(
        "files", TOURS, context
    )


def cases(id: str, context: Context) -> Iterable[Case]:
    _, name, variant = id.split("/")
    if f"{name}/{variant}" in TOURS:
        return tours.cases(id, TOURS, context)
    rng, count = context.rng(id), context.by_depth(2, 10, 60)
    if name == "save":
        return checkpoints.saves(variant, rng, count)
    if name == "load":
        return checkpoints.loads(variant, rng, count, context)
    return (archives.runs if name == "jit.load" else archives.saves)(variant, rng, context)
