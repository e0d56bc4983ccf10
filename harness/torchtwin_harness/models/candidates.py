"""The candidate's side: a model in this process or in a worker, and what can be learnt of it besides its results."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from torchtwin_cases.runtime.adapter import Adapter
from torchtwin_cases.tensors import FLOATS, Data

from ..errors import CannotRun
from ..workers.targets import TargetSpec, load_object
from ..workers.worker import Worker
from .errors import folded
from .libraries import Library, library_of
from .names import renamed
from .runner import Answer, Question, Runner


@dataclass(frozen=True)
class Layer:
    kind: str  # its class
    settings: dict[str, Any]  # its plain attributes, such as `eps`
    is_quantized: bool


@dataclass(frozen=True)
class Weight:
    shape: tuple[int, ...]
    fold: np.ndarray


@dataclass(frozen=True)
class Traits:
    label: str
    is_module: bool
    is_compiled: bool
    is_pytorch: bool
    device: str | None  # None for the CPU
    dtypes: frozenset[str]  # of its floating parameters


class Model(Runner):
    """Every method takes and gives plain data, so that it can be called in another process."""

    def traits(self) -> Traits:
        library, model = self.library, self.model
        dtypes = frozenset(map(library.dtype, model.parameters() if self.is_module else ())).intersection(FLOATS)
        home = library.name
        inner = getattr(model, "_orig_mod", model)
        label = getattr(inner, "__name__", type(inner).__name__) + (f" on {home}" if home != "torch" else "")
        is_compiled = hasattr(model, "dynamo_ctx")
        return Traits(
            f"compiled {label}" if is_compiled else label,
            self.is_module,
            is_compiled,
            home == "torch",
            library.adapter.device,
            dtypes,
        )

    def layers(self, names: Sequence[str]) -> dict[str, Layer]:
        """Those of the reference's layers that it has."""
        found = {name: getattr(layer, "_orig_mod", layer) for name in names if callable(layer := self.find(name))}
        return {
            name: Layer(type(layer).__name__, _settings(layer), self._is_quantized(layer))
            for name, layer in found.items()
        }

    def weights(self, names: Sequence[str]) -> dict[str, Weight]:
        """Those of the reference's parameters and buffers that it has."""
        found = {name: self.find(name) for name in names}
        return {
            name: Weight(tuple(tensor.shape), folded(self.library.array(tensor)))
            for name, tensor in found.items()
            if self.library.is_tensor(tensor) and not self._is_packed(tensor)
        }

    def state(self) -> list[list[str]]:
        """The names of its state, with those that are one tensor together."""
        groups: dict[int, list[str]] = {}
        for name, tensor in getattr(self.model, "_orig_mod", self.model).state_dict(keep_vars=True).items():
            groups.setdefault(id(tensor), []).append(name)
        return list(groups.values())

    def load(self, name: str, values: np.ndarray) -> str:
        """Write one of the reference's weights into its counterpart, or say why not."""
        tensor, theirs = self.find(name), renamed(name, self._names)
        if not self.library.is_tensor(tensor):
            return f"the candidate has no tensor {theirs}"
        if tuple(tensor.shape) != values.shape:
            return f"it has shape {list(values.shape)}, and the candidate's {theirs} has {list(tensor.shape)}"
        if self._is_packed(tensor) or (values.dtype.kind == "f") != tensor.is_floating_point():
            return f"it is {values.dtype}, and the candidate's {theirs} is {self.library.dtype(tensor)}"
        with self.library.module.no_grad():
            tensor.copy_(self.library.make(Data.of(values)))
        return ""

    def _is_quantized(self, layer: Any) -> bool:
        if not (self.is_module and hasattr(layer, "named_buffers")):
            return False
        own = (*layer.parameters(recurse=False), *layer.buffers(recurse=False))
        return ".quantized" in type(layer).__module__ or any(self._is_packed(t) and t.ndim > 1 for t in own)

    def _is_packed(self, tensor: Any) -> bool:
        kind = type(tensor)
        is_subclass = "quant" in f"{kind.__module__}.{kind.__name__}".lower()
        return is_subclass or self.library.dtype(tensor).startswith(("int8", "uint8", "qint", "quint", "float8"))


def _settings(layer: Any) -> dict[str, Any]:
    def is_plain(value: Any) -> bool:
        return (
            value is None
            or type(value) in (bool, int, float, str)
            or (type(value) is tuple and all(map(is_plain, value)))
        )

    own = getattr(layer, "__dict__", {})
    return {name: value for name, value in own.items() if not name.startswith("_") and is_plain(value)}


