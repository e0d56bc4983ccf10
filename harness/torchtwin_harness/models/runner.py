"""One side of a comparison: a model, which runs any of its layers on given inputs and is left as it was."""

from __future__ import annotations

import dataclasses
import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np

from torchtwin_cases.program import Lib
from torchtwin_cases.runtime.probes import upstream
from torchtwin_cases.tensors import FLOATS, Data, is_inexact

from .errors import folded
from .inputs import Inputs
from .libraries import Library
from .names import locate, renamed

Kind = Literal["output", "gradient", "buffer", "step"]
#: One call of a layer: its name, and how many calls of it came before.
Call = tuple[str, int]


@dataclass(frozen=True)
class Training:
    steps: int
    optimizer: str
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Question:
    """Every name is the reference's."""

    layer: str
    inputs: Inputs
    seed: int
    parameters: tuple[str, ...] | None = None  # whose gradients to give; None for no backward pass
    buffers: tuple[str, ...] = ()
    watched: tuple[str, ...] = ()  # layers whose outputs to give, and the gradients of those
    training: Training | None = None  # give the parameters after these steps, in place of their gradients
    settings: Mapping[str, Any] = field(default_factory=dict)  # attributes that the layer has meanwhile
    compiled: bool = False  # compile the layer as the whole model was


@dataclass
class Answer:
    values: dict[tuple[Kind, str], np.ndarray] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)  # the dtype of each that is not inside an object
    forward: dict[Call, np.ndarray] = field(default_factory=dict)
    backward: dict[Call, np.ndarray] = field(default_factory=dict)
    error: str = ""
    crashed: bool = False


