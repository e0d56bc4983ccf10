"""From a sample to a case: the call, all that is observed of it, and its derivatives."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchtwin_cases import Builder, Case, Rule, Sym, TensorValue, host, probe, torch
from torchtwin_cases.program import Kind, Var
from torchtwin_cases.symptoms import Symptom

from ..judging import numerics
from .behaviour import Behaviour, Path
from .example import Sample

HALVES = ("float16", "bfloat16")

# A kernel may lay out its result as it likes, and a missing graph shows in the gradients.
_UNJUDGED = ("strides", "requires_grad")
# Calls to see whether memory grows. The least growth of a window counts, so that malloc's caches can fill.
_TURNS, _WINDOWS = 32, 8
_LEAKED = {"tensors": 0.5, "bytes": 256}  # in a turn


@dataclass(frozen=True)
class CallCase(Case):
    #: If the example does not show that the candidate is meant for this case: what is unchecked should it raise.
    optional: str = ""
    is_exact: bool = False  # its inputs are ties and kinks on purpose, so that nearby inputs excuse nothing
    has_nan: bool = False  # among its inputs
    is_poisoned: bool = False  # it has an infinity, after which one formula gives infinity and another NaN


@dataclass(frozen=True)
class Demands:
    """What the user has asked for."""

    dtypes: Collection[str]
    ignored: Collection[str]
    tolerance: tuple[float, float] | None


class Assembler:
    """Makes the cases of one dtype."""

    def __init__(self, behaviour: Behaviour, demands: Demands, dtype: str) -> None:
        self.behaviour, self.demands, self.dtype = behaviour, demands, dtype
        self._usual: dict[str, float] = {}

    def measure(self, sample: Sample) -> None:
        """Learn the usual size of each result and gradient, for `floor`."""
        for order in (1, 2):
            for seen in self.behaviour.ask(self.case(sample, order=order).program).observations:
                if type(seen.value) is TensorValue and seen.value.data:
                    self._usual.setdefault(seen.label, numerics.largest(seen.value.array()))

    def case(
        self,
        sample: Sample,
        *axes: str,
        order: int = 0,
        trained: Collection[str] | None = None,
        upstream: str | None = None,
        same: Mapping[str, str] | None = None,
        floor: float = 0.0,
        aliases: bool = False,
        **flags: Any,
    ) -> CallCase:
        """`order` is the highest derivative, `upstream` the layout of its gradient, and `same` maps a tensor to the one
        that is passed in its place.

        With a `floor`, a result that has saturated or cancelled may keep the rounding of one of the usual size. For
        gradients that is multiplied by it: the logsumexp from which a backward pass starts rounds as its inputs do.
        """
        b, behaviour = Builder(), self.behaviour
        order = order if behaviour.smooth else 0
        leaves = (behaviour.trained if trained is None else trained) if order else ()
        inputs, function = behaviour.bind(b, sample, leaves), behaviour.function(b, self.dtype)
        given = inputs | {name: inputs[other] for name, other in (same or {}).items()}
        result = self._call(b, "result", function, sample, given, order)
        self._observe_results(b, "result", result, min(floor, 1))
        for name in behaviour.held.buffers:
            self._observe(b, f"module.{name}", function.get_buffer(name), "state", min(floor, 1))
        if aliases and "alias" not in self.demands.ignored:
            tensors = [path for path, value in behaviour.outputs.items() if type(value) is TensorValue]
            parts = {_label("result", path): _at(result, path) for path in tensors}
            b.observe("shared memory", probe("aliases", parts | inputs), Rule("exact", "alias"))
        sources = {name: Sym(Var(name)) for name in leaves}
        sources |= {f"module.{name}": function.get_parameter(name) for name in behaviour.held.parameters}
        if order == 1:
            self._backward(b, result, sources, upstream, floor)
        elif order == 2:
            self._twice_backward(b, result, sources, floor)
        for name, data in sample.tensors.items():
            tensor = inputs[name]
            if data.strides is not None and not leaves:  # all its storage, so that a write between elements shows
                tensor = tensor.as_strided((tensor.untyped_storage().nbytes() // tensor.element_size(),), (1,), 0)
            if name in behaviour.written:
                self._observe(b, f"{name}, after the call", tensor, "mutation", min(floor, 1))
            else:
                self._observe_unwritten(b, name, tensor)
        listed = [data for data in sample.tensors.values() if type(data.storage) is bytes]
        return self._case(b, axes, has_nan=any(np.isnan(data.array()).any() for data in listed), **flags)

    def sequence(self, first: Sample, second: Sample, passes: int) -> CallCase:
        """Two calls, and only then their results and so many backward passes of the first. With none, a third call
        follows on the first tensors with new values. A kernel that keeps a buffer, a cache or its context fails these.
        """
        b, behaviour = Builder(), self.behaviour
        leaves = behaviour.trained if passes else ()
        function, inputs = behaviour.function(b, self.dtype), behaviour.bind(b, first, leaves)
        result = self._call(b, "result", function, first, inputs, passes)
        others = behaviour.bind(b, second, leaves, "other_")
        again = self._call(b, "again", function, second, others, passes)
        self._observe_results(b, "result", result)
        self._observe_results(b, "again", again)
        outputs = [_at(result, path) for path in behaviour.smooth]
        for _ in range(passes):
            b.do(torch.autograd.backward(outputs, [probe("upstream", each, 1) for each in outputs], passes > 1))
        for name in leaves:
            self._observe(b, f"{name}.grad", Sym(Var(name)).grad, "gradient")
        if not passes and all(0 not in (data.strides or ()) for data in first.tensors.values()):
            for name in inputs:
                b.do(inputs[name].copy_(others[name]))
            self._observe_results(b, "result on new values", self._call(b, "result", function, second, inputs, 0))
        return self._case(b, ("sequence",), "a second backward pass" if passes > 1 else "")

    def growth(self, sample: Sample) -> CallCase:
        """Whether tensors or bytes pile up over many calls."""
        b, behaviour = Builder(), self.behaviour
        function, counts = behaviour.function(b, self.dtype), b.let("counts", [])
        with b.loop("window", _WINDOWS):
            with b.loop("turn", _TURNS):
                self._call(b, "result", function, sample, behaviour.bind(b, sample), 0)
                for path in behaviour.smooth[:1]:
                    result = self._call(b, "result", function, sample, behaviour.bind(b, sample, behaviour.trained), 1)
                    b.do(_at(result, path).abs().sum().backward())
            b.collect()
            b.do(counts.append((probe("live_tensors"), probe("native_bytes"))))
        least = host.numpy.diff(counts, axis=0).min(0)
        for position, (what, each) in enumerate(_LEAKED.items()):
            rule = Rule("growth", "leak", bound=_TURNS * each)
            b.observe(f"growth in {what} over {_TURNS} turns", least[position], rule)
        return self._case(b, ("repeats",))

    def _case(self, b: Builder, axes: tuple[str, ...], optional: str = "", **flags: Any) -> CallCase:
        if self.dtype not in self.demands.dtypes:
            optional = optional or self.dtype
        elif "exception" in self.demands.ignored:
            optional = optional or axes[0]
        return CallCase(b.program(), axes, self._rule("value"), "tentative", optional=optional, **flags)

    def _rule(self, symptom: Symptom, scale: float | None = None) -> Rule:
        # A kernel is several steps, and in 16 bits each may round. One not written for float64 may compute in float32.
        kind: Kind = "trajectory" if self.dtype in HALVES else "sum"
        precision = "float32" if self.dtype == "float64" and self.dtype not in self.demands.dtypes else self.dtype
        ignore = (*_UNJUDGED, "undefined") if "gradient" in symptom else _UNJUDGED
        return Rule(kind, symptom, scale=scale, precision=precision, ignore=ignore)

    def _observe(self, b: Builder, label: str, value: Any, symptom: Symptom, floor: float = 0.0) -> None:
        if symptom not in self.demands.ignored:
            b.observe(label, value, self._rule(symptom, floor * self._usual.get(label, 0.0) or None))

    def _observe_results(self, b: Builder, name: str, result: Any, floor: float = 0.0) -> None:
        paths = self.behaviour.outputs
        for path in dict.fromkeys(each[:depth] for each in paths for depth in range(len(each))):
            b.observe(f"len({_label(name, path)})", host.len(_at(result, path)), Rule("exact", "structure"))
        for path in paths:
            self._observe(b, _label(name, path), _at(result, path), "value", floor)

    def _observe_unwritten(self, b: Builder, name: str, tensor: Any) -> None:
        if "mutation" not in self.demands.ignored:
            b.observe(f"{name}, which is only to be read", tensor, Rule("exact", "mutation", ignore=_UNJUDGED))

    def _call(self, b: Builder, name: str, function: Any, sample: Sample, inputs: dict[str, Any], order: int) -> Any:
        """A module's weights ask for gradients, so only `no_grad` reaches the path that it takes in inference."""
        call = self.behaviour.call(function, sample, inputs)
        if order or not self.behaviour.held.modules:
            return b.let(name, call)
        with b.within(torch.no_grad()):
            return b.let(name, call)

    def _backward(self, b: Builder, result: Any, sources: dict[str, Any], layout: str | None, floor: float) -> None:
        outputs = [_at(result, path) for path in self.behaviour.smooth]
        pulls = [b.let(f"pull{i or ''}", probe("upstream", each, i, layout)) for i, each in enumerate(outputs)]
        b.do(outputs[0].backward(pulls[0]) if len(outputs) == 1 else torch.autograd.backward(outputs, pulls))
        for name, source in sources.items():
            self._observe(b, f"{name}.grad", source.grad, "gradient", 1.0 if self.dtype in HALVES and floor else floor)
        for pull in pulls:
            self._observe_unwritten(b, "the upstream gradient", pull)

    def _twice_backward(self, b: Builder, result: Any, sources: dict[str, Any], floor: float) -> None:
        output, listed = _at(result, self.behaviour.smooth[0]), list(sources.values())
        pull = b.let("pull", probe("upstream", output, 0).requires_grad_())
        slope = b.let("slope", torch.autograd.grad(output, listed, pull, create_graph=True, materialize_grads=True))
        total = 0 * pull.sum().real  # so that a slope which has lost its graph counts as a constant
        for position in range(len(listed)):
            total = total + (slope[position] * probe("upstream", slope[position], 1 + position)).sum().real
        b.do(total.backward())
        for name, source in (sources | {"pull": pull}).items():
            self._observe(b, f"{name}.grad, of the gradient", source.grad, "second_gradient", floor)


def _at(result: Any, path: Path) -> Any:
    for key in path:
        result = result[key]
    return result


def _label(name: str, path: Path) -> str:
    return name + "".join(f"[{key!r}]" for key in path)
