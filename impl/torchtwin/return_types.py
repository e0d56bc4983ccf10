"""The named tuples that ops return. Each is called after its op: `return_types.max`, `return_types.linalg_svd`."""

from __future__ import annotations

from operator import itemgetter
from typing import Any, ClassVar

__all__: list[str] = []  # The classes are made on demand.


class _Result(tuple[Any, ...]):
    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]]

    def __repr__(self) -> str:
        fields = ",\n".join(f"{name}={value!r}" for name, value in zip(self._fields, self))
        return f"torch.return_types.{type(self).__name__}(\n{fields})"


def _named(op: str, fields: str) -> type:
    name, names = op.replace(".", "_"), tuple(fields.split())
    if name not in globals():
        members = {field: property(itemgetter(place)) for place, field in enumerate(names)}
        facts = {"__slots__": (), "_fields": names, "__match_args__": names, "n_fields": len(names)}
        globals()[name] = type(name, (_Result,), members | facts)
    made: type = globals()[name]
    return made


def __getattr__(name: str) -> type:
    from torchtwin import _C

    for key, function in _C._registry().items():
        # Describing an op's overloads makes their result types.
        if key.replace(".", "_") == name and function._overloads and name in globals():
            return _named(name, "")
    raise AttributeError(f"no op returns a named tuple called {name!r}")
