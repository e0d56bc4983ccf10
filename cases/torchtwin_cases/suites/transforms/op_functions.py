"""An entry of the op database as a function of tensors, for a transform or a tracer to take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ... import Builder, Context, Data
from ...builder import lift
from ..ops import traits
from ..ops.calls import call
from ..ops.entries import Entry, Sample
from ..ops.properties import properties

_LARGEST = 3000  # elements in a sample


def small_samples(name: str, dtype: str, context: Context) -> list[Sample]:
    found = [
        Sample(*fields) for fields in context.oracle("torchtwin_oracle.op_db:samples", name, dtype, "16" not in dtype)
    ]
    sizes = [sum(data.numel for data in sample.tensors) for sample in found]
    return [sample for sample, size in zip(found, sizes) if size <= max(_LARGEST, min(sizes))]


def plain(data: Data) -> Data:
    return replace(data, requires_grad=False)


@dataclass(frozen=True)
class OpFunctions:
    entry: Entry
    dtype: str
    rng: np.random.Generator

    def is_repeatable(self, sample: Sample) -> bool:
        """Whether a call gives a function of its arguments' values, and leaves them alone."""
        path = self.entry.path
        draws = traits.draws(path) or traits.fills(path) or sample.kwargs.get("dropout_p")
        writes = sample.kwargs.get("inplace") or sample.kwargs.get("max_norm")
        # PyTorch's vmap rolls a batch of 0-dim tensors, and not each of them.
        if path == "roll" and not sample.tensors[0].shape:
            return False
        return not (draws or writes or traits.is_uninitialized(path) or traits.reads_storage(path))

    def function(self, b: Builder, sample: Sample, places: list[int], keep: Callable[[Any], bool]) -> Any:
        """The op as a function of the tensors at these places. It gives the outputs that are unique and to be kept."""
        fixed = {i: b.let(f"c{i}", plain(data)) for i, data in enumerate(sample.tensors) if i not in places}
        kept: list[Any] = []

        def body(*arguments: Any) -> Any:
            tensors = fixed | dict(zip(places, arguments))
            result = b.let("result", call(self.entry, sample.with_tensors(lift(tensors))))
            unique = properties(self.entry, sample, tensors[0], result)
            if unique is None:
                kept.extend(
                    result if output[0] is None else result[output[0]] for output in filter(keep, sample.outputs)
                )
            elif unique.smooth is not None:
                kept.extend(unique.smooth)
            else:
                kept.extend(
                    result if index is None else result[index] for index, _, _, smooth in sample.outputs if smooth
                )
            return tuple(kept)

        function = b.function("f", tuple(f"x{place}" for place in places), body)
        return function if kept else None
