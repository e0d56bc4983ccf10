"""`compare_functions`."""

from __future__ import annotations

import importlib
import os
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timezone
from typing import Any

from torchtwin_cases.suite import DEPTHS
from torchtwin_cases.tensors import DTYPES, FLOATS, is_inexact
from torchtwin_reports import Finding, Library, Result, Run, write_reports
from torchtwin_reports.text import counted, one_line, script_or_pointer

from ..judging.trials import Trial
from ..workers.forked import ForkedWorker, LocalWorker
from ..workers.worker import Worker
from .behaviour import Behaviour, Held
from .example import Example
from .findings import findings
from .inputs import Inputs
from .limits import Limits, Sizes, Values
from .programs import Demands
from .search import Search, failures
from .sides import Callables
from .subject import FUNCTION, Subject, binding, title
from .tolerance import user_tolerance
from .variations import AXES

_SYMPTOMS = (
    *("value", "gradient", "second_gradient", "mutation", "alias", "state", "leak"),
    *("dtype", "strides", "exception"),
)
_SECONDS, _COMPILING_SECONDS = 20.0, 300.0


def compare_functions(
    reference: Callable[..., Any],
    candidate: Callable[..., Any],
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    *,
    device: Any = None,
    dtypes: Sequence[Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    ignore: Collection[str] = (),
    sizes: Sizes | None = None,
    values: Values | None = None,
    depth: str = "standard",
    seed: int = 0,
    timeout: float | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Run:
    """Raise AssertionError, with scripts, unless `candidate` does what `reference` does on calls like this one.

    Sizes, layouts, dtypes and values are varied. The result's `not_run` says what could not be checked.
    docs/your-code.md describes the options.
    """
    __tracebackhide__ = True
    torch, started = importlib.import_module("torch"), time.monotonic()
    _validate(reference, candidate, ignore, depth, timeout)
    example = Example(torch, reference, tuple(args) if isinstance(args, tuple | list) else (args,), kwargs or {})
    demands = Demands(asked := _dtypes(dtypes, example.dtype), ignore, user_tolerance(rtol, atol))
    others = [each for each in FLOATS if each not in asked and dtypes is None and example.dtype in FLOATS]
    limits, device = Limits(example.sample, sizes, values), str(device or example.device or "cpu")
    ours, theirs = _workers(torch, reference, candidate, example, device, timeout)
    with ours, theirs:
        sides = Callables(ours, theirs, limits, demands)
        behaviour = Behaviour(example, _held(torch, reference, candidate), sides.ask)
        inputs = Inputs(example.sample, behaviour.accepts, limits, seed)
        search = Search(behaviour, inputs, sides, demands, DEPTHS.index(depth) + 1)
        search.run([*asked, *others])
        by_id = {f"functions/{title(candidate)}/{dtype}": trials for dtype, trials in search.trials.items()}
        named = {"reference": reference, "candidate": candidate, **example.constants}
        prelude = "\n".join(binding(name, value, torch) for name, value in named.items())
        found = [each for id, trials in by_id.items() for each in findings(id, failures(trials), sides, prelude)]
    run = Run(
        Library(title(candidate), device=device),
        Library(title(reference)),
        tuple(_result(id, trials) for id, trials in by_id.items()),
        tuple(found),
        seed,
        depth,
        started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        seconds=time.monotonic() - started,
        axes=dict(Counter(axis for trials in by_id.values() for trial in trials for axis in trial.case.axes)),
        generated=sum(map(len, by_id.values())),
        not_run=search.unchecked,
    )
    page = write_reports(run, out) if out is not None else None
    if found:
        raise AssertionError("\n".join([*map(_explained, found), *([f"Report: {page}"] if page else [])]))
    if "gradients" in run.not_run:
        warnings.warn(f"compare_functions compared no gradient: {run.not_run['gradients']}", stacklevel=2)
    return run


def _validate(reference: Any, candidate: Any, ignore: Collection[str], depth: str, timeout: float | None) -> None:
    if not (callable(reference) and callable(candidate)):
        raise TypeError("the reference and the candidate must both be callable")
    if isinstance(ignore, str) or set(ignore) - {*_SYMPTOMS, *AXES}:
        raise ValueError(f"ignore is {ignore!r}, and must be a list of some of {', '.join((*_SYMPTOMS, *AXES))}")
    if depth not in DEPTHS:
        raise ValueError(f"depth is {depth!r}, and must be one of {', '.join(DEPTHS)}")
    if timeout is not None and not 0 < timeout < 1e8:
        raise ValueError(f"timeout is {timeout}, and must be a positive number of seconds")


def _dtypes(given: Sequence[Any] | None, own: str) -> list[str]:
    if given is None:
        return [own]
    fitting = [
        dtype
        for dtype in DTYPES
        if is_inexact(dtype) == is_inexact(own) and (dtype == own or "bool" not in (dtype, own))
    ]
    names = [str(each).removeprefix("torch.") for each in given] if isinstance(given, list | tuple | set) else []
    if not names or set(names) - set(fitting):
        raise ValueError(f"dtypes is {given!r}, and for this example must be a list of some of {', '.join(fitting)}")
    return list(dict.fromkeys(names))


def _workers(
    torch: Any, reference: Any, candidate: Any, example: Example, device: str, timeout: float | None
) -> list[Worker]:
    try:
        torch.zeros(1, device=device).item()
    except Exception as error:
        raise ValueError(f"the device {device!r} cannot hold a tensor's values: {one_line(str(error))}") from None
    is_cpu = torch.device(device).type == "cpu"
    drawn_in = example.dtype if example.dtype in FLOATS else "float32"
    subjects = {
        "the reference": Subject(torch, {FUNCTION: reference, **example.constants}, None, drawn_in),
        "the candidate": Subject(torch, {FUNCTION: candidate, **example.constants}, None if is_cpu else device),
    }
    if not is_cpu:
        if timeout:
            raise ValueError("on a device the functions run in this process, where no timeout can end them")
        return [LocalWorker(name, subject) for name, subject in subjects.items()]
    importlib.import_module("torch.fx.experimental.symbolic_shapes")  # once, and not in each fork's first backward pass
    seconds = timeout or (_COMPILING_SECONDS if "torch._dynamo" in sys.modules else _SECONDS)
    return [ForkedWorker(name, subject, seconds) for name, subject in subjects.items()]


def _held(torch: Any, *callables: Any) -> Held:
    modules = [getattr(each, "_orig_mod", each) for each in callables if isinstance(each, torch.nn.Module)]
    if len(modules) < 2:
        return Held(modules=len(modules))

    def common(listed: Callable[[Any], Iterable[tuple[str, Any]]]) -> dict[str, Any]:
        ours, theirs = (dict(listed(module)) for module in modules)
        return {name: each for name, each in ours.items() if name in theirs and theirs[name].shape == each.shape}

    trained = [name for name, each in common(torch.nn.Module.named_parameters).items() if each.requires_grad]
    return Held(tuple(trained), tuple(common(torch.nn.Module.named_buffers)), modules=2)


def _result(id: str, trials: list[Trial]) -> Result:
    return Result(id, dict(Counter(trial.verdict.status for trial in trials if trial.verdict.status != "discarded")))


def _explained(finding: Finding) -> str:
    where = f" on {', '.join(finding.axes)}" if finding.axes else ""
    doubt = "" if finding.confirmed else "; it does not fail alone, so it depends on chance or on earlier calls"
    return f"{finding.symptom} in {counted(finding.cases, 'case')}{where}{doubt}\n{script_or_pointer(finding.script)}"
