"""The `distributions` suite: each question that a distribution or a transform answers, and `kl_divergence`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from ...builder import Builder, torch
from ...program import Rule
from ...suite import Case, Context
from ..api import tours
from .law_tours import TOURS
from .laws import DIVERGES_FROM, LAWS, TRANSFORMS, D, Law, unit
from .uses import Draw, Use, case

_DTYPES = ("float32", "float64")
_BATCHES = ((5,), (2, 3), (17,))
# Which operand's layout a formula's result inherits depends on how the formula is written.
_RULE = Rule("solver", ignore=("strides",))

Question = Callable[[Any, Draw, Law], Any]

_SMOOTH: dict[str, Question] = {
    "log_prob": lambda p, d, law: p.log_prob(law.value(d)),
    "cdf": lambda p, d, law: p.cdf(law.value(d)),
    "icdf": lambda p, d, law: p.icdf(unit(d)),
    "entropy": lambda p, d, law: p.entropy(),
    "mean": lambda p, d, law: p.mean,
    "variance": lambda p, d, law: p.variance,
    "expand": lambda p, d, law: p.expand((2, *d.batch)).log_prob(law.value(d)),
}
_OTHER: dict[str, Question] = {
    "mode": lambda p, d, law: p.mode.detach(),
    "stddev": lambda p, d, law: p.stddev,
    "odds": lambda p, d, law: [p.probs, p.logits],
    "matrices": lambda p, d, law: [p.covariance_matrix, p.precision_matrix, p.scale_tril],
    "shapes": lambda p, d, law: [p.batch_shape, p.event_shape, p.has_rsample, p.has_enumerate_support],
    "support": lambda p, d, law: p.support.check(law.value(d) * d.pick(1, -1, 1.5)),
    "enumerate_support": lambda p, d, law: p.enumerate_support(d.pick(True, False)),
}
_DRAWING: dict[str, Question] = {
    "sample": lambda p, d, law: p.sample(d.pick((), (3,), (5, 4))),
    "rsample": lambda p, d, law: p.rsample(d.pick((), (3,), (5, 4))),
}
_OF_TRANSFORMS: dict[str, Callable[[Any, Any], Any]] = {
    "forward": lambda t, x: t(x),
    "inverse": lambda t, x: t.inv(t(x) + 0),
    "log_abs_det_jacobian": lambda t, x: t.log_abs_det_jacobian(x, t(x)),
    "shapes": lambda t, x: [t.bijective, t.forward_shape(x.shape), t.inverse_shape(t(x).shape), t.codomain.check(t(x))],
}


def ids(context: Context) -> Iterable[str]:
    names = [f"{name}/{dtype}" for name in (*LAWS, *TRANSFORMS) for dtype in _DTYPES]
    return [
        f"distributions/{name}" for name in (*names, *(f"kl_divergence/{first}" for first in DIVERGES_FROM))
    ] + tours.ids("distributions", TOURS, context)


def _asked(law: Law, question: Question, d: Draw) -> Any:
    return question(law.make(d), d, law)


def _transformed(name: str, question: Callable[[Any, Any], Any], d: Draw) -> Any:
    return question(d.b.let("t", TRANSFORMS[name](d)), unit(d, 3, 3))


def _divergence(first: str, second: str, d: Draw) -> Any:
    return D.kl_divergence(LAWS[first].make(d), LAWS[second].make(d))


def cases(id: str, context: Context) -> Iterator[Case]:
    if id.partition("/")[2] in TOURS:
        yield from tours.cases(id, TOURS, context)
        return
    _, name, variant = id.split("/")
    rng = context.rng(id)

    def made(turn: int, use: Use, axis: str, **options: Any) -> Iterator[Case]:
        """A value is a case of its own, so that a gradient which the reference lacks does not discard it."""
        for differentiated in {False, options.pop("differentiated", False)}:
            dtype = variant if variant in _DTYPES else _DTYPES[rng.integers(2)]
            draw = Draw(Builder(), rng, dtype, _BATCHES[rng.integers(len(_BATCHES))] if turn % 2 else ())
            if dtype == "float64":
                draw.b.do(torch.set_default_dtype(torch.float64))
            axes = (axis, "batched" if draw.batch else "unbatched")
            yield case(use, draw, *axes, rule=_RULE, differentiated=differentiated, **options)

    for turn in range(context.by_depth(2, 2, 12)):
        if name == "kl_divergence":
            for second in dict.fromkeys([variant, *DIVERGES_FROM[variant].split()]):
                yield from made(turn, partial(_divergence, variant, second), second, differentiated=True)
        elif name in TRANSFORMS:
            for axis, asked in _OF_TRANSFORMS.items():
                yield from made(turn, partial(_transformed, name, asked), axis, differentiated=axis != "shapes")
        else:
            law = LAWS[name]
            for axis, question in (_SMOOTH | _OTHER | _DRAWING).items():
                smooth = axis in _SMOOTH or axis == "rsample"
                yield from made(
                    turn, partial(_asked, law, question), axis, differentiated=smooth, seeded=axis in _DRAWING
                )
            outside = partial(_asked, law, lambda p, d, law: p.log_prob(law.value(d) * torch.nan))
            yield from made(turn, outside, "bad_value", expect="refused")


def _scored(law: Law, d: Draw) -> Any:
    return [law.make(d).sample(), law.make(d).log_prob(law.value(d))]


#: For `lifetimes`.
USES: dict[str, Use] = {
    **{name: partial(_scored, law) for name, law in LAWS.items()},
    **{name: lambda d, make=make: make(d)(unit(d, 3, 3)) for name, make in TRANSFORMS.items()},
    "kl_divergence": partial(_divergence, "Normal", "Normal"),
}
