"""`transforms/NAME/DTYPE`: the op database's samples with tangents, under vmap, and on the meta device.

Where PyTorch has no rule for an op it refuses the case, which is then discarded.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import Builder, Case, Context, Data, Rule, probe, torch
from ...builder import lift
from ...tensors import COMPLEXES, FLOATS
from ..ops import traits
from ..ops.calls import call
from ..ops.entries import Sample
from ..ops.suite import entries
from .op_functions import OpFunctions, plain, small_samples

_UNSEEN = ("strides", "requires_grad")
_WITHOUT_TENSORS = ("broadcast_shapes",)
# What they give, or its shape, depends on values, so `meta` must refuse them.
_NEED_VALUES = [
    "allclose",
    "argwhere",
    "equal",
    "histogramdd",
    "item",
    "masked_select",
    "nonzero",
    "unique",
    "unique_consecutive",
]
# PyTorch gives zero for all but the last, for which it has no rule, and overflows to NaN in that.
_UNSOUND_TANGENTS = (
    *(("scatter_reduce.prod", dtype) for dtype in FLOATS),
    ("nn.functional.linear_cross_entropy.chunked", "float32"),
    ("nn.functional.linear_cross_entropy.chunked_none", "float32"),
    ("logcumsumexp", "complex64"),
)
# Their derivatives hold only along Hermitian tangents.
_HERMITIAN = ("cholesky", "linalg.cholesky", "linalg.cholesky_ex", "linalg.eigh", "linalg.eigvalsh")


def ids(context: Context) -> Iterator[str]:
    for name, entry in sorted(entries(context.oracle).items()):
        if entry.path in _WITHOUT_TENSORS:
            continue
        yield f"transforms/{name}/{entry.main_dtype}"
        if traits.is_common(entry.path) and context.depth != "quick":
            yield from (f"transforms/{name}/{half}" for half in ("float16", "bfloat16") if half in entry.differentiable)
        if context.depth == "deep" and "complex64" in entry.differentiable and entry.main_dtype != "complex64":
            yield f"transforms/{name}/complex64"


def cases(id: str, context: Context) -> Iterator[Case]:
    _, name, dtype = id.split("/")
    entry, rng = entries(context.oracle)[name], context.rng(id)
    samples = small_samples(name, dtype, context)
    make = _Maker(entry, dtype, rng)
    for write in (make.tangent, make.batched, make.batched_gradient, make.meta):
        # Most of the samples that say much are not empty.
        order = sorted(
            rng.permutation(len(samples)),
            key=lambda i: rng.random() < 0.7 and not all(data.numel for data in samples[i].tensors),
        )
        made = (case for index in order if (case := write(samples[index])) is not None)
        yield from (case for _, case in zip(range(context.by_depth(1, 2, 12)), made))
    if context.depth != "quick" and dtype == entry.main_dtype:
        # A rule is written for each input that may come alone.
        filled = [sample for sample in samples if all(data.numel for data in sample.tensors)]
        for sample in sorted(filled, key=lambda sample: (len(sample.tensors), rng.random()))[-1:]:
            for place in range(min(len(sample.tensors), 4)) if sample.tensors[1:] else ():
                yield from filter(None, (make.tangent(sample, place), make.batched(sample, place)))


class _Maker(OpFunctions):
    def _some(self, places: list[int]) -> list[int]:
        """All of them, or half of the time a part that is not empty."""
        count = len(places) if self.rng.random() < 0.5 else int(self.rng.integers(len(places))) + 1
        return sorted(int(place) for place in self.rng.permutation(places)[:count])

    def _variables(self, sample: Sample) -> list[int]:
        if not self.is_repeatable(sample) or not any(output[3] for output in sample.outputs):
            return []
        return [i for i, data in enumerate(sample.tensors) if data.requires_grad and data.dtype in FLOATS + COMPLEXES]

    def _derivative_rule(self) -> Rule:
        kind: Any = "solver" if self.entry.kind in ("solver", "special") else "reduction"
        return Rule(kind, "gradient", precision=self.dtype, ignore=_UNSEEN)

    def _case(self, b: Builder, axis: str, rule: Rule, order: int = 0) -> Case:
        return Case(b.program(), (axis,), rule, "tentative", unsound_gradient=order in self.entry.unsound_orders)

    def tangent(self, sample: Sample, alone: int | None = None) -> Case | None:
        variables = [place for place in self._variables(sample) if alone in (None, place)]
        if not variables or (self.entry.name, self.dtype) in _UNSOUND_TANGENTS:
            return None
        b, places = Builder(), self._some(variables)
        if (f := self.function(b, sample, places, lambda output: output[3])) is None:
            return None
        primals = [b.let(f"p{place}", plain(sample.tensors[place])) for place in places]
        tangents = [probe("upstream", primal, int(self.rng.integers(32))) for primal in primals]
        if "max_unpool" in self.entry.path:
            tangents = [primal * -0.5 for primal in primals]  # elements that land on one place must be equal
        if self.entry.path in _HERMITIAN:
            tangents = [tangent + tangent.mH for tangent in tangents]
        if self.entry.path == "triangular_solve" and places[-1] == 1:
            # PyTorch reads only one triangle of the matrix, but all of its tangent.
            upper, unit = sample.kwargs.get("upper", True), sample.kwargs.get("unitriangular", False)
            tangents[-1] = tangents[-1].triu(int(unit)) if upper else tangents[-1].tril(-unit)
        both = b.let("both", torch.func.jvp(f, tuple(primals), tuple(tangents)))
        b.observe("result", both[0])
        b.observe("tangent", both[1], self._derivative_rule())
        return self._case(b, "tangent", Rule(self.entry.kind, ignore=_UNSEEN), 1)

    def _batch(self, b: Builder, place: int, data: Data) -> tuple[Any, int]:
        """Samples that are all valid, along some dimension. Scaling keeps a sign, an order and a definite matrix."""
        values = data.array()
        if data.dtype in FLOATS + COMPLEXES:
            rows = [values * factor for factor in (1, 0.75, 0.625)]
        else:
            is_moved = self.rng.random() < 0.7 and "max_unpool" not in self.entry.path
            rows = [values, np.flip(values) if is_moved else values, values]
        dim = int(self.rng.integers(values.ndim + 1)) if self.rng.random() < 0.5 else 0
        if self.entry.path in ("grid_sampler_2d", "grid_sampler_3d", "nn.functional.grid_sample"):
            dim = 0  # elsewhere, PyTorch mixes the samples up with the op's own batch
        return b.let(f"b{place}", Data.of(np.stack(rows, dim), data.dtype)), dim

    def batched(self, sample: Sample, alone: int | None = None) -> Case | None:
        if not self.is_repeatable(sample) or not sample.tensors:
            return None
        b, places = Builder(), self._some(list(range(len(sample.tensors))) if alone is None else [alone])
        if self.entry.path == "index_fill":  # into an input that is shared, PyTorch fills every sample's value
            places = sorted({0, *places})
        if (f := self.function(b, sample, places, lambda output: True)) is None:
            return None
        batches, dims = zip(*(self._batch(b, place, sample.tensors[place]) for place in places))
        b.observe("result", torch.vmap(f, dims)(*batches))
        return self._case(b, "batched", Rule(self.entry.kind, ignore=_UNSEEN))

    def batched_gradient(self, sample: Sample) -> Case | None:
        """A gradient for each sample of some inputs, or for each of a batch of upstream gradients."""
        if not (variables := self._variables(sample)):
            return None
        b = Builder()
        if (f := self.function(b, sample, variables, lambda output: output[3])) is None:
            return None
        primals = {place: b.let(f"p{place}", plain(sample.tensors[place])) for place in variables}
        upstream = b.let("upstream", probe("upstream", f(*primals.values())[0], int(self.rng.integers(32))))
        first = b.function("first", tuple(f"x{place}" for place in variables), lambda *xs: f(*xs)[0])
        pull = b.function(
            "pull", ("g", *(f"x{place}" for place in variables)), lambda g, *xs: torch.func.vjp(first, *xs)[1](g)
        )
        arguments: dict[Any, Any] = {"upstream": (upstream, None)} | {
            place: (primal, None) for place, primal in primals.items()
        }
        if self.rng.random() < 0.5:
            arguments["upstream"] = torch.stack([upstream * factor for factor in (1, -0.5, 2)]), 0
        else:
            arguments |= {place: self._batch(b, place, sample.tensors[place]) for place in self._some(variables)}
        values, dims = zip(*arguments.values())
        b.observe("gradients", torch.vmap(pull, dims)(*values))
        return self._case(b, "batched_gradient", self._derivative_rule(), 1)

    def meta(self, sample: Sample) -> Case:
        b = Builder()
        moved = {i: b.let(f"x{i}", b.let(f"c{i}", plain(data)).to("meta")) for i, data in enumerate(sample.tensors)}
        if "device" in sample.kwargs or not sample.tensors:
            sample = sample.with_argument("device", "meta")
        result = b.let("result", call(self.entry, sample.with_tensors(lift(moved))))
        if self.entry.path in _NEED_VALUES:
            return Case(b.program(), ("meta",), expect="refused")
        # On meta alone, PyTorch gives a batch norm's statistics outside training too.
        for index, *_ in sample.outputs[: 1 if self.entry.path == "native_batch_norm" else 3]:
            part = result if index is None else result[index]
            b.observe(f"result {index or 0}", (part.is_meta, part.dtype, part.shape), Rule("exact", "shape"))
        return self._case(b, "meta", Rule("exact"))
