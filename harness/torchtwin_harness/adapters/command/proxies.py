"""What stands in the harness's process for the things that live in the command's."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from torchtwin_cases import Unsupported

from ..facade import Forwarding, Namespace, Readable

if TYPE_CHECKING:
    from .adapter import Command

#: What `get` answers for a method.
METHOD = object()


class Remote(Forwarding):
    """An object that is known here by a number."""

    _adapter: Command
    _number: int

    def __init__(self, adapter: Command, number: int) -> None:
        vars(self).update(_adapter=adapter, _number=number)

    def __del__(self) -> None:
        self._adapter.release(self)

    def _method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return self._adapter.ask("method", object=self, name=name, args=args, kwargs=kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array"):  # NumPy probes for these, and must hear Python's own refusal
            raise AttributeError(name)
        value = self._adapter.ask("get", object=self, name=name)
        return partial(self._method, name) if value is METHOD else value

    def __setattr__(self, name: str, value: Any) -> None:
        self._adapter.ask("set", object=self, name=name, value=value)

    def __delattr__(self, name: str) -> None:
        self._adapter.require("delete")
        self._adapter.ask("delete", object=self, name=name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._method("__call__", *args, **kwargs)

    def __enter__(self) -> Any:
        return self._method("__enter__")

    def __exit__(self, *error: object) -> None:
        self._method("__exit__")

    def __delitem__(self, key: Any) -> None:
        self._method("__delitem__", key)

    def __len__(self) -> int:
        return int(self._method("__len__"))

    def __iter__(self) -> Iterator[Any]:
        items = self._method("__iter__")
        return iter(items) if isinstance(items, list) else _drawn(items)

    def __next__(self) -> Any:
        return self._method("__next__")


def _drawn(iterator: Remote) -> Iterator[Any]:
    with suppress(StopIteration):
        while True:
            yield next(iterator)


class RemoteTensor(Readable, Remote):
    _adapter: Command

    def untyped_storage(self) -> Any:
        """How a finding's script asks about shared memory. Programs cannot reach it."""
        return SimpleNamespace(data_ptr=partial(self._adapter.memory, self))


class Name(Namespace):
    """A function or a class when it is called, a constant when it is passed, and else a namespace."""

    _adapter: Command

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("sparse"):
            self._adapter.require("sparse")
        return self._adapter.ask("call", name=self._path, args=args, kwargs=kwargs)


class WeakReference(weakref.ref):
    """A weak reference in the command's process. It has Python's class, by which a survey knows it."""

    __slots__ = ("_remote",)

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def __call__(self) -> Any:
        return self._remote()


class Copy(dict[Any, Any]):
    """A dict that came by value. A change would not reach the library, which would then be blamed for it."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise Unsupported("a dict that is answered by value cannot be changed, and has no attributes")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__") or name == "_fields":
            raise AttributeError(name)
        self._refuse()

    __setitem__ = __delitem__ = clear = pop = setdefault = update = _refuse  # type: ignore[assignment]
