"""`programs/THEME/DTYPE`: drawn sequences of ops, views and writes in place, followed by a backward pass.

Each move finds operands that fit by their shapes, which a NumPy array follows.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import Builder, Case, Context, Data, Rule, host, probe, torch
from ...builder import lift
from ...layouts import relaid
from ...program import Operator

Shape = tuple[int, ...]

_SHAPES = ((4,), (6,), (2, 3), (3, 4), (4, 4), (2, 3, 4), (1, 4), (2, 2, 3, 2))
_LARGEST = 200  # elements


@dataclass(frozen=True)
class _Value:
    name: str
    tensor: Any
    shape: Shape
    writable: bool = True  # PyTorch refuses writes to leaves, to their views, and to some other views


class _Writer:
    """The program so far. A move that finds no operands to fit adds nothing."""

    def __init__(self, rng: np.random.Generator, dtype: str) -> None:
        self.b, self.rng, self.dtype = Builder(), rng, dtype
        self.trains = "float" in dtype
        self.values: list[_Value] = []
        self.leaves: list[_Value] = []
        for name in ("x", "y"):
            data = relaid(self.data(self.one_of(*_SHAPES), self.trains), self.one_of("transposed", "offset", "stepped"))
            data = data if self.rng.random() < 0.4 else self.data(data.shape, self.trains)
            leaf = _Value(name, self.b.let(name, data), data.shape, not self.trains)
            self.leaves.append(leaf)
            self.values.append(leaf)
            self.add(leaf.tensor.clone(), leaf.shape)

    def one_of(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def data(self, shape: Shape, requires_grad: bool = False) -> Data:
        # Sixty-fourths keep short sums exact, so that kinks and ties fall alike on both sides.
        values = self.rng.integers(-128, 129, shape) / 64 if self.trains else self.rng.integers(-9, 10, shape)
        return Data.of(values, self.dtype, requires_grad=requires_grad)

    def add(self, tensor: Any, shape: Shape, writable: bool = True) -> None:
        if np.prod(shape) <= _LARGEST:
            name = f"t{len(self.values) - len(self.leaves)}"
            self.values.append(_Value(name, self.b.let(name, tensor), shape, writable))

    def take(self, fits: Callable[[_Value], Any] = lambda value: True) -> _Value | None:
        """A value that fits, most likely a recent one."""
        fitting = [value for value in self.values if fits(value)]
        return fitting[-min(int(self.rng.geometric(0.4)), len(fitting))] if fitting else None

    def partner(self, shape: Shape) -> Any:
        """Something that broadcasts to `shape`."""
        found = self.take(lambda value: _broadcasts(value.shape, shape))
        return found.tensor if found and self.rng.random() < 0.7 else self.data(shape[self.one_of(0, 1) :])

    def key(self, shape: Shape) -> tuple[Any, ...]:
        options = [(slice(None), slice(1, None), slice(None, None, 2), slice(None, -1), -1, 0) for size in shape]
        keys = [self.one_of(*choices) if size > 1 else slice(None) for choices, size in zip(options, shape)]
        return tuple(keys[: self.rng.integers(1, len(keys) + 1)])

    def dim(self, value: _Value) -> int:
        return int(self.rng.integers(len(value.shape)))


def _broadcasts(small: Shape, large: Shape) -> bool:
    return len(small) <= len(large) and all(a in (1, b) for a, b in zip(small[::-1], large[::-1]))


def _without(shape: Shape, dim: int) -> Shape:
    return shape[:dim] + shape[dim + 1 :]


def _view(w: _Writer, v: _Value) -> None:
    dim, other = w.dim(v), w.dim(v)
    model, t = np.empty(v.shape), v.tensor
    options = [
        (t[(key := w.key(v.shape))], model[key].shape),
        (t[(key := w.key(v.shape))], model[key].shape),
        (t.transpose(dim, other), model.swapaxes(dim, other).shape),
        (t.permute(order := w.rng.permutation(model.ndim).tolist()), model.transpose(order).shape),
        (t.unsqueeze(dim), np.expand_dims(model, dim).shape),
        (t.squeeze(), model.squeeze().shape),
        (t.select(dim, -1), _without(v.shape, dim)),
        (t.narrow(dim, v.shape[dim] // 2, 1), model.take([0], dim).shape),
        # These are views or copies, as the strides allow.
        (t.reshape(v.shape[::-1]), v.shape[::-1]),
        (t.flatten(), (model.size,)),
        (t.contiguous(), v.shape),
    ]
    if dim != other:
        options.append((t.diagonal(0, dim, other), model.diagonal(0, dim, other).shape))
    tensor, shape = w.one_of(*options)
    w.add(tensor, shape, v.writable)


def _shared_view(w: _Writer, v: _Value) -> None:
    """Views that cannot be written under autograd, since their elements overlap or they come several at a time."""
    dim, t = w.dim(v), v.tensor
    first = np.empty(v.shape).take([0], dim).shape
    pieces = (
        (t.split(1, dim)[-1], first),
        (t.chunk(v.shape[dim], dim)[0], first),
        (t.unbind(dim)[-1], _without(v.shape, dim)),
    )
    if w.rng.random() < 0.3:
        w.add(t.expand(2, *v.shape), (2, *v.shape), writable=False)
    else:
        tensor, shape = w.one_of(*pieces)
        w.add(tensor, shape, v.writable and not w.trains)


def _elementwise(w: _Writer, v: _Value) -> None:
    t, other = v.tensor, w.partner(v.shape)
    options = [t + other, t - other, t * other, -t, t * 2, 1 - t, torch.where(w.rng.random(v.shape) < 0.5, t, other)]
    smooth = [t.tanh(), t.sin(), t.sigmoid(), t / (t * t + 1), t.softmax(-1), torch.lerp(t, other, 0.25)]
    w.add(w.one_of(*options, *(smooth if w.trains else [t.abs(), t % 5, t // 3, torch.maximum(t, other)])), v.shape)


def _combining(w: _Writer, v: _Value) -> None:
    dim, t = w.dim(v), v.tensor
    indices = w.rng.integers(-v.shape[0], v.shape[0], 3)
    options = [
        (t.sum(dim), _without(v.shape, dim)),
        (t.cumsum(dim), v.shape),
        (t.flip(dim), v.shape),
        (torch.cat([t, t * 2], dim), np.concatenate([np.empty(v.shape)] * 2, dim).shape),
        (torch.stack([t, t]), (2, *v.shape)),
        (t[indices], (3, *v.shape[1:])),
        (t @ w.data((v.shape[-1], 3)), (*v.shape[:-1], 3)),
    ]
    w.add(*w.one_of(*options))


def _write(w: _Writer, v: _Value) -> None:
    if not v.writable:
        return
    # A source that overlaps its destination gives an undefined result, so it is copied first.
    t, source = v.tensor, torch.clone(w.partner(v.shape))
    mask = w.rng.random(v.shape) < 0.4
    writes = [t.add_(source), t.mul_(2), t.mul_(w.data(v.shape)), t.sub_(source, alpha=2), t.copy_(source), t.neg_()]
    w.b.do(w.one_of(*writes, t.masked_fill_(mask, 1), w.one_of(t.zero_(), t.fill_(3)), t.cumsum_(w.dim(v))))


def _assign(w: _Writer, v: _Value) -> None:
    if not v.writable:
        return
    rows = w.rng.permutation(v.shape[0])[:2]
    key = w.one_of(w.key(v.shape), w.key(v.shape), rows, w.rng.random(v.shape[:1]) < 0.6)
    shape = np.empty(v.shape)[key].shape
    w.b.assign(v.tensor[key], w.one_of(2, torch.clone(w.partner(shape)), torch.clone(w.partner(shape))))


def _accumulate(w: _Writer, v: _Value) -> None:
    """`t[key] += source`, once or in a loop, with the same key or another."""
    key = w.key(v.shape)
    for _ in range(w.one_of(1, 2, 3) * v.writable):
        source = lift(torch.clone(w.partner(np.empty(v.shape)[key].shape)))
        w.b.assign(v.tensor[key], Operator(w.one_of("iadd", "iadd", "isub"), (lift(v.tensor[key]), source)))
        key = w.one_of(key, key, w.key(v.shape))


def _untracked(w: _Writer, v: _Value) -> None:
    """Writes and aliases that autograd does not see."""
    move = w.one_of("detach", "data", "no_grad", "rebind")
    if move == "detach":
        w.add(v.tensor.detach(), v.shape, writable=False)
    elif move == "rebind" and not w.trains:
        w.b.assign(v.tensor.data, w.data(v.shape))
    elif move == "data" and v.writable:
        w.b.do(v.tensor.data.add_(1))
    elif v.writable:
        with w.b.within(torch.no_grad()):
            w.b.do(v.tensor.add_(1))


_WRITES = (_write, _assign, _accumulate, _untracked)
_MOVES = {move.__name__: move for move in (_view, _shared_view, _elementwise, _combining, *_WRITES)}
_THEMES = {
    "ops": "_elementwise _elementwise _combining _combining _view",
    "views": "_view _view _view _shared_view _elementwise _combining",
    "writes": "_view _view _write _write _assign _accumulate _elementwise",
    "untracked": "_view _view _shared_view _untracked _untracked _write",
    "mixed": " ".join(_MOVES),
}
_DTYPES = ("float32", "float64", "int64")


def ids(context: Context) -> list[str]:
    return [f"programs/{theme}/{dtype}" for theme in _THEMES for dtype in _DTYPES]


def cases(id: str, context: Context) -> Iterator[Case]:
    _, theme, dtype = id.split("/")
    plans = context.rng(id)
    for number in range(context.by_depth(20, 120, 1000)):
        plan = plans.choice(_THEMES[theme].split(), plans.integers(3, 15))
        w = _Writer(context.rng(id, number), dtype)
        for move in plan:
            if value := w.take(operator.attrgetter("shape")):
                _MOVES[move](w, value)
        _observe(w)
        yield Case(w.b.program(), ("composed",), Rule("trajectory", scale=2.0), "tentative")


def _observe(w: _Writer) -> None:
    b = w.b
    for value in w.values:
        b.observe(value.name, value.tensor)
    b.observe(
        "shared memory", probe("aliases", {value.name: value.tensor for value in w.values}), Rule("exact", "alias")
    )
    if not w.trains:
        return
    roots = [value.tensor for value in w.values[-3:]]
    terms = [(root * w.data(value.shape)).sum() for root, value in zip(roots, w.values[-3:])]
    # A write may have spoilt a value that backward needs. Both sides must then refuse.
    with b.attempt("backward"):
        b.do(host.sum(terms).backward())
        for leaf in w.leaves:
            b.observe(f"{leaf.name}.grad", leaf.tensor.grad, Rule("trajectory", "gradient", scale=2.0))