@contextmanager
def open_candidate(
    candidate: Any, target: str | None, dtype: str, names: Mapping[str, str | None], device: str | None, training: bool
) -> Iterator[Model]:
    """`training` is the mode for a model that a factory makes."""
    torch = library_of(None).module
    is_pytorch = isinstance(candidate, torch.nn.Module)
    if not (isinstance(candidate, str) or (is_pytorch and target not in (None, "torch"))):
        yield _local(candidate, library_of(candidate, target, device or _device_of(candidate)), dtype, names)
        return
    with tempfile.TemporaryDirectory() as folder, Worker(TargetSpec(target or "torch", device=device)) as worker:
        if is_pytorch:
            torch.save(candidate, saved := Path(folder, "model.pt"))
        yield cast(Model, _Remote(worker, saved if is_pytorch else candidate, dtype, dict(names), training))


def _device_of(model: Any) -> str | None:
    weights = [*model.parameters(), *model.buffers()] if hasattr(model, "buffers") else []
    return next((str(weight.device) for weight in weights[:1] if weight.device.type != "cpu"), None)


def _local(model: Any, library: Library, dtype: str, names: Mapping[str, str | None]) -> Model:
    if library.adapter.device == "meta":
        raise ValueError("the device meta holds no values to compare")
    if hasattr(model, "get_inputs") and hasattr(model, "run"):
        model = _session_as_function(model, library)
    if not callable(model):
        raise TypeError(f"the candidate must be a model or a function, and is a {type(model).__name__}")
    if library.adapter.device and library.name == "torch":
        from torchtwin_oracle.modes import MasksFromCpu

        return Model(model, library, dtype, names, MasksFromCpu)
    return Model(model, library, dtype, names)


def _session_as_function(session: Any, library: Library) -> Any:
    """An ONNX Runtime session takes arrays by name. What is not a tensor was fixed when the model was exported."""

    def onnx_session(*args: Any, **kwargs: Any) -> Any:
        unnamed = [each.name for each in session.get_inputs() if each.name not in kwargs]
        given = dict(zip(unnamed, filter(library.is_tensor, args))) | kwargs
        return session.run(
            None, {name: library.array(value) for name, value in given.items() if library.is_tensor(value)}
        )

    return onnx_session


def built(factory: str, training: bool) -> tuple[Any, Any]:
    """What a factory gives: the model, in that mode, and its inputs or None."""
    made = load_object(factory)()
    model, inputs = (made[0], made[1:]) if type(made) is tuple else (made, None)
    if hasattr(model, "train"):
        model.train(training)
    return model, inputs


class _Remote:
    """A `Model` in a worker."""

    def __init__(self, worker: Worker, *recipe: Any) -> None:
        self._worker, self._is_lost = worker, False
        self._call("_open", worker.spec.name, *recipe)

    def run(self, question: Question) -> Answer:
        if self._is_lost:
            return Answer(error="its process had ended")
        try:
            answer: Answer = self._call("_ask", "run", question)
        except (pickle.PicklingError, AttributeError) as error:
            return Answer(error=f"its inputs cannot be sent to another process: {error}")
        except CannotRun as error:
            self._is_lost = True
            return Answer(error=str(error.__cause__).strip().splitlines()[-1], crashed=True)
        return answer

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, "_ask", method)

    def _call(self, function: str, *args: Any) -> Any:
        try:
            return pickle.loads(self._worker.call(f"{__name__}:{function}", *args, with_adapter=True))
        except CannotRun as error:
            problem = str(error.__cause__ or error).strip().splitlines()[-1]
            raise CannotRun(f"the candidate failed on {self._worker.spec.name}: {problem}") from error.__cause__


_served: list[Model] = []


def _open(
    adapter: Adapter, target: str, source: str | Path, dtype: str, names: dict[str, str | None], training: bool
) -> None:
    library = library_of(None, target, adapter.device)
    if library.has_modules and hasattr(library.module, "install"):
        library.module.install()  # so that the model's own `import torch` gives this library
    if isinstance(source, Path):
        model = library.module.load(source, weights_only=False)
    else:
        adapter.reset()  # with the seed from which the command makes the reference
        model = built(source, training)[0]
    _served[:] = [_local(model, library, dtype, names)]


def _ask(adapter: Adapter, method: str, *args: Any) -> Any:
    return getattr(_served[0], method)(*args)
