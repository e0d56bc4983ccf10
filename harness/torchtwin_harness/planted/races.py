"""Faults that do not strike every time, as those of a data race or of a buffer that is used again."""

from __future__ import annotations

import itertools
import os
import random
from collections.abc import Callable
from typing import Any

from .fault import fault, instead, last_spoilt, spoil, spoil_gradient


def _one_in(count: int) -> Callable[..., bool]:
    """The same draws in every process, so that a measurement repeats."""
    stream = random.Random(count)
    return lambda *_, **k: stream.randrange(count) == 0


def _from_call(number: int) -> Callable[..., bool]:
    calls = itertools.count(1)
    return lambda *_, **k: next(calls) >= number


@fault("ops/cosh", flaky=True)
def cosh_is_wrong_from_its_200th_call(torch: Any) -> None:
    late = _from_call(200)
    spoil(torch, "cosh", lambda x: x.numel() and late(), last_spoilt)


@fault("ops/hypot", flaky=True)
def hypot_is_wrong_once_in_50_calls(torch: Any) -> None:
    strikes = _one_in(50)
    spoil(torch, "hypot", lambda x, y: x.numel() and y.numel() and strikes(), last_spoilt)


@fault("ops/sinh/float16", flaky=True)
def sinh_of_halves_is_wrong_once_in_50_calls(torch: Any) -> None:
    strikes = _one_in(50)
    spoil(torch, "sinh", lambda x: x.dtype == torch.float16 and x.numel() and strikes(), last_spoilt)


@fault("ops/exp2", "gradient", flaky=True)
def exp2_loses_its_gradient_once_in_50_passes(torch: Any) -> None:
    strikes = _one_in(50)
    spoil_gradient(torch, "exp2", lambda x: x.requires_grad and strikes(), lambda gradient, x: gradient * 0)


@fault("ops/deg2rad", "crash", flaky=True)
def deg2rad_crashes_at_its_200th_call(torch: Any) -> None:
    instead(torch, "deg2rad", _from_call(200), lambda *_, **k: os.abort())


@fault("ops/rsqrt/float32", flaky=True)
def rsqrt_is_wrong_from_its_200th_strided_input(torch: Any) -> None:
    late = _from_call(200)
    spoil(torch, "rsqrt", lambda x: not x.is_contiguous() and late(), last_spoilt)
