"""The entries and samples of PyTorch's op database."""

from __future__ import annotations

import inspect
import itertools
import random
import re
import unittest
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db

from .capture import Uncapturable, capture

# Private names, raw derivatives, ops of compressed sparse layouts or GPUs, and one that only `torch.ops` offers.
_NOT_PUBLIC = re.compile(r"^_(?!_)|^torch\.|_backward|^sparse\.|^jiterator|^slice$")
_BY_NAME = {op.full_name: op for op in op_db}
_BULKY = 40_000  # elements
_VAST = 2**22  # elements; an error input of more is refused for its size, so one element can stand for all
_SKIMMED, _KEPT = 120, 16  # of an entry's samples, when not all are asked for


def entries() -> list[dict[str, Any]]:
    """The fields of an `Entry` for each public entry that runs on a CPU."""
    return [_entry(op) for name, op in _BY_NAME.items() if op.supported_dtypes("cpu") and not _NOT_PUBLIC.search(name)]


def samples(name: str, dtype_name: str, whole: bool, bulky: bool = False) -> list[tuple[Any, ...]]:
    """The arguments, keywords and outputs of the samples. Inputs require gradients wherever they may.

    Unless `whole`, a few are kept. Unless `bulky`, only the first large one is.
    """
    op, dtype = _BY_NAME[name], getattr(torch, dtype_name)
    differentiable = dtype_name in _differentiable(op)
    _seed()
    # Not `sample_inputs`, which inspects the call stack and reseeds for each sample, and so takes far longer.
    drawn = op.sample_inputs_func(op, "cpu", dtype, differentiable)
    if not whole:
        first = list(itertools.islice(drawn, _SKIMMED))
        # Not every n-th, since many entries alternate between empty samples and others.
        kept = sorted(random.Random(0).sample(range(len(first)), min(len(first), _KEPT)))
        return list(_captured(op, _light([first[index] for index in kept])))
    found = list(drawn)
    if differentiable:
        # Some entries hold back the samples that have no derivative.
        seen = {_outline(sample) for sample in found}
        found += [sample for sample in op.sample_inputs_func(op, "cpu", dtype, False) if _outline(sample) not in seen]
    return list(_captured(op, found if bulky else _light(found)))


def _light(drawn: list[Any]) -> list[Any]:
    sizes = [sum(t.numel() for t in (s.input, *s.args) if isinstance(t, torch.Tensor)) for s in drawn]
    first = next((index for index, size in enumerate(sizes) if size > _BULKY), None)
    return [sample for index, sample in enumerate(drawn) if sizes[index] <= _BULKY or index == first]


def errors(name: str) -> list[tuple[Any, ...]]:
    """The inputs that the entry must refuse, in the form of `samples`."""
    op = _BY_NAME[name]
    _seed()
    drawn = [error.sample_input for error in op.error_inputs_func(op, "cpu")]
    for sample in drawn:
        if isinstance(sample.input, torch.Tensor) and sample.input.numel() > _VAST:
            sample.input = sample.input.new_ones(()).expand_as(sample.input)
    return list(_captured(None, drawn))


def _seed() -> None:
    torch.default_generator.manual_seed(0)
    random.seed(0)
    np.random.seed(0)


def _entry(op: Any) -> dict[str, Any]:
    parameters = _parameters(op)
    return {
        "name": op.full_name,
        "path": op.name,
        "info_class": type(op).__name__,
        "dtypes": _names(op.supported_dtypes("cpu")),
        "differentiable": _differentiable(op),
        "twice_differentiable": bool(op.supports_gradgrad),
        "unsound_orders": _unsound_orders(op),
        "is_function": callable(_resolve(op.name)),
        "has_method": callable(getattr(torch.Tensor, op.name, None)),
        "has_inplace": callable(getattr(torch.Tensor, f"{op.name}_", None)),
        "has_out": bool(op.supports_out),
        "has_errors": op.error_inputs_func is not None,
        "aliases": tuple(alias.name for alias in op.aliases or ()),
        "parameters": tuple(parameters),
        "defaults": {name: value for name, value in parameters.items() if type(value) in (bool, int, float, str)},
    }


def _unsound_orders(op: Any) -> tuple[int, ...]:
    notes = [note for note in op.decorators if getattr(note, "cls_name", None) == "TestBwdGradients"]
    excused = {note.test_name for note in notes if unittest.expectedFailure in note.decorators}
    return (1, 2) if "test_fn_grad" in excused else (2,) * ("test_fn_gradgrad" in excused)


def _resolve(path: str) -> Any:
    found = torch
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


_overrides = cache(torch.overrides.get_testing_overrides)


def _parameters(op: Any) -> dict[str, Any]:
    """Parameters and their defaults. A native function has no signature, but its stand-in for overriding does."""
    function: Any = _resolve(op.name)
    function = function if callable(function) else getattr(torch.Tensor, op.name, None)
    for candidate in (lambda: function, lambda: _overrides()[function]):
        with suppress(ValueError, TypeError, KeyError):
            found = inspect.signature(candidate()).parameters.values()
            if named := {p.name: p.default for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}:
                return named
    return {}


def _names(dtypes: Iterable[Any]) -> tuple[str, ...]:
    return tuple(sorted(str(dtype).removeprefix("torch.") for dtype in dtypes))


def _differentiable(op: Any) -> tuple[str, ...]:
    return _names(op.supported_backward_dtypes("cpu") & op.supported_dtypes("cpu")) if op.supports_autograd else ()


def _outline(sample: Any) -> str:
    def outline(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [outline(item) for item in value]
        return value.shape if isinstance(value, torch.Tensor) else value

    return repr(outline([sample.input, sample.args, list(sample.kwargs.items())]))


def _captured(op: Any, drawn: list[Any]) -> Iterator[tuple[Any, ...]]:
    for sample in drawn:
        try:
            args, kwargs = capture((sample.input, *sample.args)), capture(sample.kwargs)
        except (Uncapturable, ValueError):  # the latter for more dimensions than NumPy has
            continue
        yield args, kwargs, _outputs(op, sample) if op else ()


def _outputs(op: Any, sample: Any) -> tuple[tuple[Any, ...], ...]:
    """Each tensor in the result: its index (None if it is the result), dtype, shape and `requires_grad`."""
    try:
        result = op(sample.input, *sample.args, **sample.kwargs)
    except Exception:  # the case will be run, and judged invalid
        return ()
    parts = enumerate(result) if isinstance(result, list | tuple) else [(None, result)]
    return tuple(
        (index, str(part.dtype).removeprefix("torch."), tuple(part.shape), part.requires_grad)
        for index, part in parts
        if isinstance(part, torch.Tensor)
    )
