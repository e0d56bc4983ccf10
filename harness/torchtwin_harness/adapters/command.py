"""A library in any language, driven over JSON Lines. docs/protocol.md is the specification."""

from __future__ import annotations

import base64
import builtins
import inspect
import json
import math
import os
import shlex
import signal
import subprocess
import sys
import weakref
from collections import namedtuple
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from torchtwin_cases import Data, TensorValue, Unsupported

from .facade import DType, Facade, Forwarding, Namespace, Readable

PROTOCOL = 1

_LAYOUT_FACTS = ("strides", "requires_grad")
_METHOD = object()


class _Object(Forwarding):
    """Something that lives in the command's process, known here by a number."""

    def __init__(self, adapter: Command, number: int) -> None:
        vars(self).update(_adapter=adapter, _number=number)
        weakref.finalize(self, adapter.released.add, number)

    def _method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return self._adapter.ask("method", object=self, name=name, args=args, kwargs=kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array"):  # NumPy probes for these, and must hear Python's own refusal
            raise AttributeError(name)
        value = self._adapter.ask("get", object=self, name=name)
        return partial(self._method, name) if value is _METHOD else value

    def __setattr__(self, name: str, value: Any) -> None:
        self._adapter.ask("set", object=self, name=name, value=value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._method("__call__", *args, **kwargs)

    def __enter__(self) -> Any:
        return self._method("__enter__")

    def __exit__(self, *error: object) -> None:
        self._method("__exit__")


class _Tensor(Readable, _Object):
    pass


class _Name(Namespace):
    """A function or a class when it is called, a constant when it is passed, and else a namespace."""

    _adapter: Command

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._adapter.ask("call", name=self._path, args=args, kwargs=kwargs)


class _Broken(Exception):
    """The command ended, or said what the protocol does not allow."""


class Command(Facade):
    """The command is started by the process that first needs it, since workers are forks of the one that made this."""

    def __init__(self, command: str, device: str | None = None) -> None:
        super().__init__(device)
        self.command = command
        self.released: set[int] = set()
        self._objects: weakref.WeakValueDictionary[int, _Object] = weakref.WeakValueDictionary()
        self._found: dict[str, Any] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._owner = 0
        try:
            hello = self._start()
        except (_Broken, OSError, ValueError) as error:
            raise ImportError(str(error)) from None
        finally:
            self._stop()
        self._version = str(hello.get("version", "unknown"))
        # The protocol has no way to ask about memory, versions or warnings.
        unasked = {"aliases", "alias", "version", "warning", "live_tensors", "native_bytes", "leak"}
        self.unobservable = frozenset(unasked.union(hello.get("unobservable", ())))

    @property
    def version(self) -> str:
        return self._version

    @property
    def script_import(self) -> str:
        arguments = ", ".join(repr(word) for word in (self.command, self.device) if word)
        return f"from {__name__} import Command; target = Command({arguments}).module"

    def reset(self) -> None:
        self.ask("reset")

    def find(self, path: str) -> Any:
        if path not in self._found:
            constant = self.ask("lookup", name=path)
            self._found[path] = _Name(self, path) if constant is None else constant
        return self._found[path]

    def make(self, data: Data) -> Any:
        fields: dict[str, Any] = {"dtype": data.dtype, "shape": data.shape, "requires_grad": data.requires_grad}
        strided = data.strides is not None and "strides" not in self.unobservable
        if strided:
            fields |= {"strides": data.strides, "offset": data.offset}
        storage = data.flat() if strided else data.array()
        return self.ask("make", data=base64.b64encode(storage.tobytes()).decode(), **fields)

    def read(self, tensor: Any, values: bool = True) -> TensorValue:
        reply = self.ask("read", object=tensor)
        try:
            strides, requires_grad = (None if key in self.unobservable else reply[key] for key in _LAYOUT_FACTS)
            shape, data = tuple(reply["shape"]), base64.b64decode(reply["data"], validate=True)
            whole = TensorValue(
                reply["dtype"], shape, data, strides if strides is None else tuple(strides), requires_grad
            )
            whole.array()
        except (KeyError, TypeError, ValueError) as error:
            self._die(f"its answer to `read` is not a tensor: {error!r}")
        return whole if values else TensorValue(whole.dtype, shape, None, whole.strides, requires_grad)

    def ask(self, request: str, **fields: Any) -> Any:
        """Send a request and give its value, or raise what the library raised."""
        message = {key: self._encode(value) for key, value in fields.items() if key != "kwargs"}
        if "kwargs" in fields:
            message["kwargs"] = {key: self._encode(value) for key, value in fields["kwargs"].items()}
        try:
            if self._owner != os.getpid():
                self._start()
            reply = self._exchange({"request": request, **message})
            if "value" in reply:
                return self._decode(reply["value"])
            refusal = Unsupported(reply["unsupported"]) if "unsupported" in reply else _exception(**reply["error"])
        except _Broken as error:
            self._die(str(error))
        except (KeyError, TypeError, ValueError) as error:
            self._die(f"its answer to `{request}` breaks the protocol: {error!r}")
        raise refusal

    def _start(self) -> dict[str, Any]:
        self._process = subprocess.Popen(shlex.split(self.command), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._owner = os.getpid()
        hello = self._exchange({"request": "hello", "protocol": PROTOCOL, "device": self.device})
        if not isinstance(hello.get("value"), dict) or hello["value"].get("protocol") != PROTOCOL:
            raise _Broken(f"it does not speak protocol {PROTOCOL}; it answered {hello!r:.200}")
        return dict(hello["value"])

    def _stop(self) -> None:
        if self._process is not None:
            with suppress(BrokenPipeError), self._process:
                self._process.kill()
        self._process, self._owner = None, 0

    def _exchange(self, message: dict[str, Any]) -> dict[str, Any]:
        process = self._process
        assert process and process.stdin and process.stdout
        if self.released:
            message["release"] = [self.released.pop() for _ in range(len(self.released))]
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps(message).encode() + b"\n")
            process.stdin.flush()
        if not (line := process.stdout.readline()):
            code = process.wait()
            raise _Broken(
                f"it was killed by {signal.Signals(-code).name}" if code < 0 else f"it exited with status {code}"
            )
        with suppress(ValueError):
            if isinstance(reply := json.loads(line), dict):
                return reply
        raise _Broken(f"it wrote {line[:80]!r}, which is not a JSON object; standard output is for answers only")

    def _die(self, reason: str) -> NoReturn:
        """Take this process along, so that the harness sees a crash and starts afresh."""
        self._stop()
        print(f"the command failed: {reason}", file=sys.stderr)
        raise SystemExit(1)

    def _encode(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | str):
            return value
        if isinstance(value, int):
            return value if abs(value) < 2**53 else {"$": "int", "value": str(value)}
        if isinstance(value, float):  # tagged, as many parsers cannot tell 2.0 from 2
            return {"$": "float", "value": value if math.isfinite(value) else repr(value)}
        if isinstance(value, list | tuple):
            return [self._encode(item) for item in value]
        if isinstance(value, _Object):
            return {"$": "tensor" if isinstance(value, _Tensor) else "object", "value": value._number}
        if isinstance(value, DType | _Name):
            return {"$": "name", "value": value.name if isinstance(value, DType) else value._path}
        if isinstance(value, dict):
            return {"$": "dict", "value": self._encode(list(value.items()))}
        if isinstance(value, complex):
            return {"$": "complex", "value": self._encode([value.real, value.imag])}
        if isinstance(value, slice):
            return {"$": "slice", "value": self._encode([value.start, value.stop, value.step])}
        if value is ...:
            return {"$": "ellipsis", "value": None}
        raise Unsupported(f"the protocol cannot carry a {type(value).__name__}")

    def _decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._decode(item) for item in value]
        if not isinstance(value, dict) or "$" not in value:
            return value
        tag, content = value["$"], self._decode(value.get("value"))
        if tag in ("tensor", "object"):
            self.released.discard(content)
            if (known := self._objects.get(content)) is None:
                known = self._objects[content] = (_Tensor if tag == "tensor" else _Object)(self, content)
            return known
        if tag == "fields":
            return namedtuple("Result", [name for name, _ in content])(*(item for _, item in content))
        return _UNTAG[tag](content)


_UNTAG: dict[str, Any] = {
    "int": int,
    "float": float,
    "dict": dict,
    "complex": lambda parts: complex(*parts),
    "name": DType,
    "method": lambda _: _METHOD,
}


def _exception(type: str = "RuntimeError", message: str = "") -> Exception:
    """The built-in exception of that name, or else a RuntimeError."""
    kind = getattr(builtins, type, None)
    return (
        kind(message) if inspect.isclass(kind) and issubclass(kind, Exception) else RuntimeError(f"{type}: {message}")
    )
