"""How a sample is spelt as a call, and what the reference gives, writes and differentiates when it is made."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from torchtwin_cases import Builder, Outcome, Program, Sym, TensorValue, host, torch
from torchtwin_cases.builder import lift
from torchtwin_cases.observations import Fields, Opaque
from torchtwin_cases.program import Lib

from .example import Example, Sample
from .subject import FUNCTION, OWN

#: The keys that lead to a tensor or a number inside a result.
Path = tuple[Any, ...]


@dataclass(frozen=True)
class Held:
    """What both callables hold under one name, if they are modules."""

    parameters: tuple[str, ...] = ()
    buffers: tuple[str, ...] = ()
    modules: int = 0  # how many of the two are modules


class Behaviour:
    def __init__(self, example: Example, held: Held, ask: Callable[[Program], Outcome]) -> None:
        self.example, self.held, self.ask = example, held, ask
        self.written: list[str] = []
        #: The inputs by which the reference is differentiated, and the results that then have a gradient.
        self.trained: list[str] = []
        self.smooth: list[Path] = []
        outcome = self._outcome(example.sample)
        if outcome.end != "done":
            raise ValueError(f"the reference fails on the example, on the CPU: {outcome.error}")
        result, after = (seen.value for seen in outcome.observations)
        self.outputs = dict(_leaves(result, ()))
        tensors = example.sample.tensors
        self.written = [name for name, data in tensors.items() if after[name].data != data.array().tobytes()]
        self._require_values([*self.outputs.values(), *(after[name] for name in self.written)])

    def differentiate(self, names: Collection[str]) -> None:
        """From now on by those of these inputs for which the reference allows it, and by the weights."""
        sample = self.example.sample
        self.trained = [name for name in names if self._outcome(sample, [name]).end == "done"]
        results = self._results(sample, self.trained) if self.trained or self.held.parameters else {}
        self.smooth = [path for path, value in results.items() if value.requires_grad]

    def accepts(self, sample: Sample) -> bool:
        return self._outcome(sample).end == "done"

    def stays_finite(self, sample: Sample) -> bool:
        results = self._results(sample).values()
        return bool(results) and all(np.isfinite(each.array()).all() for each in results)

    def sizes(self, sample: Sample) -> list[int]:
        """Those of all its results, in a row."""
        return [size for value in self._results(sample).values() for size in value.shape]

    def function(self, b: Builder, dtype: str) -> Any:
        function = Sym(Lib(OWN + FUNCTION))
        if not self.held.modules:
            return function
        module = host.copy.deepcopy(function)  # so that no case sees the buffers or gradients that another left
        is_cast = self.held.modules == 2 and dtype != self.example.dtype
        return b.let("module", module.to(getattr(torch, dtype)) if is_cast else module)

    def bind(self, b: Builder, sample: Sample, trained: Collection[str] = (), prefix: str = "") -> dict[str, Any]:
        inputs = {}
        for name, data in sample.tensors.items():
            inputs[name] = b.let(prefix + name, replace(data, requires_grad=name in trained))
            if name in trained and name in self.written:  # a leaf refuses to be written
                inputs[name] = b.let(f"{prefix}{name}_copy", inputs[name].clone())
        return inputs

    def call(self, function: Any, sample: Sample, inputs: Mapping[str, Any]) -> Any:
        return Sym(self.example.call(lift(function), sample, lift(dict(inputs))))

    def _outcome(self, sample: Sample, trained: Collection[str] = ()) -> Outcome:
        """The reference's result, and its inputs afterwards."""
        b = Builder()
        inputs, function = self.bind(b, sample, trained), self.function(b, self.example.dtype_in(sample))
        # PyTorch's fused attention does not check that there are as many keys as values.
        with b.within(torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)):
            b.observe("result", self.call(function, sample, inputs))
        b.observe("inputs", inputs)
        return self.ask(b.program())

    def _results(self, sample: Sample, trained: Collection[str] = ()) -> dict[Path, TensorValue]:
        seen = self._outcome(sample, trained).observations[:1]
        return {path: value for each in seen for path, value in _leaves(each.value, ()) if type(value) is TensorValue}

    def _require_values(self, results: list[Any]) -> None:
        """A comparison of nothing would pass."""
        if objects := [each.name for each in results if type(each) is Opaque and each.name.startswith("<")]:
            raise ValueError(f"the reference gives a {objects[0]}, whose contents are not compared; return its tensors")
        numbers = [each.array() if type(each) is TensorValue else each for each in results]
        if not any(np.isfinite(each).any() for each in numbers if isinstance(each, np.ndarray | int | float | complex)):
            raise ValueError("the reference gives and writes no finite number, so there is nothing to compare")


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    value = value.values if type(value) is Fields else value
    if type(value) in (list, dict):
        for key in range(len(value)) if type(value) is list else value:
            yield from _leaves(value[key], (*path, key))
    else:
        yield path, value
