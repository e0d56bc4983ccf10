"""`random/SAMPLER/global` and `random/SAMPLER/generator`: a sampler's values, and what it leaves of both streams."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import Builder, Case, Context, Data, Rule, Sym, same, torch
from ..layouts import applies, relaid
from ..tensors import COMPLEXES, FLOATS, INTEGERS

F = torch.nn.functional

# Normal draws change method at 16 elements, the twister refills at 624 words, and threads start in the thousands.
_SHAPES = ((), (1,), (3,), (0,), (15,), (16,), (17,), (2, 3), (5, 7), (2, 3, 2, 3), (32,), (700,), (130, 70))
_SEEDS = (0, 1, 42, 2**31, 2**32 + 5, 2**63 + 9, -1)
_WIDE = ("float32", "float64")
_STREAM = Rule("exact", "generator")
# A normal draw agrees to about 1e-6 between PyTorch's own instruction sets, whatever its size.
_VALUES = Rule("reduction", terms=1)
#: By sampler, a range that its default draws never leave.
_RANGES = {"rand": (0, 1), "uniform_": (0, 1), "randn": (-9, 9), "normal_": (-9, 9), "exponential_": (0, 40)}


@dataclass(frozen=True)
class _Draw:
    """The arguments of one call, from which a sampler takes what it needs."""

    rng: np.random.Generator
    shape: tuple[int, ...]
    dtype_name: str
    layout: str | None

    @property
    def dtype(self) -> Any:
        return getattr(torch, self.dtype_name)

    def one_of(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def tensor(self, low: float = 1, high: float = 2, shape: tuple[int, ...] | None = None) -> Any:
        data = Data.of(self.rng.uniform(low, high, self.shape if shape is None else shape), self.dtype_name)
        return Sym(relaid(data, self.layout) if self.layout else data)


@dataclass(frozen=True)
class _Sampler:
    call: Callable[..., Any]  # of a draw, and of `generator=` where one is used
    dtypes: tuple[str, ...] = FLOATS
    takes_generator: bool = True


def _high(d: _Draw) -> int:
    return int(d.one_of(2, 10, 127, *([2**28, 2**32 - 1, 2**32, 2**40] if d.dtype_name == "int64" else [])))


def _multinomial(d: _Draw, **generator: Any) -> Any:
    weights = d.tensor(0.05, 3, d.one_of((6,), (3, 9), (2, 40)))
    return torch.multinomial(weights, d.one_of(1, 4, 6), d.one_of(False, True), **generator)


def _dropout(function: Any, rank: int | None = None) -> _Sampler:
    def call(d: _Draw) -> Any:
        return function(d.tensor(shape=(2, 5, 3, 2, 2)[:rank] if rank else None), d.one_of(0.1, 0.5, 0.9, 0, 1), True)

    return _Sampler(call, takes_generator=False)


_SAMPLERS = {
    "rand": _Sampler(lambda d, **g: torch.rand(d.shape, dtype=d.dtype, **g), FLOATS + COMPLEXES),
    "randn": _Sampler(lambda d, **g: torch.randn(d.shape, dtype=d.dtype, **g), FLOATS + COMPLEXES),
    "randint": _Sampler(
        lambda d, **g: torch.randint(d.one_of(0, 1), _high(d), d.shape, dtype=d.dtype, **g), INTEGERS + _WIDE
    ),
    "randperm": _Sampler(
        lambda d, **g: torch.randperm(int(np.prod(d.shape)), dtype=d.dtype, **g), ("int64", "int32", "float32")
    ),
    "rand_like": _Sampler(lambda d, **g: torch.rand_like(d.tensor(), **g)),
    "randn_like": _Sampler(lambda d, **g: torch.randn_like(d.tensor(), **g)),
    "randint_like": _Sampler(lambda d, **g: torch.randint_like(d.tensor(), _high(d), **g), INTEGERS + _WIDE),
    "bernoulli": _Sampler(lambda d, **g: torch.bernoulli(d.tensor(0, 1), **g)),
    "bernoulli_": _Sampler(
        lambda d, **g: d.tensor().bernoulli_(d.one_of(0.5, 0.1, 0.0, 1.0), **g), (*FLOATS, "bool", "int64")
    ),
    "normal": _Sampler(
        lambda d, **g: torch.normal(*d.one_of((d.tensor(), d.tensor()), (d.tensor(), 2.0), (-1.0, d.tensor())), **g)
    ),
    "normal_": _Sampler(
        lambda d, **g: d.tensor().normal_(d.one_of(0, -3.0), d.one_of(1, 0.02), **g), FLOATS + COMPLEXES
    ),
    "uniform_": _Sampler(
        lambda d, **g: d.tensor().uniform_(d.one_of(0, -0.3), d.one_of(1, 7.5), **g), FLOATS + COMPLEXES
    ),
    "random_": _Sampler(
        lambda d, **g: d.tensor().random_(*d.one_of((), (_high(d),), (1, _high(d))), **g), INTEGERS + FLOATS
    ),
    "exponential_": _Sampler(lambda d, **g: d.tensor().exponential_(d.one_of(1, 0.25), **g)),
    "geometric_": _Sampler(lambda d, **g: d.tensor().geometric_(d.one_of(0.2, 0.9), **g), (*FLOATS, "int64")),
    "cauchy_": _Sampler(lambda d, **g: d.tensor().cauchy_(d.one_of(0, 2.0), d.one_of(1, 0.5), **g)),
    "log_normal_": _Sampler(lambda d, **g: d.tensor().log_normal_(d.one_of(1, -1.0), d.one_of(2, 0.25), **g)),
    "multinomial": _Sampler(_multinomial, _WIDE),
    "poisson": _Sampler(lambda d, **g: torch.poisson(d.tensor(0, d.one_of(3, 40)), **g), _WIDE),
    "binomial": _Sampler(
        lambda d, **g: torch.binomial(d.tensor(1, d.one_of(8, 200)).floor(), d.tensor(0, 1), **g), _WIDE
    ),
    "nn.init.trunc_normal_": _Sampler(lambda d, **g: torch.nn.init.trunc_normal_(d.tensor(), **g), _WIDE),
    "nn.init.kaiming_uniform_": _Sampler(lambda d, **g: torch.nn.init.kaiming_uniform_(d.tensor(shape=(4, 5)), **g)),
    "nn.init.xavier_normal_": _Sampler(lambda d, **g: torch.nn.init.xavier_normal_(d.tensor(shape=(6, 3)), **g)),
    "nn.functional.dropout": _dropout(F.dropout),
    "nn.functional.dropout1d": _dropout(F.dropout1d, 3),
    "nn.functional.dropout2d": _dropout(F.dropout2d, 4),
    "nn.functional.dropout3d": _dropout(F.dropout3d, 5),
    "nn.functional.alpha_dropout": _dropout(F.alpha_dropout),
    "nn.functional.feature_alpha_dropout": _dropout(F.feature_alpha_dropout, 4),
    "nn.functional.rrelu": _Sampler(lambda d: F.rrelu(d.tensor(-2, 2), training=True), _WIDE, False),
    "nn.functional.gumbel_softmax": _Sampler(
        lambda d: F.gumbel_softmax(d.tensor(shape=(3, 6)), hard=d.one_of(False, True)), _WIDE, False
    ),
}


def ids(context: Context) -> Iterator[str]:
    for name, sampler in _SAMPLERS.items():
        yield from (f"random/{name}/{source}" for source in ("global", "generator")[: 1 + sampler.takes_generator])
    yield from (
        f"random/{name}/{source}" for name in ("manual_seed", "get_state") for source in ("global", "generator")
    )


def cases(id: str, context: Context) -> Iterator[Case]:
    _, name, source = id.split("/")
    rng = context.rng(id)
    if name not in _SAMPLERS:
        for seed in _SEEDS:
            yield (_reseeding if name == "manual_seed" else _restoring)(source, seed, int(rng.integers(1, 700)))
        return
    sampler = _SAMPLERS[name]
    for dtype in sampler.dtypes:
        count = context.by_depth(3, 13, 39) if dtype in ("float32", "int64") else context.by_depth(1, 5, 13)
        for index in rng.permutation(max(count, len(_SHAPES)))[:count]:
            yield _sampling(sampler, source, _Draw(rng, _SHAPES[index % len(_SHAPES)], dtype, None))
    for layout in ("transposed", "stepped", "channels_last"):
        for shape in [shape for shape in _SHAPES[:-1] if len(shape) > 1 and applies(layout, shape)]:
            yield _sampling(sampler, source, _Draw(rng, shape, "float32", layout))
    if name in _RANGES and source == "global" and context.depth != "quick":
        yield from (_rare_draws(name, dtype, rng) for dtype in ("float32", "bfloat16"))


def _rare_draws(name: str, dtype: str, rng: np.random.Generator) -> Case:
    """Enough draws to meet each pattern of a fraction's bits, such as that of which a sampler takes the logarithm."""
    b, (low, high) = Builder(), _RANGES[name]
    size, options = (2**25 if dtype == "float32" else 2**16,), {"dtype": getattr(torch, dtype)}
    b.do(torch.manual_seed(int(rng.integers(1000))))
    made = (
        getattr(torch.empty(size, **options), name)() if name.endswith("_") else getattr(torch, name)(size, **options)
    )
    x = b.let("x", made)
    b.observe("all are in range", ((x >= low) & (x < high)).all().item(), Rule("exact"))
    return Case(b.program(), ("seeded", "vast"), _VALUES)


