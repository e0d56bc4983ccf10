"""Generated cases that keep a sample's shapes and change its values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ... import Case, Data
from ...tensors import FLOATS, INTEGERS, is_inexact
from . import traits, values
from .assembly import Assembler
from .entries import Entry, Sample

_DWARFING = {"float32": 2.0**26, "bfloat16": 2.0**26, "float64": 2.0**55}

Change = Callable[[np.ndarray], np.ndarray]


def repaired(entry: Entry, sample: Sample) -> Sample | None:
    """The sample with the order that a search relies on, or None if that cannot be restored."""
    position = {"searchsorted": 0, "bucketize": 1}.get(entry.path)
    if position is None:
        return sample
    edges = sample.args[position]
    if sample.kwargs.get("sorter") is not None or type(edges) is not Data or not edges.shape:
        return None
    ordered = np.sort(edges.array())
    return None if np.isnan(ordered).any() else sample.with_argument(position, values.like(edges, ordered))


class Contents:
    def __init__(self, make: Assembler, samples: list[Sample], effort: int) -> None:
        self.make, self.effort, self.path = make, effort, make.entry.path
        filled = [s for s in samples if s.tensors and s.tensors[0].dtype == make.dtype and s.tensors[0].numel]
        self.samples = [sample for sample in filled if sample.tensors[0].numel > 3] or filled

    def cases(self) -> Iterator[Case]:
        if not self.samples or self.make.entry.kind == "metadata":
            return
        # An op with many samples has many options, and a fault may need one of them.
        for _ in range(self.effort * (3 if len(self.samples) > 60 else 1)):
            if self.make.entry.kind == "solver":
                yield from self._for_solver()
            elif traits.moves_data(self.path):
                yield from self._for_movement()
            else:
                yield from self._for_arithmetic()
            yield from self._indices_and_masks()
            yield from self._switched_off()
        yield from self._in_other_operands()

    def crossed(self, axis: str, count: int) -> Iterator[Case]:
        """A few cases with the values that most often need a path of their own, for samples that have `axis`."""
        if not (changes := self._hard_changes()):
            return
        # Ties decide the result wherever it holds indices.
        gives_indices = any(output[1] == "int64" for output in self.samples[0].outputs) and self.make.dtype != "int64"
        for name, change in changes[:1] if gives_indices and count == 1 else self.make.some(changes, count):
            yield from self._varied(f"{name} {axis}", change, order=int(name == "ties"))

    def with_hard_values(self) -> tuple[str, Sample] | None:
        """A sample whose first tensor holds one kind of hard value, and the axis for that."""
        # C leaves undefined what the first make of NaN, and PyTorch the second.
        if traits.casts(self.path) or traits.is_polynomial(self.path) or not (changes := self._hard_changes()):
            return None
        name, change = self.make.pick(changes)
        return (name, sample) if (sample := self._changed(change)) else None

    def _hard_changes(self) -> list[tuple[str, Change]]:
        dtype, path = self.make.dtype, self.path
        if not self.samples or self.make.entry.kind == "metadata" or dtype == "bool" or traits.counts(path):
            return []
        changes: list[tuple[str, Change]] = [] if traits.moves_data(path) else [("ties", self._tied)]
        if dtype in INTEGERS:
            changes.append(("limits", self._sprinkled(*values.hard_values(dtype)[0][1])))
        elif dtype in FLOATS and not traits.mixes(path):
            changes += [("nan", self._sprinkled(math.nan))]
            # In a long product, the order of the factors decides whether an infinity meets one that has underflowed.
            changes += [("inf", self._sprinkled(-math.inf))] * (not path.endswith("prod"))
            changes += [("negative", lambda array: -np.abs(array))] * (not traits.moves_data(path))
        if dtype in FLOATS and self.make.entry.kind != "exact":
            changes.append(("tiny", lambda array: array / 128))
        return changes

    def _in_other_operands(self) -> Iterator[Case]:
        """A NaN, an infinity or zeros in each later operand alone, such as a weight, a target or a grid."""
        make, path = self.make, self.path
        several = [s for s in self.samples if any(data.dtype == make.dtype for data in s.tensors[1:])]
        if make.dtype not in FLOATS or make.entry.kind == "solver" or traits.needs_order(path) or traits.counts(path):
            return
        is_mixing = traits.mixes(path) and "grid_sample" not in path  # each point of a grid has a result of its own
        # Where they spread to, or turn into NaN, depends on the order in which factors are applied.
        unsettled = {"nan", "inf"} if is_mixing or "attention" in path else {"inf"} if "_norm" in path else ()
        for sample in make.some(several, self.effort * (1 + traits.is_common(path)) if self.effort > 1 else 1):
            later = [i for i, data in enumerate(sample.tensors) if i and data.dtype == make.dtype and data.numel]
            for place in make.some(later, 2):
                for axis, special in make.some([("nan", math.nan), ("inf", math.inf), ("zeros", 0.0)], self.effort):
                    data = sample.tensors[place]
                    spoilt = values.like(data, self._sprinkled(special)(data.array().copy()))
                    options: dict[str, Any] = {"kind": "metadata"} if axis in unsettled else {}
                    yield make.case(sample.with_tensors({place: spoilt}), axis, "other_operand", **options)

    def _switched_off(self) -> Iterator[Case]:
        """An option that shuts an operand out must do so whatever that holds."""
        make, sample = self.make, self.make.pick(self.samples)
        first, last = sample.tensors[0], len(sample.tensors) - 1
        if "beta" in sample.kwargs and last > 1 and make.dtype in FLOATS:
            spoilt = sample.with_tensors({0: values.like(first, np.full(first.shape, math.nan))})
            yield make.case(spoilt.with_argument("beta", 0), "nan", "options")
        if "ignore_index" in make.entry.parameters:
            for place in [i for i, data in enumerate(sample.tensors) if data.dtype == "int64"][:1]:
                labels = values.like(sample.tensors[place], np.zeros(sample.tensors[place].shape))
                ignored = sample.with_tensors({place: labels}).with_argument("ignore_index", 0)
                yield make.case(ignored.with_argument("reduction", "mean"), "masked_row", "options")

    def _varied(self, axis: str, change: Change, everywhere: bool = False, **options: Any) -> Iterator[Case]:
        if sample := self._changed(change, everywhere):
            yield self.make.case(sample, *axis.split(), **options)

    def _changed(self, change: Change, everywhere: bool = False) -> Sample | None:
        """Change the first tensor, or every one that holds data of its dtype."""
        sample = self.make.pick(self.samples)
        everywhere &= is_inexact(self.make.dtype)  # other integers may be indices
        chosen = [i for i, data in enumerate(sample.tensors) if not i or (everywhere and data.dtype == self.make.dtype)]
        tensors = {i: sample.tensors[i] for i in chosen if sample.tensors[i].numel}
        with np.errstate(all="ignore"):
            changed = {i: values.like(data, change(data.array().copy())) for i, data in tensors.items()}
        return repaired(self.make.entry, sample.with_tensors(changed))

    def _sprinkled(self, *specials: float) -> Change:
        def change(array: np.ndarray) -> np.ndarray:
            count = min(max(len(specials), array.size // 6), max(array.size - 1, 1), 12)
            flat = array.reshape(-1)
            flat[self.make.rng.permutation(array.size)[:count]] = (self.make.some(specials, count) * count)[:count]
            return flat.reshape(array.shape)

        return change

    def _for_movement(self) -> Iterator[Case]:
        dtype = self.make.dtype
        if is_inexact(dtype):
            specials = self._sprinkled(math.nan, math.inf, -math.inf, -0.0, 1e-40 if "16" not in dtype else 1e-7)
            yield from self._varied("nan inf signed_zero subnormal", specials, everywhere=True)
        elif dtype in INTEGERS and not traits.counts(self.path):
            yield from self._varied("limits", self._sprinkled(*values.hard_values(dtype)[0][1]))

    def _for_arithmetic(self) -> Iterator[Case]:
        dtype, path = self.make.dtype, self.path
        if dtype == "bool":
            yield from self._varied("ties", self.make.pick([np.zeros_like, np.ones_like]))
            return
        yield from self._varied("ties", self._tied, everywhere=True, order=1)
        if traits.counts(path) and dtype in INTEGERS:
            return
        if dtype != "uint8" and "complex" not in dtype:
            yield from self._varied("negative", lambda array: -np.abs(array), order=1)
        if dtype in INTEGERS:
            yield from self._varied("limits", self._sprinkled(*values.hard_values(dtype)[0][1]))
            if self.make.entry.kind in ("sum", "reduction"):  # terms of one sign, whose sum leaves the dtype
                yield from self._varied("limits", lambda array: np.iinfo(dtype).max - array % 8)
            return
        yield from self._varied("zeros", self._at_bounds, order=1)
        if self.effort > 1 and any(len(sample.tensors) > 1 for sample in self.samples):
            yield from self._varied("zeros", self._at_bounds, everywhere=True)
        if dtype in FLOATS:
            only_shapes: dict[str, Any] = {"kind": "metadata"} if traits.mixes(path) and "conv" not in path else {}
            yield from self._varied("nan", self._sprinkled(math.nan), **only_shapes)
            if not traits.mixes(path):
                yield from self._varied("inf", self._sprinkled(*self.make.some([math.inf, -math.inf], 1)))
        if dtype in ("float32", "float64"):
            yield from self._varied("tiny", lambda array: array * 2.0 ** -self.make.pick([10, 20]), order=1)
            yield from self._varied("huge", lambda array: array * 32, order=int("prod" not in path))
            yield from self._varied("huge", lambda array: array + 1024, order=int("prod" not in path))
            # Float32 cannot hold the squares of these, and PyTorch's layer norm overflows on them itself.
            is_reduction = self.make.entry.kind == "reduction" and not traits.mixes(path)
            if self.effort > 1 and is_reduction and not path.endswith("layer_norm"):
                yield from self._varied("huge", lambda array: array * 2.0**64)
            if self.effort > 1 and any(len(sample.tensors) > 1 for sample in self.samples):
                yield from self._varied("shifted", lambda array: array / 8 + 4096, everywhere=True)
            if self.make.entry.kind == "exact" or any(output[1] != dtype for output in self.samples[0].outputs):
                yield from self._varied("subnormal", self._sprinkled(1e-40 if dtype == "float32" else 1e-310, 0.0))
        if (
            dtype in _DWARFING
            and self.make.entry.kind in ("sum", "reduction")
            and not (traits.mixes(path) or "triplet" in path)
        ):
            # Each element of the result is held to its own size, and not to the largest's.
            yield from self._varied("mixed_scales", self._partly_huge, kind="reduction")
        if self.effort > 1:
            yield from self._varied("zeros", np.zeros_like, order=1)
            yield from self._varied("ties", np.ones_like, everywhere=True, order=1)

    def _for_solver(self) -> Iterator[Case]:
        if not is_inexact(self.make.dtype):
            return
        # What a factorization makes of these is not defined, but it must come back.
        yield from self._varied("nan", self._sprinkled(math.nan), kind="metadata")
        yield from self._varied("zeros", np.zeros_like, kind="metadata", expect="refused")
        if self.effort > 1:
            yield from self._varied("identity", _identity)
        if self.path not in ("matrix_exp", "ormqr", "linalg.householder_product") and "16" not in self.make.dtype:
            yield from self._varied("tiny", lambda array: array * 2.0**-8)
            yield from self._varied("huge", lambda array: array * 2.0**4)
        if traits.takes_any_condition(self.path):
            yield from self._varied("ill_conditioned", self._ill_conditioned)

    def _partly_huge(self, array: np.ndarray) -> np.ndarray:
        """The first or the last few elements dwarf the others."""
        count = max(array.size // self.make.pick((3, 8)), 1)
        array.reshape(-1)[self.make.pick((slice(count), slice(-count, None)))] *= _DWARFING[self.make.dtype]
        return array

    def _ill_conditioned(self, array: np.ndarray) -> np.ndarray:
        """Singular values that fall by the square root of the dtype's precision. A Hermitian matrix stays so."""
        if array.ndim < 2:
            return array
        left, sizes, right = np.linalg.svd(array.astype(np.result_type(array, float)), full_matrices=False)
        falling = np.geomspace(1, math.sqrt(np.finfo(array.dtype).eps), sizes.shape[-1])
        return np.asarray(left * falling @ right)

    def _tied(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(self.make.rng.choice(self.make.some(array.reshape(-1), 3), array.shape))

    def _at_bounds(self, array: np.ndarray) -> np.ndarray:
        """Zeros, and for probabilities ones too."""
        is_probability = array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1
        return self._sprinkled(0.0, *[1.0] * int(is_probability))(array)

    def _indices_and_masks(self) -> Iterator[Case]:
        make, sample = self.make, self.make.pick(self.samples)
        for position, data in enumerate(sample.tensors):
            array = data.array().copy()
            if not position or data.numel < 2:
                continue
            if data.dtype in ("int64", "int32") and traits.checks_indices(self.path):
                adds = sample.kwargs.get("accumulate") or sample.kwargs.get("reduce") or sample.args[-1] is True
                if adds or not traits.overwrites(self.path):
                    repeated = values.like(data, self._tied(array))
                    yield make.case(sample.with_tensors({position: repeated}), "repeated_indices", order=1)
                if (adds or not traits.overwrites(self.path)) and array.min() >= 0:
                    negative = values.like(data, self._sprinkled(-1)(array))
                    yield make.case(sample.with_tensors({position: negative}), "negative_indices", order=1)
        for sample in make.some([s for s in self.samples if _masks(self.path, s)], 1):
            position = make.pick(_masks(self.path, sample))
            data = sample.tensors[position]
            hidden = data.array().copy()
            row = tuple(int(make.rng.integers(size)) for size in data.shape[:-1])
            hidden[row] = False if data.dtype == "bool" else -math.inf
            hiding = sample.with_tensors({position: values.like(data, hidden)})
            yield make.case(hiding, "masked_row", order=int("attention" in self.path or data.dtype == "bool"))


def _identity(array: np.ndarray) -> np.ndarray:
    return np.broadcast_to(np.eye(*array.shape[-2:]), array.shape) if array.ndim > 1 else array


def _masks(path: str, sample: Sample) -> list[int]:
    """The positions of the tensors that can hide a whole row: boolean masks, additive ones, and logits."""
    logits = sample.tensors[:1] if "softmax" in path or "sumexp" in path else [sample.kwargs.get("attn_mask")]
    return [
        position
        for position, data in enumerate(sample.tensors)
        if data.shape
        and data.numel
        and ((position and data.dtype == "bool") or (data in logits and data.dtype in FLOATS))
    ]
