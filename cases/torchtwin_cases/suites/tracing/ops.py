"""Each op under a tool that watches it. Watching changes no result, and a trace holds for other values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ... import Builder, Case, Context, Data, Rule, Sym, host, torch
from ...program import Var
from ...tensors import is_inexact
from ..ops import traits, values
from ..ops.entries import Entry, Sample
from ..ops.suite import entries
from ..transforms.op_functions import OpFunctions, plain, small_samples

#: Gets the op as a function, its inputs, and other inputs of the same shapes.
Tool = Callable[[Builder, Any, list[Any], list[Any]], None]


# They take no tensor, or give none that is unique.
_UNWATCHED = re.compile(
    r"arange|eye|full|ones|zeros|(lin|log)space|scalar_tensor|signal\..*|tri[lu]_indices"
    "|broadcast_shapes|allclose|equal|item|to_sparse|argsort"
)
#: By tool, the ops that PyTorch refuses under it.
_REFUSED = {"jit": "fill", "fx": r"__rdiv__|masked\..*|.*with_distance_loss"}


def tools_for(entry: Entry) -> list[str]:
    unsettled = traits.draws(entry.path) or traits.is_uninitialized(entry.path) or traits.reads_storage(entry.path)
    if unsettled or _UNWATCHED.fullmatch(entry.name):
        return []
    return [tool for tool in TOOLS if not re.fullmatch(_REFUSED.get(tool, ""), entry.name)]


def saved_and_loaded(b: Builder, traced: Any) -> Any:
    b.do(torch.jit.save(traced, file := b.let("file", host.io.BytesIO())))
    return b.let("loaded", torch.jit.load(host.io.BytesIO(file.getvalue())))


def _jit(b: Builder, f: Any, inputs: list[Any], others: list[Any]) -> None:
    traced = b.let("traced", torch.jit.trace(f, tuple(inputs), check_trace=False))
    b.observe("traced", traced(*others))
    b.observe("loaded", saved_and_loaded(b, traced)(*others))


def _fx(b: Builder, f: Any, inputs: list[Any], others: list[Any]) -> None:
    graph = b.let("graph", torch.fx.Graph())
    tracer = b.let("tracer", torch.fx.proxy.GraphAppendingTracer(graph))
    proxies = [torch.fx.Proxy(graph.placeholder(f"x{place}"), tracer) for place in range(len(inputs))]
    b.do(graph.output(tracer.create_arg(f(*proxies))))
    b.observe("kinds of node", host.list(host.map(host.operator.attrgetter("op"), graph.nodes)))
    module = b.let("module", torch.fx.GraphModule(torch.nn.Module(), graph))
    b.observe("generated code", module(*inputs))
    b.observe("interpreted", torch.fx.Interpreter(module).run(*others))


def _modes(b: Builder, f: Any, inputs: list[Any], others: list[Any]) -> None:
    with b.within(torch.utils.flop_counter.FlopCounterMode(display=False)):
        counted = b.let("counted", f(*inputs))
    b.observe("under a dispatch mode", counted)
    tagged = b.let("Tagged", host.type("Tagged", (torch.Tensor,), {}))
    result = b.let("tagged", f(others[0].as_subclass(tagged), *others[1:]))
    b.observe("of a subclass", result)
    b.observe("its class", host.list(host.map(host.type, result)), Rule("exact", "structure"))


TOOLS: dict[str, Tool] = {"jit": _jit, "fx": _fx, "modes": _modes}


def cases(name: str, tool: str, id: str, context: Context) -> Iterator[Case]:
    entry, rng = entries(context.oracle)[name], context.rng(id)
    make = OpFunctions(entry, entry.main_dtype, rng)
    rule = Rule(entry.kind, ignore=("strides", "requires_grad"))
    samples = [s for s in small_samples(name, make.dtype, context) if s.tensors and make.is_repeatable(s)]
    samples = [sample for sample in samples if all(data.numel for data in sample.tensors)]
    for index in rng.permutation(len(samples))[: context.by_depth(1, 1, 12)]:
        b, tensors = Builder(), samples[index].tensors
        if (f := make.function(b, samples[index], list(range(len(tensors))), lambda output: True)) is not None:
            inputs = [b.let(f"p{place}", plain(data)) for place, data in enumerate(tensors)]
            TOOLS[tool](b, f, inputs, [b.let(f"q{place}", _scaled(data)) for place, data in enumerate(tensors)])
            yield Case(b.program(), (tool,), rule, "tentative")
    for index in rng.permutation(len(samples))[: context.by_depth(1, 1, 12) * (tool == "jit")]:
        if case := _for_pytorch(make, samples[index], rule):
            yield case


def _for_pytorch(make: OpFunctions, sample: Sample, rule: Rule) -> Case | None:
    """The target saves its trace, and PyTorch runs that."""
    b, reader = Builder(), Builder()
    if (f := make.function(b, sample, list(range(len(sample.tensors))), lambda output: True)) is None:
        return None
    traced = torch.jit.trace(f, tuple(map(plain, sample.tensors)), check_trace=False)
    b.do(torch.jit.save(traced, file := b.let("file", host.io.BytesIO())))
    b.observe("archive", file.getvalue())
    loaded = torch.jit.load(host.io.BytesIO(Sym(Var("archive"))))
    reader.observe("in PyTorch", loaded(*map(_scaled, sample.tensors)))
    return Case(b.program(), ("jit", "readback"), rule, "tentative", readback=reader.program())


def _scaled(data: Data) -> Data:
    """Scaling keeps a sign, an order and a definite matrix."""
    return replace(values.like(data, data.array() * 0.75) if is_inexact(data.dtype) else data, requires_grad=False)
