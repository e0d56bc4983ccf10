"""The adapter that turns what a program does into requests."""

from __future__ import annotations

import gc
import io
import sys
import warnings
import weakref
from collections import namedtuple
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, NoReturn

import numpy as np

from torchtwin_cases import Data, TensorValue, Unsupported
from torchtwin_cases.observations import Opaque
from torchtwin_cases.runtime.hosts import is_portable
from torchtwin_cases.runtime.interpreter import UnboundVariable

from ..facade import DType, Facade
from . import values
from .connection import Broken, Connection
from .proxies import METHOD, Copy, Name, Remote, RemoteTensor, WeakReference
from .values import from_base64, tagged, to_base64

_LAYOUT_FACTS = ("strides", "requires_grad")
#: By offer, what cannot be observed without it.
_NEEDED_FOR = {"memory": ("alias", "aliases"), "version": ("version",), "warnings": ("warning",)}
_COLLECTOR = {"gc.disable": "stop", "gc.enable": "start", "gc.collect": "run"}
#: A tensor's proxy answers these itself, for scripts. In a program they are the library's.
_SCRIPT_ONLY = frozenset({"as_strided", "untyped_storage", "item", "tolist", "numpy"})


class Command(Facade):
    is_remote = True

    def __init__(self, command: str, device: str | None = None) -> None:
        super().__init__(device)
        self.command = command
        self._connection = Connection(command, device)
        self._released: set[int] = set()
        self._objects: weakref.WeakValueDictionary[int, Remote] = weakref.WeakValueDictionary()
        self._functions: dict[int, Callable[..., Any]] = {}
        self._function_numbers = count()
        self._found: dict[str, Any] = {}
        self._tensor_methods: set[str] = set()
        self._files: list[io.BytesIO] = []
        self._ending: Exception | None = None
        try:
            hello = self._connection.start()
            self.offers = frozenset(hello.get("offers", ()))
            unasked = [name for offer, names in _NEEDED_FOR.items() if offer not in self.offers for name in names]
            self.unobservable = frozenset(unasked).union(hello.get("unobservable", ()))
        except (Broken, OSError, TypeError, ValueError) as error:
            raise ImportError(str(error)) from None
        finally:
            self._connection.stop()
        self._version = str(hello.get("version", "unknown"))

    @property
    def version(self) -> str:
        return self._version

    @property
    def script_import(self) -> str:
        arguments = ", ".join(repr(word) for word in (self.command, self.device) if word)
        return f"from {__package__} import Command; target = Command({arguments}).module"

    def require(self, offer: str) -> None:
        """A worker is sent only what it has offered to understand."""
        if offer not in self.offers:
            raise Unsupported(f"the worker does not offer `{offer}`")

    def reset(self) -> None:
        self._functions.clear()
        self._ending = None
        self.ask("reset")

    def lookup(self, path: str, package: str = "torch") -> Any:
        if package != "torch" and "python" in self.offers:
            return self.find(f"{package}:{path}")
        return super().lookup(path, package)

    def find(self, path: str) -> Any:
        if path not in self._found:
            if "sparse" in path:
                self.require("sparse")
            constant = self.ask("lookup", name=path)
            self._found[path] = Name(self, path) if constant is None else constant
        return self._found[path]

    def host(self, path: str) -> Any:
        if is_portable(path):
            return super().host(path)
        if path == "weakref.ref":
            return self._weak
        if path in _COLLECTOR:
            self.require("collector")
            return partial(self._collector, _COLLECTOR[path])
        if "python" not in self.offers:
            raise Unsupported(f"Python's {path} has no counterpart")
        return lambda *args, **kwargs: self.ask("python", name=path, args=args, kwargs=kwargs)

    def get_attribute(self, owner: Any, name: str) -> Any:
        if not isinstance(owner, RemoteTensor):
            return getattr(owner, name)
        if "to_sparse" in name:
            self.require("sparse")
        if name in self._tensor_methods:  # which saves a request
            return partial(owner._method, name)
        value = owner.__getattr__(name) if name in _SCRIPT_ONLY else getattr(owner, name)
        if type(value) is partial:
            self._tensor_methods.add(name)
        return value

    def operate(self, name: str, operands: list[Any]) -> Any:
        if name.endswith("item") and self.is_tensor(operands[0]) and type(operands[1]) is list:
            operands = [operands[0], (operands[1],), *operands[2:]]  # or `x[[0, 1]]` would travel as `x[0, 1]` does
        return super().operate(name, operands)

    def make(self, data: Data) -> Any:
        fields: dict[str, Any] = {"dtype": data.dtype, "shape": list(data.shape), "requires_grad": data.requires_grad}
        strided = data.strides is not None and "strides" not in self.unobservable
        if strided:
            fields |= {"strides": list(data.strides or ()), "offset": data.offset}
        storage = data.flat() if strided else data.array()
        return self.ask("make", data=to_base64(storage.tobytes()), **fields)

    def read(self, tensor: Any, values: bool = True) -> TensorValue:
        reply = self.ask("read", object=tensor, **({} if values else {"values": False}))
        try:
            strides, requires_grad = (None if key in self.unobservable else reply[key] for key in _LAYOUT_FACTS)
            has_values = values and not reply.get("meta")
            found = TensorValue(
                reply["dtype"],
                tuple(reply["shape"]),
                from_base64(reply["data"]) if has_values else None,
                strides if strides is None else tuple(strides),
                requires_grad,
                reply.get("layout", "strided"),
            )
            if has_values:
                found.array()
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            self._die(f"its answer to `read` is not a tensor: {error!r}")
        return found

    def contents(self, value: Any) -> Any:
        if type(value) is not Remote:
            return value
        self.require("describe")
        return self.ask("describe", object=value)

    def describe(self, value: Any) -> Any:
        return Opaque(value._path.rpartition(".")[2]) if isinstance(value, Name) else super().describe(value)

    def memory(self, tensor: Any) -> Any:
        return self.ask("memory", object=tensor)

    def remember(self, tensor: Any) -> Callable[[], Any]:
        # To hold a tensor changes only when it is freed, which is asked of no worker without weak references.
        return self._weak(tensor) if "weak" in self.offers else lambda: tensor

    def count_tensors(self) -> int:
        self.require("live_tensors")
        return int(self.ask("live_tensors"))

    def count_bytes(self) -> int:
        self.require("native_bytes")
        return int(self.ask("native_bytes"))

    def release(self, proxy: Remote) -> None:
        self._released.add(proxy._number)

    def ask(self, request: str, /, **fields: Any) -> Any:
        """Send a request and give its value, or raise what the library raised."""
        files: list[io.BytesIO] = []
        self._files = files
        message = {"request": request} | {key: self._encode_field(key, value) for key, value in fields.items()}
        try:
            self._send(message)
            while "callback" in (reply := self._receive()):
                self._send({"request": "return", **self._call_back(reply)})
            for warning in reply.get("warnings", ()):
                warnings.warn(values.exception(warning), stacklevel=1)
            for number in reply.get("dropped", ()):
                self._functions.pop(number, None)  # a closure keeps the tensors of its scope alive
            for file, content in zip(files, reply.get("written", ())):
                file.write(from_base64(content or ""))
            if "value" in reply:
                value = self._decode(reply["value"])
                if self._ending is None:
                    return value
            elif self._ending is None:
                self._ending = (
                    Unsupported(reply["unsupported"]) if "unsupported" in reply else values.exception(reply["error"])
                )
        except Broken as error:
            self._die(str(error))
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            self._die(f"its answer to `{request}` breaks the protocol: {error!r}")
        # An exception in a variable would make a cycle with this frame, and keep the request's tensors alive.
        raise self._take_ending()

    def _take_ending(self) -> Exception:
        ending, self._ending = self._ending, None
        assert ending is not None
        return ending

    def _send(self, message: dict[str, Any]) -> None:
        if self._released:
            message["release"] = [self._released.pop() for _ in range(len(self._released))]
        self._connection.send(message)

    def _receive(self) -> dict[str, Any]:
        return self._connection.receive()

    def _call_back(self, call: dict[str, Any]) -> dict[str, Any]:
        function, args = self._functions[call["callback"]], self._decode(call["args"])
        kwargs = {name: self._decode(value) for name, value in call.get("kwargs", {}).items()}
        try:
            return {"value": self._encode(function(*args, **kwargs))}
        except (Unsupported, UnboundVariable) as error:
            self._ending = error  # it ends the case, whatever the library makes of it
            return values.refusal(RuntimeError(error))
        except Exception as error:
            return values.refusal(error)

    def _collector(self, action: str) -> None:
        if action == "run":
            gc.collect()  # a cycle here may hold tensors there
        self.ask("collector", action=action)

    def _weak(self, value: Any) -> Any:
        self.require("weak")
        return WeakReference(self.ask("weak", object=value)) if isinstance(value, Remote) else weakref.ref(value)

    def _die(self, reason: str) -> NoReturn:
        """Take this process along, so that the harness sees a crash and starts afresh."""
        self._connection.stop()
        print(f"the command failed: {reason}", file=sys.stderr)
        raise SystemExit(1)

    def _encode_field(self, key: str, value: Any) -> Any:
        if key == "kwargs":
            return {name: self._encode(item) for name, item in value.items()}
        return self._encode(list(value) if key == "args" else value)

    def _encode(self, value: Any) -> Any:
        if isinstance(value, Remote):
            return tagged("tensor" if isinstance(value, RemoteTensor) else "object", value._number)
        if value is None or isinstance(value, bool | str):
            return value
        if isinstance(value, int | float | complex):
            return values.encode_number(value)
        if isinstance(value, list | tuple):
            if type(value) is tuple and [type(item) for item in value] == [str, RemoteTensor]:
                self.require("tuples")  # an optimizer tells a named parameter by its being a tuple
            items = [self._encode(item) for item in value]
            return tagged("tuple", items) if isinstance(value, tuple) and "tuples" in self.offers else items
        if isinstance(value, DType | Name):
            return tagged("name", value.name if isinstance(value, DType) else value._path)
        if isinstance(value, dict):
            return tagged("dict", self._encode([list(pair) for pair in value.items()]))
        if isinstance(value, slice):
            return tagged("slice", self._encode([value.start, value.stop, value.step]))
        if value is ...:
            return tagged("ellipsis")
        if isinstance(value, np.generic):
            return self._encode(value.item())
        if isinstance(value, bytes):
            self.require("bytes")
            return tagged("bytes", to_base64(value))
        if isinstance(value, io.BytesIO):
            self.require("bytes")
            self._files.append(value)
            return tagged("file", to_base64(value.getvalue()[value.tell() :]))
        if callable(value) and not isinstance(value, type):
            self.require("callbacks")
            self._functions[number := next(self._function_numbers)] = value
            return tagged("function", number)
        raise Unsupported(f"the protocol cannot carry a {type(value).__name__}")

    def _decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._decode(item) for item in value]
        if not isinstance(value, dict) or "$" not in value:
            return value
        tag, content = value["$"], self._decode(value.get("value"))
        if tag in ("tensor", "object"):
            if (known := self._objects.get(content)) is None:
                known = self._objects[content] = (RemoteTensor if tag == "tensor" else Remote)(self, content)
            self._released.discard(content)  # last, since an earlier proxy may be collected at any time
            return known
        return _UNTAG[tag](content)


_UNTAG = values.PLAIN | {
    "dict": Copy,
    "name": DType,
    "method": lambda _: METHOD,
    "fields": lambda pairs: namedtuple("Result", [name for name, _ in pairs])(*(item for _, item in pairs)),
}