def _sampling(sampler: _Sampler, source: str, draw: _Draw) -> Case:
    b = Builder()
    b.do(torch.manual_seed(int(draw.rng.integers(1000))))
    own = {}
    if source == "generator":
        own["generator"] = b.let("generator", torch.Generator().manual_seed(int(draw.rng.integers(1000))))
    if draw.rng.random() < 0.3:  # leaves half of a pair of normal draws waiting
        b.do(torch.randn(1, **own))
    b.observe("values", sampler.call(draw, **own))
    # What comes next tells where a stream stands, for a library whose state has another form too.
    for label, keywords in {"global stream": {}, **({"generator's stream": own} if own else {})}.items():
        b.observe(f"next of the {label}", torch.randint(2**24, (2,), **keywords), _STREAM)
        b.observe(f"next normal of the {label}", torch.randn(1, **keywords), Rule("reduction", "generator"))
    axes = ("seeded", *filter(None, [draw.layout]))
    return Case(b.program(), axes, _VALUES, "tentative")


def _reseeding(source: str, seed: int, count: int) -> Case:
    b = Builder()
    owner = torch if source == "global" else b.let("generator", torch.Generator())
    own = {} if source == "global" else {"generator": owner}
    for _ in range(2):
        returned = b.let("returned", owner.manual_seed(seed))
        b.observe("values", torch.randint(2**24, (count,), **own), Rule("exact"))
        b.observe("normal", torch.randn(1, **own))
    b.observe("initial seed", owner.initial_seed(), _STREAM)
    b.observe(
        "returns the generator", same(returned, owner if own else torch.default_generator), Rule("exact", "identity")
    )
    return Case(b.program(), ("seeded",), _VALUES)


def _restoring(source: str, seed: int, count: int) -> Case:
    b = Builder()
    generator = b.let("generator", (torch if source == "global" else torch.Generator()).manual_seed(seed))
    b.do(torch.rand(count, generator=generator))
    state = b.let("state", torch.get_rng_state() if source == "global" else generator.get_state())
    b.observe("state", state, _STREAM)
    b.do(torch.randn(3, generator=generator))
    b.do(torch.set_rng_state(state) if source == "global" else generator.set_state(state))
    b.observe("values", torch.randn(3, generator=generator))
    return Case(b.program(), ("seeded",), _VALUES)
