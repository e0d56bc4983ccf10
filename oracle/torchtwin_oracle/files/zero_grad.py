"""The `zero_grad` suite, with the ids that need PyTorch to write a script module first."""

from __future__ import annotations

from collections.abc import Iterable

from torchtwin_cases import Case, Context
from torchtwin_cases.suites import zero_grad

from . import archives

_SCRIPTED = "zero_grad/ScriptModule/"


def ids(context: Context) -> Iterable[str]:
    return [*zero_grad.ids(context), *(_SCRIPTED + variant for variant in archives.TRAINABLE)]


def cases(id: str, context: Context) -> Iterable[Case]:
    if id.startswith(_SCRIPTED):
        return archives.clears(id.removeprefix(_SCRIPTED), context.rng(id), context)
    return zero_grad.cases(id, context)
