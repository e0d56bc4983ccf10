"""Every op, layer, optimizer and exchange, many to a step, with tensors that are made anew each time.

Each call is one statement of the step and swallows its errors, so a library that lacks it loses nothing else, and a
finding is narrowed to the call that leaks by halving the step.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ... import Builder, Context, Program, host, torch
from ...builder import lift
from ...program import Let, Observe, Step, Try, With, rewrite
from ..api import exchange, memory
from ..api.draw import Draw
from ..modules import suite as modules
from ..modules.layers import DRAWN
from ..modules.sample import backward_through, bound_inputs
from ..ops import traits
from ..ops.arguments import Arguments
from ..ops.assembly import Assembler
from ..ops.calls import forms
from ..ops.mixtures import Mixtures
from ..ops.networks import Networks
from ..ops.refusals import Refusals
from ..ops.suite import entries, samples_of
from ..optimizers.table import KINDS

_SUPPRESS = lift(host.contextlib.suppress(host.Exception))
_SMALL, _LARGE = 300, 2**20  # elements
#: Gives the programs of those names that it is told to take.
Sweep = Callable[[Callable[[str], bool], str, Context], Iterator[Program]]


def _ops(takes: Callable[[str], bool], id: str, context: Context) -> Iterator[Program]:
    for entry in (entry for name, entry in entries(context.oracle).items() if takes(name)):
        make = Assembler(entry, entry.main_dtype, context.rng(id, entry.name))
        samples = [s for s in samples_of(entry, make.dtype, context) if sum(t.numel for t in s.tensors) <= _SMALL]
        samples = [sample for sample in samples if all(data.numel for data in sample.tensors)] or samples
        if not samples:
            continue
        others = [form for form in forms(entry) if form != "out"]
        calls = [make.case(make.pick(samples), order=1)]
        calls += [make.case(make.pick(samples), form=form) for form in make.some(others, 1)]
        if traits.is_common(entry.path):
            calls += Networks(make, samples, 4, large=False).cases()
            calls += Mixtures(Arguments(make, samples, 1, context), 4).cases()
        # PyTorch may read past the end of a misshapen input that it accepts.
        refused = [case for case in Refusals(make, make.some(samples, 3), 1).cases() if not case.misshapen]
        for case in calls + make.some(refused, 1):
            yield Program(tuple(step for step in case.program.steps if type(step) is not Observe))


def _layers(takes: Callable[[str], bool], id: str, context: Context) -> Iterator[Program]:
    for name in filter(takes, modules.layer_names(context)):
        rng = context.rng(id, name)
        samples = list(modules.samples(name, "float32", context, rng))
        for sample in (samples[index] for index in rng.permutation(len(samples))[: 3 if name[3:] in DRAWN else 1]):
            b = Builder()
            layer = b.let("layer", sample.layer)
            args, kwargs, _ = bound_inputs(b, sample)
            backward_through(b, sample, b.let("output", layer(*args, **kwargs)))
            b.do(layer.load_state_dict(layer.state_dict()))
            b.do(layer.load_state_dict({"unknown": None}))
            yield b.program()


def _optimizers(takes: Callable[[str], bool], id: str, context: Context) -> Iterator[Program]:
    for name, kind in KINDS.items():
        for options in ({}, *kind.modes.values()) if takes(name) else ():
            d = Draw(context.rng(id, name))
            p = d.b.let("p", d.weight(2, 3))
            optimizer = d.b.let("optimizer", getattr(torch.optim, name)([p], **options))
            gradient = d.b.let("gradient", d.dense((2, 3)))
            d.b.assign(p.grad, gradient if "dense" in kind.takes else gradient.to_sparse(1))
            closure = d.b.function("closure", (), lambda: 1.0)
            d.b.do([optimizer.step(closure), optimizer.load_state_dict(optimizer.state_dict())])
            d.b.do([optimizer.step(closure), optimizer.zero_grad(), optimizer.add_param_group({"params": [p]})])
            yield d.b.program()


def _exchanges(takes: Callable[[str], bool], id: str, context: Context) -> Iterator[Program]:
    for name, write in (exchange.WRITERS | memory.WRITERS).items():
        for number in range((24 if "item__" in name else 4) * takes(name)):
            write(d := Draw(context.rng(id, name, number)))
            yield d.b.program()
    # Large blocks come from another pool than small ones.
    made = (torch.zeros(_LARGE), torch.ones(_LARGE).clone(), torch.full((_LARGE,), 2.0) + 1, torch.empty(_LARGE).half())
    yield from (Program((Let("x", lift(each)),)) for each in made if takes("large"))


#: By NAME in the ids, the sweep and into how many ids it is cut.
_SWEEPS: dict[str, tuple[Sweep, int]] = {
    "torch": (_ops, 12),
    "nn": (_layers, 4),
    "optim": (_optimizers, 1),
    "Tensor": (_exchanges, 2),
}
NAMES = [f"{name}/sweep{part}" for name, (_, parts) in _SWEEPS.items() for part in range(1, parts + 1)]


def statements(name: str, context: Context) -> list[Step]:
    """The step of one of `NAMES`."""
    namespace, _, part = name.partition("/sweep")
    sweep, parts = _SWEEPS[namespace]
    parts *= context.by_depth(4, 1, 1) if parts > 2 else 1
    programs = sweep(lambda each: zlib.crc32(each.encode()) % parts == int(part) - 1, name, context)
    return unfailing(programs)


def unfailing(programs: Iterable[Program]) -> list[Step]:
    """A statement for each program, which swallows its errors."""
    return [With(_SUPPRESS, rewrite(program.steps, _silenced)) for program in programs]


def _silenced(node: Any) -> Any:
    """Observations would pile up themselves."""
    if type(node) is Observe:
        return Let(None, node.value)
    return With(_SUPPRESS, node.body) if type(node) is Try else node
