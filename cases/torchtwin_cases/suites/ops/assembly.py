"""From a sample to a case: the call, all that is observed of it, and its derivatives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ... import Builder, Case, Data, Rule, probe, same, torch
from ...builder import lift
from ...program import FULL_SEEDS, Kind
from ...suite import Expect
from ...symptoms import Symptom
from ...tensors import COMPLEXES, FLOATS
from . import traits
from .calls import call, writes
from .entries import Entry, Sample
from .properties import OfGradient, properties

_NAMES = ("x", "y", "z", "w")
_SMALL = 2000  # elements; larger inputs are not read back
_ALIAS, _IDENTITY, _VERSION = Rule("exact", "alias"), Rule("exact", "identity"), Rule("exact", "version")
_MASKING = ("database", "inf", "masked_row")  # axes whose probabilities are far from underflow
_METADATA = Rule("metadata")


@dataclass(frozen=True)
class Assembler:
    """Makes the cases of one entry in one dtype."""

    entry: Entry
    dtype: str
    rng: np.random.Generator

    def pick(self, options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def some(self, options: Any, count: int) -> list[Any]:
        return [options[index] for index in self.rng.permutation(len(options))[:count]]

    def case(
        self,
        sample: Sample,
        *axes: str,
        form: str = "function",
        order: int = 0,
        upstream: str | None = None,
        passes: int = 1,
        reused: bool = False,
        out: list[Data] | None = None,
        origins: dict[int, Callable[[Any], Any]] | None = None,
        expect: Expect = "tentative",
        **rule: Any,
    ) -> Case:
        """`order` is the highest derivative, and `rule` overrides.

        `upstream` is the layout of its gradient, and `passes` how often backward runs through the one graph.
        With `reused`, each input has a second use, whose gradient must be added to the op's.
        `origins` has, by the position of a tensor, what makes the operand from it.
        """
        entry, b = self.entry, Builder()
        order = order if any(output[3] for output in sample.outputs) else 0
        inputs: dict[str, Any] = {}
        leaves: dict[str, Any] = {}

        def bind(data: Data) -> Any:
            name = _NAMES[len(inputs)] if len(inputs) < len(_NAMES) else f"x{len(inputs)}"
            trains = data.requires_grad and order > 0 and data.dtype in FLOATS + COMPLEXES
            inputs[name] = b.let(name, data if trains == data.requires_grad else replace(data, requires_grad=trains))
            if trains:
                leaves[name] = inputs[name]
            if trains and name == "x" and (writes(form) or sample.kwargs.get("inplace")):
                inputs[name] = b.let("written", inputs[name].clone())
            if origins and (origin := origins.get(len(inputs) - 1)):
                inputs[name] = b.let(f"{name}_made", origin(inputs[name]))
            return lift(inputs[name])

        bound = sample.mapped(bind)
        destinations = [b.let(f"out{index or ''}", data) for index, data in enumerate(out or ())]
        if destinations:
            lone = len(sample.outputs) < 2 and not (sample.outputs and sample.outputs[0][0] is not None)
            bound = bound.with_argument("out", lift(destinations[0] if lone else tuple(destinations)))
        if self._draws(sample):
            b.do(torch.manual_seed(int(self.rng.integers(1000))))
        result = b.let("result", call(entry, bound, form))
        if "nan" in axes and self.dtype == "bfloat16" and traits.reads_nan_bits(entry.path):
            rule["kind"] = "metadata"
        judged = replace(self._rule, **rule) if rule else self._rule
        unique = properties(entry, sample, inputs.get("x"), result) if judged.kind != "metadata" else None
        b.observe("result", result, _METADATA if unique else None)
        for label, value in unique.unique.items() if unique else ():
            b.observe(label, value, replace(judged, ignore=("strides",), scale=self._property_scale(sample)))
        if traits.keeps_exact_zeros(entry.path) and self.dtype == "float32" and axes and axes[0] in _MASKING:
            b.observe("which are zero", probe("numpy", result) == 0, Rule("exact"))
        parts = [result if index is None else result[index] for index, *_ in sample.outputs]
        written = (inputs["x"], sample.tensors[0]) if writes(form) else (destinations[0], out[0]) if out else None
        if written and parts:
            _observe_write(b, *written, parts[0], judged if not (unique or leaves) else None)
        if inputs and sum(data.numel for data in sample.tensors) <= _SMALL:
            # Some ops update an input, as batch_norm does its statistics. Each element is then judged by its own size.
            kind = "reduction" if judged.kind in ("sum", "solver") else judged.kind
            kind = kind if kind != "metadata" else "reduction" if {"bad_value", "other_operand"} & {*axes} else "exact"
            b.observe("inputs", inputs, Rule(kind, "mutation", precision=judged.precision))
        if inputs and parts:
            named = {f"result{'' if len(parts) == 1 else [i]}": part for i, part in enumerate(parts[:3])}
            b.observe("shared memory", probe("aliases", named | inputs), _ALIAS)
        smooth = [part for part, output in zip(parts, sample.outputs) if output[3]]
        smooth = unique.smooth if unique and unique.smooth is not None else smooth
        if leaves and smooth:
            of_gradient = unique.of_gradient if unique else None
            order = 1 if of_gradient or traits.has_wrong_gradient(entry.path) else order
            if order == 1:
                smooth = smooth + [leaf * 3 for leaf in leaves.values() if reused and not of_gradient]
                self._backward(b, smooth, leaves, upstream, passes, of_gradient)
            else:
                self._twice_backward(b, smooth, leaves, upstream)
            axes += ("gradient" if order == 1 else "second_gradient",)
            axes += ("unsound_gradient",) if order in entry.unsound_orders else ()
        layout_free = not (self._draws(sample) or traits.reads_storage(entry.path))
        layout_free &= judged.kind != "metadata"
        return Case(
            b.program(),
            axes,
            judged,
            expect,
            generated="database" not in axes,
            layout_free=layout_free,
            writes_out="out" in axes,
            mixed_dtypes="mixed_dtypes" in axes,
            misshapen="bad_shape" in axes,
            extreme=not {"nan", "inf", "huge"}.isdisjoint(axes),
            unsound_gradient="unsound_gradient" in axes,
            measures_accuracy="accuracy" in axes,
        )

    @cached_property
    def _rule(self) -> Rule:
        return Rule(self.entry.kind, signed_zero=traits.moves_data(self.entry.path))

    def _draws(self, sample: Sample) -> bool:
        if self.entry.path.endswith("scaled_dot_product_attention"):
            return bool(sample.kwargs.get("dropout_p"))
        return traits.draws(self.entry.path)

    def _property_scale(self, sample: Sample) -> float | None:
        """A product of factors sums over a whole row."""
        data = sample.tensors[0]
        return float(np.abs(data.array()).max(initial=0)) * 2 if self.entry.kind == "solver" else None

    def _gradient_rule(self, symptom: Symptom) -> Rule:
        kind: Kind = self.entry.kind if self.entry.kind in ("solver", "special", "sum") else "reduction"
        # Whether a second derivative that is zero throughout is None depends on how the first was written.
        return Rule(kind, symptom, precision=self.dtype, ignore=("undefined",) * (symptom == "second_gradient"))

    def _upstream(self, like: Any, layout: str | None = None) -> Any:
        number = int(self.rng.integers(96))
        is_full = number < 32 and self.dtype in FULL_SEEDS and not traits.casts(self.entry.path)
        return probe("upstream", like, FULL_SEEDS[self.dtype][number] if is_full else number % 32, layout)

    def _backward(
        self,
        b: Builder,
        outputs: list[Any],
        leaves: dict[str, Any],
        layout: str | None,
        passes: int,
        of_gradient: OfGradient | None,
    ) -> None:
        gradients = [self._upstream(output, layout) for output in outputs]
        if passes > 1:
            gradients = [b.let(f"upstream{index or ''}", gradient) for index, gradient in enumerate(gradients)]
        for kept in [{"retain_graph": True}] * (passes - 1) + [{}]:
            if len(outputs) == 1:
                b.do(outputs[0].backward(gradients[0], **kept))
            else:
                b.do(torch.autograd.backward(outputs, gradients, **kept))
        if passes > 1:
            b.observe("upstream gradients afterwards", gradients, Rule("exact", "mutation"))
        rule = self._gradient_rule("gradient")
        for name, leaf in leaves.items():
            if of_gradient and name == "x":
                b.observe("x.grad", leaf.grad, _METADATA)
                for label, value in of_gradient(probe("numpy", leaf.grad)).items():
                    b.observe(f"x.grad {label}", value, rule)
            else:
                b.observe(f"{name}.grad", leaf.grad, rule)

    def _twice_backward(self, b: Builder, outputs: list[Any], leaves: dict[str, Any], layout: str | None) -> None:
        output = self.pick(outputs)
        pull = pulls = b.let("pull", self._upstream(output, layout).requires_grad_())
        if len(outputs) > 1 and self.pick([False, True]):
            output, pulls = outputs, [pull if each is output else self._upstream(each) for each in outputs]
        slope = b.let("slope", torch.autograd.grad(output, self.pick([*leaves.values()]), pulls, create_graph=True)[0])
        # Under create_graph a library may take another path. Strides of a gradient that is no `.grad` are its own.
        b.observe("slope", slope, replace(self._gradient_rule("gradient"), ignore=("strides", "requires_grad")))
        b.do((slope + 0 * pull.abs().sum()).backward(self._upstream(slope)))
        rule = self._gradient_rule("second_gradient")
        for name, leaf in (leaves | {"pull": pull}).items():
            b.observe(f"{name}.grad", leaf.grad, rule)


def _observe_write(b: Builder, destination: Any, data: Data, result: Any, rule: Rule | None) -> None:
    b.observe("returns its destination", same(result, destination), _IDENTITY)
    b.observe("counts the write", probe("version", destination) > 0, _VERSION)
    if rule and data.strides is not None and data.numel <= _SMALL:
        storage = destination.as_strided((len(data.flat()),), (1,), 0)
        b.observe("the destination's storage", storage, replace(rule, symptom="mutation"))
