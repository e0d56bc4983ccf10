"""Making quantized tensors, asking about them and moving their elements. All of it is exact."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ... import Data, Rule, host, torch
from ..api.draw import Draw, Writer
from ..ops.geometry import scattered

_LEVELS = {"qint8": (-128, 127), "quint8": (0, 255), "qint32": (-(2**20), 2**20)}
_STORED = {"qint8": "int8", "quint8": "uint8", "qint32": "int32"}
_COMPUTED = Rule("elementwise")


def look(d: Draw, label: str, q: Any, per_channel: bool = False) -> None:
    """Observes all that a quantized tensor is."""
    q = d.b.let("q", q)
    d.fact(f"{label}'s levels", q.int_repr())
    d.fact(f"{label}'s kind", [host.str(q.dtype), host.str(q.qscheme()), q.is_quantized], "dtype")
    if per_channel:
        d.fact(f"{label}'s scales", [q.q_per_channel_scales(), q.q_per_channel_zero_points(), q.q_per_channel_axis()])
    else:
        d.fact(f"{label}'s scale", [q.q_scale(), q.q_zero_point()])
    d.b.observe(f"{label}'s values", q.dequantize(), _COMPUTED)


def _scales(d: Draw, shape: tuple[int, ...] = ()) -> Any:
    """Powers of two, so that a tie is one however the product is rounded, or any others."""
    return 2.0 ** d.rng.integers(-7, 2, shape) if d.chance() else d.rng.uniform(0.01, 2, shape)


def _zeros(d: Draw, dtype: str, shape: tuple[int, ...] = ()) -> Any:
    low, high = _LEVELS[dtype] if dtype != "qint32" else (-99, 99)
    return d.rng.integers(low, high + 1, shape) * d.chance(0.8)


def _floats(d: Draw, shape: tuple[int, ...], scale: Any) -> Data:
    """Some lie past both ends of the levels. With a scale that is a power of two, many lie between two levels."""
    is_power = np.all(np.frexp(scale)[0] == 0.5)
    steps = (
        d.rng.integers(-600, 600, shape) / 2
        if is_power
        else d.rng.integers(-300, 300, shape) + 0.45 * (d.rng.uniform(-1, 1, shape))
    )
    data = Data.of(steps * scale, "float32")
    return d.one_of(data, data, scattered(data, d.rng))


def per_tensor(d: Draw, dtype: str, shape: tuple[int, ...]) -> Any:
    scale, zero = _scales(d), _zeros(d, dtype)
    x = d.b.let("x", _floats(d, shape, scale))
    given = (float(scale), int(zero)) if d.chance(0.7) else (Data.of(scale, "float64"), Data.of(zero, "int64"))
    return torch.quantize_per_tensor(x, *given, getattr(torch, dtype))


def per_channel(d: Draw, dtype: str, shape: tuple[int, ...], axis: int, whole_zeros: bool = True) -> Any:
    scales, zeros = _scales(d, (shape[axis],)), _zeros(d, dtype, (shape[axis],))
    x = d.b.let("x", _floats(d, shape, scales.reshape(-1, *[1] * (len(shape) - axis - 1))))
    kinds = (d.one_of("float32", "float64"), "int64") if whole_zeros else ("float32", "float32")
    given = Data.of(scales, kinds[0]), Data.of(zeros if whole_zeros else zeros + 0.03125, kinds[1])
    return torch.quantize_per_channel(x, *given, axis, getattr(torch, dtype))


def _shape(d: Draw) -> tuple[int, ...]:
    return d.one_of(d.shape(1, empty=False), d.shape(1, empty=False), (3, 67), (2, 3, 5, 7))


def _quantize_per_tensor(dtype: str, d: Draw) -> None:
    q = d.b.let("made", per_tensor(d, dtype, d.one_of(_shape(d), _shape(d), (), (0, 2))))
    look(d, "result", q)
    d.fact("properties", [host.list(q.shape), q.element_size(), q.requires_grad, q.is_floating_point(), q.type()])
    d.fact("repr", host.repr(q))


def _quantize_per_channel(dtype: str, d: Draw) -> None:
    shape = _shape(d)
    q = per_channel(d, dtype, shape, int(d.rng.integers(len(shape))), dtype != "quint8" or d.chance(0.7))
    look(d, "result", q, per_channel=True)


def activations(d: Draw, shape: tuple[int, ...]) -> Data:
    """Floats of either sign or of one, of any size, and sometimes all zero."""
    values = d.rng.standard_normal(shape) * d.one_of(1, 1, 1, 30, 1e-2, 1e-4, 1e-7)
    return Data.of(d.one_of(*[values] * 5, abs(values), -abs(values), abs(values) + 3, values * 0), "float32")


def _dynamic(d: Draw) -> None:
    x, reduces = d.b.let("x", activations(d, _shape(d))), d.chance()
    d.fact("chosen", host.list(torch._choose_qparams_per_tensor(x, reduces)))
    look(d, "result", torch.quantize_per_tensor_dynamic(x, getattr(torch, d.one_of("qint8", "quint8")), reduces))


def _from_levels(d: Draw) -> None:
    dtype, shape = d.one_of(*_LEVELS), _shape(d)
    levels = Data.of(d.rng.integers(*_LEVELS[dtype], shape), _STORED[dtype])
    look(d, "whole", torch._make_per_tensor_quantized_tensor(levels, float(_scales(d)), int(_zeros(d, dtype))))
    given = Data.of(_scales(d, shape[:1]), "float64"), Data.of(_zeros(d, dtype, shape[:1]), "int64")
    look(d, "by channel", torch._make_per_channel_quantized_tensor(levels, *given, 0), per_channel=True)


_MOVES: tuple[Callable[[Any], Any], ...] = (  # of a tensor of 4 by 6
    *(lambda q: q.t(), lambda q: q.view(2, -1), lambda q: q.t().reshape(-1), lambda q: q[1], lambda q: q[1:, ::2]),
    *(lambda q: q[torch.tensor([2, 0])], lambda q: q.unsqueeze(1).expand(4, 2, 6), lambda q: q.t().contiguous()),
    *(lambda q: q.flip(1), lambda q: q.chunk(2, 1)[1], lambda q: q.clone(), lambda q: q.detach(), lambda q: q.relu()),
    *(lambda q: q.max(), lambda q: q.min(1).values, lambda q: q.sort(0).values, lambda q: host.copy.deepcopy(q)),
    *(lambda q: torch.cat([q, q[:1]]), lambda q: torch.stack([q, q], 1), lambda q: q.to("cpu"), lambda q: q.data),
)
_CHANNEL_MOVES: tuple[Callable[[Any], Any], ...] = (  # whose channels are its rows
    *(lambda q: q[1:3], lambda q: q[:, 2:], lambda q: q.unsqueeze(0), lambda q: q.clone(), lambda q: q.detach()),
    lambda q: host.copy.deepcopy(q),
)


def _moves(d: Draw) -> None:
    dtype = d.one_of("qint8", "quint8")
    whole, rows = d.b.let("whole", per_tensor(d, dtype, (4, 6))), d.b.let("rows", per_channel(d, dtype, (4, 6), 0))
    for number, move in enumerate(d.some(_MOVES, 4)):
        look(d, f"move {number}", move(whole))
    look(d, "channels", d.one_of(*_CHANNEL_MOVES)(rows), per_channel=True)
    look(d, "a channel", rows[d.one_of(0, 2, -1)])
    other = d.b.let("other", per_tensor(d, dtype, (4, 6)))
    d.fact("comparisons", [whole == other, whole < other, whole.equal(other), whole.equal(whole.clone())])
    d.b.observe("item", whole[1, 2].item(), Rule("elementwise", precision="float32"))


def _writes(d: Draw) -> None:
    dtype = d.one_of("qint8", "quint8")
    target = d.b.let("target", torch.quantize_per_tensor(torch.zeros(4, 6), 0.25, 3, getattr(torch, dtype)))
    row = d.b.let("row", target[1])
    # PyTorch copies only contiguous floats into a quantized tensor.
    floats = d.b.let("floats", _floats(d, (4, 6), 0.25)).contiguous()
    d.b.do(d.one_of(target.copy_(floats), row.fill_(2.6), row.copy_(floats[2])))
    look(d, "target", target)
    look(d, "view", row)
    look(d, "copied", target.copy_(per_tensor(d, dtype, (4, 6))))


def _refusals(d: Draw) -> None:
    x = d.b.let("x", d.dense((2, 3)))
    q = d.b.let("q", torch.quantize_per_tensor(x, 0.5, 1, torch.qint8))
    scales, zeros = torch.ones(2), torch.zeros(2, dtype=torch.int64)
    calls = {
        "a zero point too high": torch.quantize_per_tensor(x, 0.5, d.one_of(128, 300), torch.qint8),
        "a zero point too low": torch.quantize_per_tensor(x, 0.5, -1, torch.quint8),
        "float64": torch.quantize_per_tensor(x.double(), 0.5, 0, torch.qint8),
        "a plain dtype": torch.quantize_per_tensor(x, 0.5, 0, torch.int8),
        "too few scales": torch.quantize_per_channel(x, scales, zeros, 1, torch.qint8),
        "a bad axis": torch.quantize_per_channel(x, scales, zeros, d.one_of(-2, 2), torch.qint8),
        "a channel's zero point": torch.quantize_per_channel(x, scales, zeros + 256, 0, torch.quint8),
        "the wrong scheme": q.q_per_channel_scales(),
        "a float's levels": x.int_repr(),
        "a sum": q.sum(),
        "a gradient": q.requires_grad_(),
        "a copy into floats": x.clone().copy_(q),
    }
    for label in d.some(list(calls), 3):
        with d.b.attempt(label):
            d.b.do(calls[label])


WRITERS: dict[str, Writer] = {
    **{f"quantize_per_tensor/{dtype}": partial(_quantize_per_tensor, dtype) for dtype in _LEVELS},
    **{f"quantize_per_channel/{dtype}": partial(_quantize_per_channel, dtype) for dtype in _LEVELS},
    "quantize_per_tensor_dynamic/float32": _dynamic,
    "Tensor/from_levels": _from_levels,
    "Tensor/moves": _moves,
    "Tensor/writes": _writes,
    "Tensor/errors": _refusals,
}
