"""How the interpreter speaks to a library. The base class serves any module with PyTorch's API."""

from __future__ import annotations

import gc
import importlib
import importlib.metadata
import operator
import os
import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any

import numpy as np

from ..observations import Opaque, Outcome
from ..program import Program
from ..tensors import Data, TensorValue, carrier
from . import allocator
from .hosts import host_object


class Unsupported(Exception):
    """The library lacks a name, a dtype or a feature that the program needs."""


class Unmapped(Unsupported):
    """The adapter cannot say this to the library, which may well have it."""


class Adapter:
    """Override what your library spells differently. Translate spelling; never repair behaviour.

    The base class needs `Tensor`, `from_numpy`, and a tensor's `clone`, `numpy`, `dtype` and `shape`; for strided
    inputs `as_strided`, for bfloat16 `to`, and for gradients `requires_grad_` and `detach`.
    """

    #: What the library cannot tell: `strides`, `requires_grad`, `exception_type`, or a symptom or a probe by name.
    unobservable: frozenset[str] = frozenset()
    #: What the library does not offer: patterns of ids, such as `ops/*/float64`, each with the reason.
    not_offered: Mapping[str, str] = MappingProxyType({})
    #: The library's own relative and absolute tolerance, by pattern of ids. The first that matches holds.
    tolerances: Mapping[str, tuple[float, float]] = MappingProxyType({})
    #: The least time that one case is given, in seconds, for a library that compiles.
    timeout: float = 0.0
    #: Whether the library has an API of its own. Findings about mere conventions then rank after its faults.
    has_own_conventions = False
    #: Whether the library lives in another process than the programs that use it.
    is_remote = False

    def __init__(self, module: Any, device: str | None = None) -> None:
        self.module = module
        self.device = device

    @staticmethod
    def of(module: Any) -> Adapter:
        """For a finding's script: the adapter behind a stand-in for `torch`, or one for a real module."""
        return getattr(module, "_adapter", None) or Adapter(module)

    @property
    def version(self) -> str:
        """The library's; or for a back end that registers its device from another package, that package's."""
        own = _version(self.module)
        package = getattr(self._device_module(), "__name__", "").partition(".")[0]
        if package in sys.modules and not package.startswith("_") and sys.modules[package] is not self.module:
            return f"{_version(sys.modules[package])} ({package}, with {self.module.__name__} {own})"
        return own

    def _device_module(self) -> Any:
        """Such as `torch.cuda`."""
        return vars(self.module).get(self.device.partition(":")[0]) if self.device else None

    @property
    def script_import(self) -> str:
        """The lines with which a script binds the name `target` to something with PyTorch's API."""
        placing = f"\ntarget.set_default_device({self.device!r})" if self.device else ""
        return f"import {self.module.__name__} as target{placing}"

    def run(self, program: Program, interpret: Callable[[Program], Outcome]) -> Outcome:
        """Run one program, from the library's default state."""
        self.reset()
        return interpret(program)

    def reset(self) -> None:
        """Undo what an earlier program may have left in global settings."""
        library = self.module
        with suppress(AttributeError):
            library.set_grad_enabled(True)
        with suppress(AttributeError):
            library.set_default_dtype(library.float32)
        with suppress(AttributeError):
            library.default_generator.manual_seed(0)
        if self.device:
            library.set_default_device(self.device)

    def package(self, name: str) -> Any:
        """The library's counterpart of `torch`, or of a companion: `torchvision` is its submodule `vision`."""
        if name == "torch":
            return self.module
        own = self.module.__name__
        try:
            return importlib.import_module(name if own == "torch" else f"{own}.{name.removeprefix('torch')}")
        except ImportError as error:
            raise Unsupported(f"{name} is missing: {error}") from None

    def lookup(self, path: str, package: str = "torch") -> Any:
        """The object that PyTorch calls `path`."""
        found = self.package(package)
        for name in filter(None, path.split(".")):
            try:
                found = getattr(found, name)
            except AttributeError:
                try:
                    found = importlib.import_module(f"{found.__name__}.{name}")
                except (ImportError, AttributeError):
                    raise Unsupported(f"{package}.{path} is missing") from None
        return found

    def host(self, path: str) -> Any:
        """A name of Python's own, such as `gc.collect`, as it bears on the library's objects."""
        return host_object(path)

    def get_attribute(self, owner: Any, name: str) -> Any:
        try:
            return getattr(owner, name)
        except AttributeError:
            if self.is_tensor(owner) and not hasattr(type(owner), name):
                raise Unsupported(f"Tensor.{name} is missing") from None
            raise

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        setattr(owner, name, value)

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs)

    def operate(self, name: str, operands: list[Any]) -> Any:
        """Apply the function of the `operator` module that is called `name`, `setitem` included."""
        return getattr(operator, name)(*operands)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, self.module.Tensor)

    def make(self, data: Data) -> Any:
        """A new leaf tensor that owns its memory."""
        flat = data.flat().copy()
        tensor = self.module.from_numpy(flat if data.strides is not None else flat.reshape(data.shape))
        # Either call leaves NumPy's memory behind, which could not be resized.
        tensor = tensor.clone() if carrier(data.dtype) == data.dtype else tensor.to(self.lookup(data.dtype))
        if self.device:
            tensor = tensor.to(self.device)
        if data.strides is not None:
            tensor = tensor.as_strided(data.shape, data.strides, data.offset).detach()
        elif not flat.size and "strides" not in self.unobservable:
            with suppress(Unsupported):  # NumPy gives empty arrays other strides
                tensor = self.lookup("empty")(data.shape, dtype=tensor.dtype)
        return tensor.requires_grad_() if data.requires_grad else tensor

    def read(self, tensor: Any, values: bool = True) -> TensorValue:
        """A snapshot of a tensor, which must leave the tensor as it is."""
        dtype = str(tensor.dtype).rpartition(".")[2]
        layout = str(getattr(tensor, "layout", "strided")).rpartition(".")[2]
        # Another library's `layout` may mean something else, such as the order of an image's dimensions.
        layout = layout if layout.startswith(("sparse", "_mkldnn", "jagged")) else "strided"
        requires_grad = None if "requires_grad" in self.unobservable else bool(tensor.requires_grad)
        strides = tuple(tensor.stride()) if layout == "strided" and "strides" not in self.unobservable else None
        shape, data = tuple(tensor.shape), None
        if values and not getattr(tensor, "is_meta", False):
            plain = tensor.detach() if requires_grad else tensor
            plain = plain if layout == "strided" else plain.to_dense()
            plain = plain.cpu() if self.device else plain
            # PyTorch pins the size of a storage that NumPy has seen, so NumPy sees a copy.
            plain = plain.clone() if carrier(dtype) == dtype else plain.to(self.lookup(carrier(dtype)))
            data = np.asarray(plain.numpy()).tobytes()
        return TensorValue(dtype, shape, data, strides, requires_grad, layout)

    def contents(self, value: Any) -> Any:
        """Python's list or dict for a container of the library's, and any other value as it is."""
        return value

    def describe(self, value: Any) -> Any:
        """A snapshot of an object that is neither a tensor, a literal nor a container."""
        kind = type(value).__name__
        if kind in ("dtype", "layout", "memory_format", "device"):
            return Opaque(str(value).rpartition(".")[2])
        return Opaque(value.__name__ if isinstance(value, type) else f"<{kind}>")

    def memory(self, tensor: Any) -> int | None:
        """What tensors that share memory have in common, or None for a tensor that has no memory."""
        sparse = getattr(tensor, "is_sparse", False) is True  # elsewhere it may be a method
        if 0 in tensor.shape or sparse or "sparse" in str(getattr(tensor, "layout", "")):
            return None
        address = int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())
        # On a device without addresses, such as `meta`, every storage starts at 0.
        return address if address or not self.device else int(tensor.untyped_storage()._cdata)

    def version_of(self, tensor: Any) -> int:
        """The count of writes in place."""
        return int(self.get_attribute(tensor, "_version"))

    def remember(self, tensor: Any) -> Callable[[], Any]:
        """A function that gives the tensor while it lives, and then None."""
        return weakref.ref(tensor)

    def count_tensors(self) -> int:
        """How many tensors the cycle collector knows of."""
        # Judging by class spares a call for each object, and leaves dead weak proxies alone.
        counts: dict[type, list[Any]] = {}
        for value in gc.get_objects():
            counts.setdefault(type(value), [value, 0])[1] += 1
        return sum(n for kind, (value, n) in counts.items() if kind not in weakref.ProxyTypes and self.is_tensor(value))

    def count_bytes(self) -> int:
        """The bytes that the device has handed out, and malloc, or else those resident."""
        return int(getattr(self._device_module(), "memory_allocated", int)()) + self._host_bytes()

    def _host_bytes(self) -> int:
        if (mallinfo := allocator.mallinfo()) is not None:
            info = mallinfo()
            return int(info.fields[4] + info.fields[7])  # in mapped blocks, and in use in the heaps
        try:
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        except OSError:
            raise Unsupported("this system does not tell how much memory is in use") from None


def _version(module: Any) -> str:
    """The installed distribution's, since a port may give PyTorch's as its `__version__`."""
    try:
        return importlib.metadata.version(getattr(module, "__name__", "unknown"))
    except importlib.metadata.PackageNotFoundError:
        return str(getattr(module, "__version__", "unknown"))
