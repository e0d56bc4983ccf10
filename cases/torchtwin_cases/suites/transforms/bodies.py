"""Random smooth functions of matrices, with views and writes in place among their steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import Builder, Data, torch

SHAPE = (2, 3)
F = torch.nn.functional

# Each takes two tensors of SHAPE and gives one, and keeps moderate values moderate. layer_norm and linalg.solve are
# left out, since under two transforms PyTorch's own results for them disagree with finite differences.
_PURE: tuple[Callable[[Any, Any], Any], ...] = (
    lambda a, b: a * b.sin(),
    lambda a, b: a.tanh() + b,
    lambda a, b: a / (b.square() + 1),
    lambda a, b: (a @ b.T @ a).tanh(),
    lambda a, b: a.softmax(0) - b.log_softmax(-1),
    lambda a, b: a - a.mean(1, keepdim=True) * b.sum().cos(),
    lambda a, b: torch.where(a > b, a, b * 0.5),
    lambda a, b: torch.cat([a[:, 1:], b[:, :1].sigmoid()], 1),
    lambda a, b: a.T.reshape(SHAPE) * b[0].cos(),
    lambda a, b: a.cumsum(1).flip(0).sin() + b[[1, 1]],
    lambda a, b: (a - b[0]) / (a.var(1, keepdim=True) + 0.5).sqrt(),
    lambda a, b: F.gelu(F.linear(a, torch.cat([b, a[:1]]), b[1])).tanh(),
    lambda a, b: a.amax(0) * b.logsumexp(1, keepdim=True).tanh(),
    lambda a, b: a.sort(1)[0] + b.detach(),
    lambda a, b: torch.linalg.inv(a @ a.T + torch.eye(2, dtype=torch.float64)) @ b,
    lambda a, b: torch.einsum("ij,ik,lk->lj", a.sin(), b, b.cos()),
)


def _assigns(b: Builder, out: Any, x: Any, y: Any) -> None:
    b.assign(out[0], y[1].sin())
    b.assign(out[:, 2], x[:, 0] * y[:, 1].tanh())


def _writes_through_a_view(b: Builder, out: Any, x: Any, y: Any) -> None:
    b.do(out.T[1:].mul_(0.5).add_(y.T[:2]))


def _reads_an_earlier_view(b: Builder, out: Any, x: Any, y: Any) -> None:
    row = b.let("row", out[1])
    b.do(out.add_(y.cos()))
    b.assign(out[0], row * 2)


_WRITES = (_assigns, _writes_through_a_view, _reads_an_earlier_view)


def matrix(rng: np.random.Generator, *batch: int) -> Data:
    return Data.of(rng.uniform(-1.5, 1.5, (*batch, *SHAPE)), "float64")


def function(b: Builder, rng: np.random.Generator, writes: bool) -> Any:
    """Defines `f(x, y)`, which depends on both."""

    def body(*arguments: Any) -> Any:
        values = [b.let("v0", arguments[0] * arguments[1].cos()), *arguments]
        for step in range(1, int(rng.integers(2, 5))):
            x, y = values[0], values[rng.integers(len(values))]
            if writes and (step == 1 or rng.random() < 0.4):
                # Zeros that are made from `x` are batched as it is, and have no tangent until they are written.
                out = b.let(f"v{step}", x.clone() if rng.random() < 0.5 else torch.zeros_like(x))
                _WRITES[rng.integers(len(_WRITES))](b, out, x, y)
                values.insert(0, b.let(f"w{step}", out + x.sin()))
            else:
                values.insert(0, b.let(f"v{step}", _PURE[rng.integers(len(_PURE))](x, y)))
        return values[0]

    return b.function("f", ("x", "y"), body)
