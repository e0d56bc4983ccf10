"""Ids are `modules/nn.LAYER/{seeded,float32,float64,errors}`, `modules/nn.Module/THEME`, and one for each script."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...builder import Builder, Sym, lift, torch
from ...program import Call, Program, rewrite
from ...suite import Case, Context
from ...tensors import Data, Recipe
from .. import spoiling
from ..api import tours
from ..api.draw import Draw
from . import helpers, layers, sequences, system, tools
from .sample import COMPUTED, Sample, after_conversion, seeded_start, several_calls
from .tours import TOURS

_SCRIPTS = system.SCRIPTS | tools.SCRIPTS
_WRITERS = tools.WRITERS | helpers.WRITERS
_VARIANTS = ("seeded", "float32", "float64")


def _database(context: Context) -> dict[str, dict[str, list[Any]]]:
    return context.oracle("torchtwin_oracle.module_db:database")


def layer_names(context: Context) -> list[str]:
    return sorted({*_database(context), *(f"nn.{name}" for name, _ in layers.FIXED)})


def ids(context: Context) -> list[str]:
    database = _database(context)
    found = [f"{name}/{variant}" for name in layer_names(context) for variant in _VARIANTS]
    found += [f"{name}/refused" for name in layer_names(context) if context.depth != "quick"]
    found += [f"{name}/errors" for name, variants in database.items() if variants.get("errors")]
    return [
        f"modules/{id}" for id in (*found, *_SCRIPTS, *_WRITERS, *(f"nn.Module/{theme}" for theme in sequences.THEMES))
    ] + tours.ids("modules", TOURS, context)


def filled(program: Program, dtype: str, rng: np.random.Generator) -> Program:
    """The program with a seed and the dtype for each tensor that `values` or `indices` made."""
    made: dict[int, Data] = {}

    def fill(node: Any) -> Any:
        if type(node) is not Data or type(node.storage) is not Recipe:
            return node
        fresh = replace(node, storage=replace(node.storage, seed=int(rng.integers(2**31))))
        return made.setdefault(id(node), fresh if node.dtype == "int64" else replace(fresh, dtype=dtype))

    return rewrite(program, fill)


def samples(name: str, variant: str, context: Context, rng: np.random.Generator) -> Iterator[Sample]:
    stored = _database(context).get(name, {}).get("float32" if variant == "seeded" else variant, [])
    # Some layers have hundreds of samples, so a run takes a share that follows from its seed.
    for place in sorted(rng.permutation(len(stored))[: context.by_depth(4, 24, len(stored))]):
        yield Sample(Sym(stored[place][0]), *stored[place][1:])
    if variant != "errors":
        short = name.removeprefix("nn.")
        yield from (sample for owner, sample in layers.FIXED if owner == short)
        for _ in range(context.by_depth(3, 12, 100) if short in layers.DRAWN else 0):
            yield layers.DRAWN[short](short, rng)


def _refused(name: str, context: Context, rng: np.random.Generator) -> Iterator[Case]:
    """Each argument that a sample gives its constructor is spoilt in each way, and so is its first input's rank."""
    drawn = list(samples(name, "float32", context, rng))
    calls: dict[Any, list[Any]] = {}
    first: dict[int | str, Sample] = {}
    for sample in (drawn[place] for place in rng.permutation(len(drawn))):
        built = lift(sample.layer)
        for key, other in spoiling.variants(built) if type(built) is Call else ():
            if first.setdefault(key, sample) is sample:
                calls.setdefault("bad_option", []).append(Sym(other)(*sample.args, **sample.kwargs))
    sample = drawn[rng.integers(len(drawn))]
    for input in spoiling.of_other_rank(sample.args[0] if sample.args else None):
        calls.setdefault("bad_rank", []).append(sample.layer(input, *sample.args[1:], **sample.kwargs))
    for axis, listed in calls.items():
        yield from (spoiling.if_refused(call, axis) for call in listed)


def cases(id: str, context: Context) -> Iterator[Case]:
    if id.partition("/")[2] in TOURS:
        yield from tours.cases(id, TOURS, context)
        return
    _, name, variant = id.split("/")
    if name == "nn.Module" and variant in sequences.THEMES:
        yield from sequences.cases(variant, id, context)
        return
    if write := _WRITERS.get(f"{name}/{variant}"):
        for number in range(context.by_depth(4, 20, 300)):
            write(d := Draw(context.rng(id, number)))
            yield Case(d.b.program(), rule=COMPUTED)
        return
    rng = context.rng(id)
    if script := _SCRIPTS.get(f"{name}/{variant}"):
        b = Builder()
        b.do(torch.manual_seed(int(rng.integers(2**31))))
        script(b)
        yield Case(filled(b.program(), "float32", rng), rule=COMPUTED, generated=False)
        return
    if variant == "refused":
        yield from _refused(name, context, rng)
        return
    dtype = "float64" if variant == "float64" else "float32"
    for number, sample in enumerate(samples(name, variant, context, rng)):
        b, seed = Builder(), int(rng.integers(2**31))
        if variant == "errors":
            b.observe("output", sample.layer(*sample.args, **sample.kwargs))
            yield Case(b.program(), rule=COMPUTED, expect="refused", generated=False)
            continue
        if dtype != "float32":
            b.do(torch.set_default_dtype(getattr(torch, dtype)))
        if variant == "seeded":
            seeded_start(b, sample, seed)
        else:
            several_calls(b, sample, seed, dtype)
        yield Case(filled(b.program(), dtype, rng), rule=COMPUTED, generated=sample.generated)
        if variant == "float32" and number % 4 == 0:
            after_conversion(b := Builder(), sample, seed)
            yield Case(filled(b.program(), dtype, rng), ("converted",), COMPUTED, "tentative")
