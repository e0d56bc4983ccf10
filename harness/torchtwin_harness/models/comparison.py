"""`compare_models`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from torchtwin_cases.tensors import FLOATS
from torchtwin_reports.layers import Fault, ModelComparison, explained, write_comparison

from . import scripts, weights
from .candidates import Model, open_candidate
from .inputs import Inputs
from .judge import Judge, Ruling
from .libraries import library_of
from .names import renamed
from .runner import Answer, Question, Runner
from .tracing import Node, Tracer, record
from .yardstick import PRECISIONS, coarsest, yardstick

_STEPS = 3


@dataclass(frozen=True)
class Options:
    """docs/your-code.md describes each."""

    names: Mapping[str, str | None]
    copy_weights: bool | weights.Conversion
    target: str | None
    device: str | None
    precision: str | None
    gradients: bool | None
    steps: int | None
    optimizer: tuple[str, dict[str, Any]] | None
    only: str
    seed: int


def compare_models(
    reference: Any,
    candidate: Any,
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    *,
    names: Mapping[str, str | None] | None = None,
    copy_weights: bool | weights.Conversion = False,
    target: str | None = None,
    device: Any = None,
    precision: Any = None,
    gradients: bool | None = None,
    steps: int | None = None,
    optimizer: tuple[str, dict[str, Any]] | None = None,
    only: str = "",
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
) -> ModelComparison:
    """Raise AssertionError, naming the first layer at fault, unless `candidate` computes what `reference` does.

    The reference is a PyTorch module. The candidate is a module of any library, any callable, an ONNX Runtime session,
    or a factory as `file.py:name`. If the reference is in training mode, then gradients, buffers and optimizer steps
    are compared too. docs/your-code.md describes the options.
    """
    __tracebackhide__ = True
    device, precision = (value and str(value).removeprefix("torch.") for value in (device, precision))
    options = Options(names or {}, copy_weights, target, device, precision, gradients, steps, optimizer, only, seed)
    comparison = compared(reference, candidate, args, kwargs, options)
    page = write_comparison(comparison, Path(out)) if out is not None else None
    if comparison.faults:
        raise AssertionError(explained(comparison) + (f"\nReport: {page}" if page else ""))
    if comparison.unchecked:
        warnings.warn(f"compare_models did not check {'; nor '.join(comparison.unchecked)}", stacklevel=2)
    return comparison


def compared(
    model: Any, candidate: Any, args: Any, kwargs: Mapping[str, Any] | None, options: Options
) -> ModelComparison:
    library = library_of(None)
    if not isinstance(model, library.module.nn.Module):
        raise TypeError(
            f"the reference must be a PyTorch module, and is a {type(model).__name__}; see compare_functions"
        )
    model = getattr(model, "_orig_mod", model)
    _validate(model, options, library.module)
    inputs = Inputs.of(library, tuple(args) if isinstance(args, tuple | list) else (args,), dict(kwargs or {}))
    dtypes = [*map(library.dtype, model.parameters()), *(data.dtype for data in inputs.floats), "float32"]
    dtype = next(each for each in dtypes if each in FLOATS)
    reference = Model(model, library, dtype)
    with open_candidate(candidate, options.target, dtype, options.names, options.device, model.training) as other:
        return _compared(reference, other, inputs, dtype, options)


def _validate(model: Any, options: Options, torch: Any) -> None:
    if any(weight.device.type != "cpu" for weight in model.parameters()):
        raise ValueError("the reference must be on the CPU, where it can run in float64; the candidate may be anywhere")
    if options.precision not in (None, *PRECISIONS):
        raise ValueError(f"precision is {options.precision!r}, and must be one of {', '.join(PRECISIONS)}")
    if options.only not in dict(model.named_modules()):
        raise ValueError(f"only is {options.only!r}, and the reference has no such layer")
    known = [f".{name}." for name in (*dict(model.named_modules(remove_duplicate=False)), *model.state_dict())]
    for key in (key for key, theirs in options.names.items() if theirs is not None):
        if not any(f".{key}." in name for name in known):
            raise ValueError(f"names has {key!r}, which is no part of a name in the reference")
    if options.steps is not None and options.steps < 0:
        raise ValueError(f"steps is {options.steps}, and must be 0 or more")
    if (options.steps or options.optimizer) and (options.gradients is False or options.only or options.steps == 0):
        raise ValueError("optimizer steps need the gradients of the whole model, and `steps` of 1 or more")
    if options.optimizer and not (type(options.optimizer) is tuple and hasattr(torch.optim, options.optimizer[0])):
        raise ValueError(f"optimizer is {options.optimizer!r}, and must be such as ('AdamW', {{'lr': 1e-4}})")


def _compared(reference: Model, candidate: Model, inputs: Inputs, dtype: str, options: Options) -> ModelComparison:
    traits = candidate.traits()
    labels = reference.traits().label, traits.label
    if options.copy_weights and (unplaced := _copy_weights(reference, candidate, options)):
        return ModelComparison(*labels, faults=(unplaced,))
    judge = _judge(reference, candidate, dtype, options.precision)
    is_demanded = bool(options.gradients or options.steps or options.optimizer)
    is_due = is_demanded or (options.gradients is None and reference.model.training)
    can_train = traits.is_module or (traits.is_pytorch and any(data.requires_grad for data in inputs.floats))
    if is_demanded and not can_train:
        raise ValueError("the candidate is no module and no input requires a gradient, so there is none to compare")
    gradients = is_demanded or (is_due and can_train and not PRECISIONS[judge.precision].bits)

    root, answer = record(reference, Question("", inputs, options.seed, () if gradients else None))
    _require_values(answer)
    tracer = Tracer(reference, candidate, judge, options.seed, gradients)
    tracer.isolate(root, options.only)
    skips = [node.ruling.skipped for node in root.walk() if node.name == options.only] or ["it is never called"]
    if all(skips):
        raise ValueError(f"{options.only or 'the model'} cannot be compared: {skips[0]}")
    culprits = [node for node in root.walk() if node.ruling.symptom and not node.holds_fault]
    faults = [tracer.fault(node) for node in culprits]

    unchecked = ["gradients, as the candidate is opaque or quantized"] if is_due and not gradients else []
    if names := tracer.uncompared():
        unchecked.append(f"the gradients of weights that the candidate lacks or holds otherwise, such as {names[0]}")
    if gradients and not (faults or options.only):
        steps = _steps(tracer, root, reference.model.training, options)
        unchecked += [f"optimizer steps, as {steps.skipped}"] if steps.skipped else []
        faults += [Fault("", 0, steps.symptom, steps.message)] if steps.symptom else []

    is_plain = traits.is_pytorch and traits.is_module and not (traits.is_compiled or traits.device)
    is_plain &= judge.precision == dtype
    script = _script(faults[0], culprits[0] if culprits and is_plain else None, options) if faults else ""
    layers = tuple(tracer.results(root))
    return ModelComparison(*labels, judge.precision, layers, tuple(faults), tuple(unchecked), script)


def _copy_weights(reference: Model, candidate: Model, options: Options) -> Fault | None:
    if not candidate.traits().is_module:
        raise ValueError("copy_weights needs a candidate that has a state dict")
    convert = options.copy_weights if callable(options.copy_weights) else None
    problems = weights.copy(reference, candidate, options.names, convert)
    message = "some weights could not be placed; map them with `names`, or to None to leave them out"
    return Fault("", 0, "structure", message, tuple(problems)) if problems else None


def _steps(tracer: Tracer, root: Node, is_training: bool, options: Options) -> Ruling:
    usual = _STEPS if is_training or options.optimizer else 0
    if not (count := usual if options.steps is None else options.steps):
        return Ruling()
    ruling = tracer.train(root, count, options.optimizer)
    if ruling.skipped and (options.steps or options.optimizer):
        raise ValueError(f"no optimizer step can be compared: {ruling.skipped}")
    return replace(ruling, message=f"in {count} optimizer steps: {ruling.message}")


def _judge(reference: Model, candidate: Model, dtype: str, given: str | None) -> Judge:
    from torchtwin_oracle.modes import in_float64

    layers = [name for name, _ in reference.model.named_modules()]
    quantized = [name for name, layer in candidate.layers(layers).items() if layer.is_quantized]
    precision = coarsest(dtype, *([given] if given else [*candidate.traits().dtypes, *(["int8"] if quantized else [])]))
    truth = Runner(reference.model, reference.library, dtype, mode=partial(in_float64, dtype), wide=True)
    return Judge(truth, yardstick(reference, dtype, precision, quantized or layers), candidate, precision, not given)


def _require_values(answer: Answer) -> None:
    """A comparison of nothing would pass."""
    if answer.error:
        raise ValueError(f"the reference fails on these inputs: {answer.error}")
    if not any(np.isfinite(answer.values["output", name]).any() for name in answer.outputs):
        raise ValueError("the reference gives no finite number on these inputs, so there is nothing to compare")


def _script(fault: Fault, node: Node | None, options: Options) -> str:
    first = next(iter(node.ruling.measures.values()), None) if node else None
    if first and fault.symptom == "value" and first.candidate > 2 * first.allowed:
        return scripts.by_hand(fault, renamed(fault.layer, options.names) or "", first.allowed)
    return scripts.narrowed(fault, {name: value for name, value in vars(options).items() if name != "copy_weights"})
