"""A worker around a Python library with PyTorch's API. It has all of docs/protocol.md, and is the model for others.

torchtwin check --target-command "python -m torchtwin_harness.adapters.command.python_worker mylib"
"""

from __future__ import annotations

import gc
import inspect
import io
import json
import operator
import os
import sys
import warnings
import weakref
from collections.abc import Mapping
from typing import Any, TextIO

import numpy as np

from torchtwin_cases import Adapter, Data, Unsupported

from ...workers.targets import TargetSpec, load_adapter
from . import values
from .connection import PROTOCOL
from .values import from_base64, tagged, to_base64

OFFERS = [
    *("delete", "memory", "version", "weak", "callbacks", "bytes", "collector", "live_tensors", "native_bytes"),
    *("sparse", "warnings", "tuples", "describe", "python"),
]
_BUILTINS: dict[str, Any] = {"__len__": len, "__iter__": iter, "__next__": next}
_COLLECTOR: dict[str, Any] = {"stop": gc.disable, "start": gc.enable, "run": gc.collect}


class Requests:
    """A method for each request, which takes the request's fields."""

    library: Adapter

    def __init__(self, target: str) -> None:
        self.target = target

    def hello(self, protocol: int, device: str | None) -> Any:
        self.library = load_adapter(TargetSpec(self.target, device=device))
        gc.freeze()  # collections, and counts of live tensors, need not look at what the import made
        unobservable = sorted(self.library.unobservable)
        return {"protocol": PROTOCOL, "version": self.library.version, "unobservable": unobservable, "offers": OFFERS}

    def reset(self) -> None:
        gc.enable()
        self.library.reset()

    def make(self, dtype: str, shape: list[int], data: str, strides: list[int] | None = None, **rest: Any) -> Any:
        steps = None if strides is None else tuple(strides)
        return self.library.make(Data(dtype, tuple(shape), from_base64(data), steps, **rest))

    def read(self, object: Any, values: bool = True) -> Any:
        found = self.library.read(object, values)
        return vars(found) | {"data": to_base64(found.data or b""), "meta": values and found.data is None}

    def lookup(self, name: str) -> Any:
        return found if type(found := self.named(name)) in (int, float) else None

    def call(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return self.library.call(self.named(name), args, kwargs)

    def get(self, object: Any, name: str) -> Any:
        return self.library.get_attribute(object, name)

    def set(self, object: Any, name: str, value: Any) -> None:
        self.library.set_attribute(object, name, value)

    def method(self, object: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if name in _BUILTINS:
            return _BUILTINS[name](object)
        if name == "__exit__":
            return object.__exit__(None, None, None)
        # An operator does more than its method: it falls back on the other operand, or refuses with a TypeError.
        if name.startswith("__") and name != "__call__":
            if hasattr(operator, name):
                return self.library.operate(name, [object, *args])
            if name.startswith("__r") and hasattr(operator, f"__{name[3:]}") and not self.library.is_tensor(args[0]):
                return self.library.operate(f"__{name[3:]}", [*args, object])
        return self.library.call(self.get(object, name), args, kwargs)

    def delete(self, object: Any, name: str) -> None:
        delattr(object, name)

    def memory(self, object: Any) -> Any:
        return self.library.memory(object)

    def weak(self, object: Any) -> Any:
        return weakref.ref(object)

    def collector(self, action: str) -> None:
        _COLLECTOR[action]()

    def live_tensors(self) -> int:
        return self.library.count_tensors()

    def native_bytes(self) -> int:
        return self.library.count_bytes()

    def describe(self, object: Any) -> Any:
        return object

    def python(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return self.library.host(name)(*args, **kwargs)

    def named(self, name: str) -> Any:
        package, _, path = name.rpartition(":")
        return self.library.lookup(path, package or "torch")


class Worker:
    """Reads requests, and keeps the objects that the harness holds."""

    def __init__(self, requests: Requests, answers: TextIO) -> None:
        self.requests, self.answers = requests, answers
        self.objects: dict[int, Any] = {}
        self.files: list[tuple[io.BytesIO, bytes]] = []  # of this request, each with what it held
        self.warned: list[dict[str, str]] = []
        self.dropped: list[int] = []

    def serve(self) -> Any:
        """Answer requests, up to the `return` that ends a callback."""
        for line in sys.stdin:
            message = json.loads(line)
            request, released = message.pop("request"), message.pop("release", ())
            returned = self.decode(message.get("value")) if request == "return" else None
            for number in released:
                del self.objects[number]
            if request == "return":
                if "error" in message:
                    raise values.exception(message["error"])
                return returned
            self.write(self.answer(request, message))
        os._exit(0)

    def write(self, message: dict[str, Any]) -> None:
        print(json.dumps(message), file=self.answers, flush=True)

    def answer(self, request: str, message: dict[str, Any]) -> dict[str, Any]:
        files: list[tuple[io.BytesIO, bytes]] = []
        self.files = files
        modules = len(sys.modules)
        try:
            if not hasattr(self.requests, request):
                raise Unsupported(f"the request {request} is missing")
            value = getattr(self.requests, request)(**{key: self.decode(item) for key, item in message.items()})
            if request == "get" and inspect.isroutine(value):
                value = tagged("method")
            elif request not in ("hello", "read"):
                value = self.encode(value, opened=request == "describe")
            answer = {"value": value}
        except Exception as error:
            answer = values.refusal(error)
        if len(sys.modules) > modules:
            gc.freeze()
        if files:
            answer["written"] = [
                to_base64(file.getvalue()) if file.getvalue() != given else None for file, given in files
            ]
        if self.warned:
            answer["warnings"], self.warned = self.warned, []
        if self.dropped:
            answer["dropped"] = [self.dropped.pop() for _ in range(len(self.dropped))]
        return answer

    def function(self, number: int) -> Any:
        def call_back(*args: Any, **kwargs: Any) -> Any:
            named = {name: self.encode(value) for name, value in kwargs.items()}
            self.write({"callback": number, "args": [self.encode(value) for value in args], "kwargs": named})
            return self.serve()

        weakref.finalize(call_back, self.dropped.append, number)
        return call_back

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "$" not in value:
            return {name: self.decode(item) for name, item in value.items()}
        match value["$"], self.decode(value["value"]):
            case "tensor" | "object", number:
                return self.objects[number]
            case "name", name:
                return self.requests.named(name)
            case "function", number:
                return self.function(number)
            case "file", content:
                self.files.append((io.BytesIO(given := from_base64(content)), given))
                return self.files[-1][0]
            case tag, content:
                return values.PLAIN[tag](content)

    def encode(self, value: Any, opened: bool = False) -> Any:
        """A list or a dict stays here, where a program can change it, until `describe` opens it."""
        library = self.requests.library
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or type(value) in (bool, str):
            return value
        if type(value) in (int, float, complex):
            return values.encode_number(value)
        if type(value) is bytes:
            return tagged("bytes", to_base64(value))
        if type(value) is tuple or (opened and isinstance(value, list | tuple | range)):
            items = [self.encode(item, opened) for item in value]
            names = getattr(value, "_fields", None) or getattr(value, "__match_args__", None)
            return tagged("fields", list(zip(names, items))) if names else tagged("tuple", items)
        if opened and isinstance(value, Mapping):
            return tagged("dict", [[self.encode(part, opened) for part in pair] for pair in value.items()])
        if opened and isinstance(value, np.ndarray | set | frozenset):
            raise Unsupported(f"the protocol cannot carry a {type(value).__name__}")
        is_tensor = library.is_tensor(value)
        if (opened and not is_tensor) or type(value).__name__ in ("dtype", "layout", "memory_format"):
            return tagged("name", library.describe(value).name)
        self.objects[id(value)] = value
        return tagged("tensor" if is_tensor else "object", id(value))


def main(target: str = "torch") -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the library prints is no answer
    worker = Worker(Requests(target), answers)
    warnings.simplefilter("always")
    warnings.showwarning = lambda message, kind, *_, **__: worker.warned.append(values.describe_class(kind, message))
    worker.serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
