"""`func/TRANSFORM/VARIANT`: the function transforms, alone and around each other, on generated functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ... import Builder, Case, Context, Data, Rule, host, torch
from . import bodies
from .bodies import F, matrix

_VALUES = Rule("solver", ignore=("strides", "requires_grad"))
_DERIVATIVES = Rule("solver", "gradient", ignore=("strides", "requires_grad"))
_RANDOM = Rule("elementwise", "random", ignore=("strides",))
_Rng = np.random.Generator
_Writer = Callable[[Builder, _Rng], None]
func, forward_ad = torch.func, torch.autograd.forward_ad


def _pick(rng: _Rng, options: Any) -> Any:
    return options[rng.integers(len(options))]


# Each of these defines a function like `f`, of two matrices, in which a transform is applied to `f`.


def _vmap(b: Builder, rng: _Rng, f: Any, name: str) -> Any:
    dims = _pick(rng, ((0, 0), (1, None), (None, 2), (-1, 0), (0, None)))
    options = {"out_dims": int(rng.integers(3)), "chunk_size": _pick(rng, (None, None, 2))}

    def spread(value: Any, dim: int | None) -> Any:
        return value if dim is None else torch.stack([value, value.sin(), value * -0.5], dim)

    def body(x: Any, y: Any) -> Any:
        batch = torch.vmap(f, dims, **options)(spread(x, dims[0]), spread(y, dims[1]))
        return batch.movedim(options["out_dims"], 0).cumsum(0).mean(0)

    return b.function(name, ("x", "y"), body)


def _grad(b: Builder, rng: _Rng, f: Any, name: str) -> Any:
    loss = b.function(f"{name}_loss", ("x", "y"), lambda x, y: f(x, y).sin().sum())
    return b.function(name, ("x", "y"), func.grad(loss, int(rng.integers(2))))


def _vjp(b: Builder, rng: _Rng, f: Any, name: str) -> Any:
    return b.function(name, ("x", "y"), lambda x, y: func.vjp(f, x, y)[1](y.cos())[int(rng.integers(2))])


def _jvp(b: Builder, rng: _Rng, f: Any, name: str) -> Any:
    return b.function(name, ("x", "y"), lambda x, y: func.jvp(f, (x, y), (y.cos(), matrix(rng)))[1])


def _jacobian(transform: Any) -> Callable[[Builder, _Rng, Any, str], Any]:
    def write(b: Builder, rng: _Rng, f: Any, name: str) -> Any:
        return b.function(
            name, ("x", "y"), lambda x, y: (transform(f, int(rng.integers(2)))(x, y) * matrix(rng)).sum((2, 3))
        )

    return write


_WRAPPERS = {
    "vmap": _vmap,
    "grad": _grad,
    "vjp": _vjp,
    "jvp": _jvp,
    "jacrev": _jacobian(func.jacrev),
    "jacfwd": _jacobian(func.jacfwd),
}


def _composed(outer: str, depth: int, writes: bool) -> _Writer:
    def write(b: Builder, rng: _Rng) -> None:
        f, names = bodies.function(b, rng, writes), [*(_pick(rng, [*_WRAPPERS]) for _ in range(depth - 1)), outer]
        for level, name in enumerate(names):
            f = _WRAPPERS[name](b, rng, f, f"{name}{level}")
        x, y = b.let("a", matrix(rng)), b.let("b", matrix(rng))
        b.observe("result", f(x, y), _VALUES if set(names) == {"vmap"} else _DERIVATIVES)
        if depth < 3:
            b.do((f(x.requires_grad_(), y).sin() + x).sum().backward())
            b.observe("a.grad", x.grad, _DERIVATIVES)

    return write


def _per_sample(b: Builder, rng: _Rng) -> None:
    nn = torch.nn
    layers, shape = _pick(
        rng,
        (
            ((nn.Linear(4, 5), nn.LayerNorm(5), nn.GELU(), nn.Linear(5, 3)), (4,)),
            (
                (nn.Conv2d(2, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 3)),
                (2, 4, 4),
            ),
            ((nn.Conv1d(2, 2, 2), nn.BatchNorm1d(2).eval(), nn.AvgPool1d(2), nn.Flatten(), nn.Linear(4, 3)), (2, 5)),
            ((nn.TransformerEncoderLayer(4, 2, 6, 0.0, batch_first=True), nn.Flatten(), nn.Linear(12, 3)), (3, 4)),
            ((nn.Embedding(5, 4, padding_idx=0), nn.Flatten(), nn.Linear(12, 3)), None),
        ),
    )
    b.do(torch.manual_seed(int(rng.integers(1000))))
    model = b.let("model", nn.Sequential(*layers).double())
    inputs = Data.of(rng.integers(5, size=(3, 3))) if shape is None else Data.of(rng.normal(size=(3, *shape)))
    loss = b.function(
        "loss", ("p", "x", "y"), lambda p, x, y: F.cross_entropy(func.functional_call(model, p, x[None]), y[None])
    )
    gradients = torch.vmap(func.grad(loss), (None, 0, 0))(
        host.dict(model.named_parameters()), inputs, Data.of([2, 0, 1])
    )
    # The first weights were drawn in float32.
    b.observe("gradients", gradients, replace(_DERIVATIVES, precision="float32"))


def _hessian(b: Builder, rng: _Rng) -> None:
    f = bodies.function(b, rng, rng.random() < 0.3)
    loss = b.function("loss", ("x", "y"), lambda x, y: f(x, y).cos().sum())
    x, y = b.let("a", matrix(rng)), b.let("b", matrix(rng))
    b.observe("hessian", func.hessian(loss, (0, 1))(x, y), _DERIVATIVES)
    b.observe("vectorized", torch.autograd.functional.jacobian(f, (x, y), vectorize=True), _DERIVATIVES)
    b.observe("in chunks", func.jacrev(f, chunk_size=4)(x, y), _DERIVATIVES)


def _duals(b: Builder, rng: _Rng) -> None:
    f, y = bodies.function(b, rng, rng.random() < 0.7), b.let("b", matrix(rng))
    with b.within(forward_ad.dual_level()):
        x = b.let("a", forward_ad.make_dual(matrix(rng), matrix(rng)))
        with b.within(torch.set_grad_enabled(bool(rng.integers(2)))):
            result = b.let("result", f(x, y))
        b.observe("result", forward_ad.unpack_dual(result), _DERIVATIVES)
        column = b.let("column", y[:, 0])
        b.assign(y[int(rng.integers(2))], result[0])
        b.observe("an earlier view of what was written", forward_ad.unpack_dual(column), _DERIVATIVES)
        b.observe("detached", forward_ad.unpack_dual(result.detach()).tangent)
    b.observe("after the level", forward_ad.unpack_dual(result).tangent)


def _own_rules(b: Builder, rng: _Rng) -> None:
    """A Function whose backward and jvp are not its derivative, so that it shows which of them was called."""

    def setup(ctx: Any, inputs: Any, output: Any) -> None:
        b.do(ctx.save_for_backward(inputs[0], inputs[1]))
        b.do(ctx.save_for_forward(inputs[0], inputs[1]))

    def rule(info: Any, dims: Any, x: Any, y: Any) -> Any:
        return torch.vmap(forward, dims)(x, y), 0

    forward = b.function("forward", ("x", "y"), lambda x, y: x.sin() * y)
    members = {
        "forward": forward,
        "setup_context": b.function("setup", ("ctx", "inputs", "output"), setup),
        "backward": b.function(
            "backward", ("ctx", "g"), lambda ctx, g: (-g * ctx.saved_tensors[1], g * ctx.saved_tensors[0].cos())
        ),
        "jvp": b.function("jvp", ("ctx", "dx", "dy"), lambda ctx, dx, dy: dx * 3 + dy * ctx.saved_tensors[0]),
    }
    if rng.random() < 0.5:
        members["vmap"] = b.function("rule", ("info", "dims", "x", "y"), rule)
    body = {name: host.staticmethod(member) for name, member in members.items()}
    kind = b.let("Odd", host.type("Odd", (torch.autograd.Function,), body | {"generate_vmap_rule": "vmap" not in body}))
    f = b.function("f", ("x", "y"), lambda x, y: kind.apply(x * y.cos(), y).tanh())
    names = [_pick(rng, [*_WRAPPERS]) for _ in range(rng.integers(1, 3))]
    # PyTorch takes a Function's jvp for a constant under a second forward mode.
    for level, name in enumerate(names[:1] if {*names} <= {"jvp", "jacfwd"} else names):
        f = _WRAPPERS[name](b, rng, f, f"{name}{level}")
    b.observe("result", f(matrix(rng), matrix(rng)), _DERIVATIVES)


_DRAWS: tuple[Callable[[Any], Any], ...] = (
    lambda x: x + torch.rand(3, dtype=torch.float64),
    lambda x: x + torch.randn_like(x),
    lambda x: x + torch.randint(9, (3,)),
    lambda x: x + torch.randperm(3),
    lambda x: x.clone().uniform_(),
    lambda x: torch.bernoulli(x.sigmoid()),
    lambda x: torch.zeros(3).normal_() + x,
)


def _randomness(b: Builder, rng: _Rng) -> None:
    f, x = b.function("f", ("x",), _pick(rng, _DRAWS)), b.let("a", matrix(rng, 3))
    for randomness in ("error", "same", "different"):
        b.do(torch.manual_seed(int(rng.integers(1000))))
        with b.attempt(randomness):
            b.observe(f"with {randomness}", torch.vmap(f, randomness=randomness)(x), _RANDOM)
    masked = b.function("masked", ("x",), lambda x: F.dropout(torch.ones_like(x).repeat(9, 1)))
    for randomness in ("same", "different"):
        masks = b.let("masks", torch.vmap(masked, randomness=randomness)(x))
        b.observe(f"{randomness} masks are equal", masks[0].equal(masks[1]), Rule("exact", "random"))


_REFUSED: tuple[Callable[[Any], Any], ...] = (
    lambda x: x * x.sum().item(),
    lambda x: x * host.bool(x.sum() > 0),
    lambda x: x[x > 0],
    lambda x: x.nonzero(),
    lambda x: torch.zeros(2, 3, dtype=torch.float64).add_(x),
    lambda x: x.sum(2),
    lambda x: x.unsqueeze(-4),
    lambda x: x.mm(x),
    lambda x: x.view(4),
    lambda x: x.sum().backward(),
    lambda x: x.requires_grad_(),
    lambda x: torch.nn.BatchNorm1d(3).double()(x),
    lambda x: 1.5,
)


def _refusals(b: Builder, rng: _Rng) -> None:
    x = b.let("a", matrix(rng, 2))
    for number, body in enumerate(_REFUSED):
        with b.attempt(f"function {number}"):
            b.do(torch.vmap(b.function("f", ("x",), body))(x))
    calls: list[tuple[dict[str, Any], Any]] = [
        ({}, x[:1]),
        ({"in_dims": (0, 3)}, x),
        ({"out_dims": None}, x),
        ({"out_dims": 3}, x),
    ]
    for number, (options, y) in enumerate(calls):
        with b.attempt(f"call {number}"):
            b.do(torch.vmap(torch.add, **options)(x, y))


_WRITERS: dict[str, _Writer] = {
    **{f"{name}/alone": _composed(name, 1, False) for name in _WRAPPERS},
    **{f"{name}/writes": _composed(name, 2, True) for name in _WRAPPERS},
    **{f"{name}/nested": _composed(name, 2, False) for name in _WRAPPERS},
    **{f"{name}/deep": _composed(name, 3, False) for name in _WRAPPERS},
    "vmap/per_sample": _per_sample,
    "vmap/randomness": _randomness,
    "vmap/refusals": _refusals,
    "hessian/blocks": _hessian,
    "jvp/duals": _duals,
    "Function/own_rules": _own_rules,
}


def ids(context: Context) -> list[str]:
    return [f"func/{name}" for name in _WRITERS]


def cases(id: str, context: Context) -> Iterator[Case]:
    rng, write = context.rng(id), _WRITERS[id.removeprefix("func/")]
    for _ in range(1 if write is _refusals else context.by_depth(3, 24 if write is _own_rules else 10, 100)):
        b = Builder()
        write(b, rng)
        yield Case(
            b.program(),
            (id.split("/")[2],),
            _VALUES,
            "runs" if write is _refusals else "tentative",
            write is not _refusals,
        )