class Runner:
    """`dtype` is the reference's. Inputs of that dtype are given to a layer in the dtype of its weights."""

    def __init__(
        self,
        model: Any,
        library: Library,
        dtype: str,
        names: Mapping[str, str | None] | None = None,
        mode: Callable[[], AbstractContextManager[Any]] = nullcontext,
        wide: bool = False,
    ) -> None:
        self.model, self.library, self._dtype = model, library, dtype
        self._names, self._mode, self._wide = names or {}, mode, wide
        self.is_module = library.has_modules and isinstance(model, library.module.nn.Module)

    def find(self, name: str) -> Any:
        return locate(self.model, renamed(name, self._names))

    def run(self, question: Question) -> Answer:
        answer = Answer()
        try:
            with warnings.catch_warnings(), ExitStack() as stack:
                warnings.simplefilter("ignore")
                self._run(question, answer, stack)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            return Answer(error=f"{type(error).__name__}: {error} ({place.filename}:{place.lineno})")
        return answer

    def _run(self, question: Question, answer: Answer, stack: ExitStack) -> None:
        layer = self.find(question.layer)
        if self.library.has_modules:
            stack.enter_context(self._undisturbed(layer, question))
        for name in question.watched:
            if hasattr(watched := self.find(name), "register_forward_hook"):
                stack.callback(watched.register_forward_hook(partial(self._watch, answer, Counter(), name)).remove)
        parameters = {name: found for name in question.parameters or () if (found := self.find(name)) is not None}
        call = self.model.dynamo_ctx(layer) if question.compiled else layer
        if training := question.training:
            kind = getattr(self.library.module.optim, training.optimizer)
            optimizer = kind([*{id(each): each for each in parameters.values()}.values()], **training.options)
            for _ in range(training.steps):
                optimizer.zero_grad()
                self._pass(call, layer, question, Answer())
                optimizer.step()
            optimizer.zero_grad()
        leaves = self._pass(call, layer, question, answer)
        for name, tensor in (parameters | leaves).items():
            if training and name in parameters:
                answer.values["step", name] = folded(self.library.array(tensor))
            elif not training and tensor.grad is not None:
                answer.values["gradient", name] = folded(self.library.array(tensor.grad))
        for name in question.buffers:
            if self.library.is_tensor(buffer := self.find(name)):
                answer.values["buffer", name] = folded(self.library.array(buffer))

    def _pass(self, call: Any, layer: Any, question: Question, answer: Answer) -> dict[str, Any]:
        """Forward, and backward if asked. It gives the inputs that have gradients."""
        library, differentiates = self.library, question.parameters is not None
        dtype = "float64" if self._wide else self.dtype_of(layer) or self.dtype_of(self.model) or self._dtype
        parts = [self._made(part, dtype, differentiates) for part in question.inputs.parts]
        tensors = [part for part in parts if library.is_tensor(part)]
        leaves = {f"input {i}": each for i, each in enumerate(tensors) if differentiates and each.requires_grad}
        # A layer may write to its input, which a leaf would refuse.
        args, kwargs = question.inputs.filled([p.clone() if any(p is x for x in leaves.values()) else p for p in parts])
        with self._mode():
            result = call(*args, **kwargs)
        outputs = dict(self._tensors(result, "output", False))
        answer.outputs = {name: library.dtype(tensor) for name, tensor in outputs.items()}
        for name, tensor in self._tensors(result, "output", True):
            answer.values["output", name] = library.array(tensor).copy()
        pulled = [(i, each) for i, each in enumerate(outputs.values()) if getattr(each, "requires_grad", False)]
        if differentiates and pulled:
            pulls = [upstream(library.adapter, each, (question.seed + i) % 2**32) for i, each in pulled]
            # The weights inside an opaque callable are out of reach, so their gradients could not be put back.
            only = None if self.is_module else list(leaves.values())
            library.module.autograd.backward([each for _, each in pulled], pulls, inputs=only)
        return leaves

    def _made(self, part: Any, dtype: str, differentiates: bool) -> Any:
        library = self.library
        if type(part) is Data:
            is_cast = part.dtype == self._dtype or (self._wide and part.dtype in FLOATS)
            data = part.to(dtype) if is_cast else part
            return library.make(dataclasses.replace(data, requires_grad=data.requires_grad and differentiates))
        if type(part) is not Lib:
            return part
        if part.path == "device":
            return library.module.device(library.adapter.device or "cpu")
        return library.adapter.lookup(dtype if part.path == self._dtype else part.path)

    def dtype_of(self, layer: Any) -> str | None:
        """That of its first floating weight."""
        weights = layer.parameters() if self.is_module and hasattr(layer, "parameters") else ()
        return next((dtype for dtype in map(self.library.dtype, weights) if dtype in FLOATS), None)

    def _tensors(self, value: Any, name: str, in_objects: bool, depth: int = 0) -> Iterator[tuple[str, Any]]:
        """The tensors in a result, each by its place. `in_objects` looks inside such things as a cache too."""
        items: Any = ()
        if self.library.is_tensor(value):
            yield name, value
        elif type(value) in (bool, int, float):
            yield name, np.asarray(value)
        elif isinstance(value, Mapping):
            items = [(f"{name}[{key!r}]", item) for key, item in value.items()]
        elif isinstance(value, list | tuple):
            items = [(f"{name}[{index}]", item) for index, item in enumerate(value)]
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            items = [(f"{name}.{each.name}", getattr(value, each.name)) for each in dataclasses.fields(value)]
        elif hasattr(value, "__dict__") and not callable(value) and depth < 6 and (in_objects or not depth):
            items = [(f"{name}.{key}", item) for key, item in vars(value).items() if not np.isscalar(item)]
        for place, item in items:
            yield from self._tensors(item, place, in_objects, depth + 1)

    def _watch(self, answer: Answer, counts: Counter[str], name: str, _: Any, __: Any, result: Any) -> None:
        library, call = self.library, (name, counts[name])
        counts[name] += 1
        tensors = (each for _, each in self._tensors(result, "", False) if is_inexact(library.dtype(each)))
        if (tensor := next(tensors, None)) is None:
            return

        def keep(place: dict[Call, np.ndarray], value: Any) -> None:
            if value is not None:
                place[call] = folded(library.array(value))

        keep(answer.forward, tensor)
        if getattr(tensor, "grad_fn", None) is not None:
            tensor.register_hook(partial(keep, answer.backward))

    @contextmanager
    def _undisturbed(self, layer: Any, question: Question) -> Iterator[None]:
        """Seed the generator and set the grad mode. Afterwards put back all that a run changes."""
        torch = self.library.module
        with ExitStack() as stack:
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(question.seed)
            stack.enter_context(torch.enable_grad() if question.parameters is not None else torch.no_grad())
            if inductor := sys.modules.get("torch._inductor.config") if hasattr(self.model, "dynamo_ctx") else None:
                stack.enter_context(inductor.patch(fallback_random=True))  # or it would draw masks of its own
            for name, value in question.settings.items():
                stack.callback(setattr, layer, name, getattr(layer, name))
                setattr(layer, name, value)
            if isinstance(layer, torch.nn.Module):
                self._set_aside(layer, question, stack)
            yield

    def _set_aside(self, layer: Any, question: Question, stack: ExitStack) -> None:
        # A layer may bind a new tensor to a buffer's name, as well as write to the old one.
        for module in layer.modules():
            for name, buffer in module.named_buffers(recurse=False):
                stack.callback(setattr, module, name, buffer)
        for tensor in (*layer.buffers(), *(layer.parameters() if question.training else ())):
            stack.callback(setattr, tensor, "data", tensor.data)
            is_widened = self._wide and not tensor.requires_grad and tensor.is_floating_point()
            tensor.data = tensor.data.double().clone() if is_widened else tensor.data.clone()
        for parameter in layer.parameters() if question.parameters is not None else ():
            stack.callback(setattr, parameter, "grad", parameter.grad)
            parameter.grad = None
