"""`ops/NAME/DTYPE` for each public entry of the op database, and `ops/NAME/errors` for what it must refuse."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from ... import Case, Context, Data
from ...tensors import DTYPES, FLOATS
from . import traits
from .arguments import Arguments
from .assembly import Assembler
from .contents import Contents
from .crossings import Crossings
from .entries import Entry, Sample
from .equations import equations
from .mixtures import Mixtures
from .networks import Networks
from .operands import Operands
from .origins import Origins
from .pointwise import Pointwise
from .reductions import in_each_order, more_than_half_counts, reductions
from .refusals import Refusals, aftermath
from .sizes import Sizes
from .synonyms import synonyms
from .variations import Variations
from .vast import vast

_DATABASE = "torchtwin_oracle.op_db"
ERRORS = "errors"
_COMMON_DTYPES = ("float16", "bfloat16", "int64", "bool")


@lru_cache(maxsize=2)
def entries(oracle: Callable[..., Any]) -> dict[str, Entry]:
    return {fields["name"]: Entry(**fields) for fields in oracle(f"{_DATABASE}:entries")}


def samples_of(entry: Entry, dtype: str, context: Context) -> list[Sample]:
    extent = (True, True) if context.depth == "deep" else (dtype == entry.main_dtype,)
    return [Sample(*fields) for fields in context.oracle(f"{_DATABASE}:samples", entry.name, dtype, *extent)]


def ids(context: Context) -> Iterator[str]:
    for name, entry in sorted(entries(context.oracle).items()):
        others = [dtype for dtype in entry.dtypes if dtype != entry.main_dtype]
        if context.depth == "quick":
            others = [others[context.rng(name).integers(len(others))]] if others else []
        yield from (f"ops/{name}/{variant}" for variant in (entry.main_dtype, *others, ERRORS))


def cases(id: str, context: Context) -> Iterator[Case]:
    for case in _calls(id, context):
        yield from filter(None, (case, aftermath(case)))


def _calls(id: str, context: Context) -> Iterator[Case]:
    _, name, variant = id.split("/")
    entry = entries(context.oracle)[name]
    dtype = entry.main_dtype if variant == ERRORS else variant
    is_main = dtype == entry.main_dtype
    samples = samples_of(entry, dtype, context)
    effort = context.by_depth(1, 3, 8) if is_main else context.by_depth(1, 1, 3)

    def assembler(part: str) -> Assembler:
        # A stream for each part, so that a change to one generator leaves the others' cases as they were.
        return Assembler(entry, dtype, context.rng(id, part))

    make = assembler("database")
    if variant == ERRORS:
        for fields in context.oracle(f"{_DATABASE}:errors", name) if entry.has_errors else ():
            yield make.case(Sample(*fields), "database", "error_input", expect="refused", kind="metadata")
        yield from (refusals := Refusals(assembler("refusals"), samples, effort)).cases()
        yield from refusals.spoilt(context)
        return
    count = context.by_depth(8, 100, len(samples)) if is_main else context.by_depth(2, 6, len(samples))
    for sample in _diverse(make.some(samples, len(samples)), count):
        yield make.case(sample, "database", order=1, expect="runs")
    if dtype not in DTYPES or not samples:  # PyTorch supports little of the other dtypes beyond these samples
        return
    pointwise = Pointwise(assembler("pointwise"), samples, effort) if entry.is_pointwise else None
    if pointwise and pointwise.templates:
        yield from pointwise.cases()
        samples = pointwise.samples()
    else:
        yield from Contents(assembler("contents"), samples, effort).cases()
        yield from Sizes(assembler("sizes"), samples, effort).cases()
        if is_main or context.depth != "quick":
            yield from Crossings(Sizes(assembler("crossings"), samples, effort)).cases()
    yield from Variations(assembler("variations"), samples, effort).cases()
    drawn = Arguments(assembler("arguments"), samples, effort, context)
    yield from drawn.cases()
    yield from Operands(drawn).cases()
    yield from Origins(drawn).cases()
    if is_main:
        yield from synonyms(Arguments(assembler("synonyms"), samples, effort, context), context)
    if context.depth != "quick" or is_main:
        yield from reductions(drawn)
        yield from in_each_order(drawn)
        yield from more_than_half_counts(drawn)
    yield from equations(assembler("equations"), samples, effort)
    weight = (4 if is_main else 2 * (dtype in _COMMON_DTYPES)) if traits.is_common(entry.path) else int(is_main)
    mixed = Arguments(assembler("mixtures"), samples, effort, context)
    yield from (mixtures := Mixtures(mixed, context.by_depth(weight, 10 * weight or 1, 40 * weight or 8))).cases()
    # A pointwise kernel sees little of a shape.
    small = (20 * weight or (10 if traits.is_common(entry.path) else 2)) // (4 if entry.is_pointwise else 1)
    yield from mixtures.small(context.by_depth(small // 16, small, 5 * small))
    layers = context.by_depth(3, 32, 200) if is_main else context.by_depth(1, 8, 50)
    layers = layers if dtype in FLOATS else layers // 2
    yield from (networks := Networks(assembler("networks"), samples, layers)).cases()
    yield from networks.largest(layers // 8 * (1 if is_main else 2))
    if (is_main or dtype in _COMMON_DTYPES[::2]) and context.depth != "quick":
        yield from vast(Arguments(assembler("vast"), samples, 1, context), samples)


def _diverse(samples: list[Sample], count: int) -> list[Sample]:
    """Up to `count` samples, those first that have an argument's value or a tensor's rank which no earlier one has."""
    if len(samples) <= count:
        return samples
    seen: set[tuple[Any, str]] = set()
    novel: list[Sample] = []
    rest: list[Sample] = []
    for sample in samples:
        arguments = (*enumerate(sample.args), *sample.kwargs.items())
        features = {(key, _feature(value)) for key, value in arguments}
        (rest if features <= seen else novel).append(sample)
        seen |= features
    return (novel + rest)[:count]


def _feature(value: Any) -> str:
    if type(value) in (list, tuple):
        return ",".join(map(_feature, value))
    return f"{len(value.shape)} {value.numel > 0}" if type(value) is Data else repr(value)
