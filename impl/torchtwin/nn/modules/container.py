"""Modules that hold other modules or parameters as a list or a dict would."""

from __future__ import annotations

import operator
import warnings
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from itertools import groupby
from typing import TYPE_CHECKING, Any

from torchtwin import Tensor
from torchtwin.nn.modules.module import Module
from torchtwin.nn.parameter import Parameter

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Container", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


def _position(container: Any, index: int) -> int:
    index, count = operator.index(index), len(container)
    if not -count <= index < count:
        raise IndexError(f"index {index} is out of range for a {type(container).__name__} of {count}")
    return index % count


def _need_iterable(container: Module, items: object, may_be_tensor: bool = False) -> None:
    if not isinstance(items, Iterable) or (isinstance(items, Tensor) and not may_be_tensor):
        raise TypeError(f"{type(container).__name__} needs an iterable, but got a {type(items).__name__}")


def _pairs(container: Module, items: Any) -> Iterator[tuple[str, Any]]:
    """The entries of a mapping or of an iterable of pairs."""
    _need_iterable(container, items, may_be_tensor=True)
    for pair in items.items() if isinstance(items, Mapping | ModuleDict | ParameterDict) else items:
        _need_iterable(container, pair, may_be_tensor=True)
        if len(pair) != 2:
            raise ValueError(f"{type(container).__name__} needs pairs of key and value, but got {len(pair)} items")
        yield pair[0], pair[1]


class _ModuleSequence(Module):
    """Children in order. Any change of length names them by position."""

    def _key(self, index: int) -> str:
        position = _position(self, index)
        return list(self._modules)[position]

    def _renumber(self, modules: Iterable[Module]) -> None:
        self._modules = {str(position): module for position, module in enumerate(modules)}

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, idx: int | slice) -> Any:
        return self._modules[self._key(idx)] if not isinstance(idx, slice) else self._slice(idx)

    def _slice(self, part: slice) -> Self:
        raise NotImplementedError

    def __setitem__(self, idx: int, module: Module) -> None:
        setattr(self, self._key(idx), module)

    def __delitem__(self, idx: int | slice) -> None:
        for key in list(self._modules)[idx] if isinstance(idx, slice) else [self._key(idx)]:
            delattr(self, key)
        self._renumber(self._modules.values())

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        self.add_module(str(len(self)), module)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove and return what is at `key`."""
        removed = self[key]
        del self[key]
        return removed

    def _extend(self, modules: Iterable[Module]) -> Self:
        _need_iterable(self, modules)
        for module in list(modules):
            self.append(module)
        return self

    def _insert(self, index: int, module: Module) -> None:
        modules = list(self)
        modules.insert(index, module)
        self._renumber(modules)


class Sequential(_ModuleSequence):
    """Feeds each child's output to the next. Takes modules, or one OrderedDict that names them."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in args[0].items() if named else enumerate(args):
            self.add_module(str(name), module)

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input

    def _slice(self, part: slice) -> Self:
        return type(self)(OrderedDict(list(self._modules.items())[part]))

    def extend(self, sequential: Iterable[Module]) -> Self:
        """Add modules at the end."""
        return self._extend(sequential)

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before position `index`."""
        if not isinstance(module, Module):
            raise AssertionError(f"Sequential.insert: needs a Module, but got a {type(module).__name__}")
        if abs(index) > len(self):
            raise IndexError(f"Sequential.insert: index {index} is out of range for {len(self)} modules")
        self._insert(index, module)
        return self

    def __iadd__(self, other: Sequential) -> Self:
        if not isinstance(other, Sequential):
            raise ValueError(f"only a Sequential can be added to a Sequential, not a {type(other).__name__}")
        return self._extend(other)

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self).__iadd__(other)

    def __imul__(self, other: int) -> Self:
        if not isinstance(other, int):
            raise TypeError(f"a Sequential can be repeated only by an int, not a {type(other).__name__}")
        if other < 1:
            raise ValueError(f"a Sequential must be repeated at least once, not {other} times")
        return self._extend(list(self) * (other - 1))

    def __mul__(self, other: int) -> Sequential:
        return Sequential(*self).__imul__(other)

    __rmul__ = __mul__


class ModuleList(_ModuleSequence):
    """A list whose modules are children."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self._extend(modules)

    def _key(self, index: int) -> str:
        return str(_position(self, index))

    def _slice(self, part: slice) -> Self:
        return type(self)(list(self)[part])

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        return self._extend(modules)

    def insert(self, index: int, module: Module) -> None:
        """Add a module before position `index`."""
        self._insert(index, module)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self._extend(modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _repr_children(self) -> list[str]:
        lines, start = [], 0
        for text, run in groupby(map(repr, self)):
            count = len(list(run))
            lines.append(f"({start}-{start + count - 1}): {count} x {text}" if count > 1 else f"({start}): {text}")
            start += count
        return lines


class ModuleDict(Module):
    """A dict whose modules are children."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: str) -> bool:
        return key in self._modules

    def __getitem__(self, key: str) -> Any:
        return self._modules[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def keys(self) -> KeysView[str]:
        return self._modules.keys()

    def values(self) -> ValuesView[Any]:
        return self._modules.values()

    def items(self) -> ItemsView[str, Any]:
        return self._modules.items()

    def pop(self, key: str) -> Any:
        return self._modules.pop(key)

    def clear(self) -> None:
        self._modules.clear()

    def update(self, modules: Any) -> None:
        """Add the entries of a mapping or of an iterable of pairs."""
        for key, module in _pairs(self, modules):
            self[key] = module


class _ParameterHolder(Module):
    """Holds any object under a name; a plain tensor becomes a parameter."""

    def _hold(self, name: str, value: Any) -> None:
        plain = isinstance(value, Tensor) and not isinstance(value, Parameter)
        setattr(self, name, Parameter(value) if plain else value)

    @staticmethod
    def _line(key: object, value: Any, kind: str) -> str:
        if not isinstance(value, Tensor):
            return f"  ({key}): Object of type: {type(value).__name__}"
        label = "Parameter" if isinstance(value, Parameter) else "Tensor"
        return f"  ({key}): {label} containing: [{kind} of size {'x'.join(map(str, value.size()))}]"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"a {type(self).__name__} only holds parameters and cannot be called")


class ParameterList(_ParameterHolder):
    """A list whose tensors are parameters."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self.extend(values)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, str(position)) for position in range(self._size))

    def __getitem__(self, idx: int | slice) -> Any:
        return type(self)(list(self)[idx]) if isinstance(idx, slice) else getattr(self, str(_position(self, idx)))

    def __setitem__(self, idx: int, param: Any) -> None:
        self._hold(str(_position(self, idx)), param)

    def append(self, value: Any) -> Self:
        """Add a value at the end."""
        self._hold(str(self._size), value)
        self._size += 1
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Add values at the end."""
        _need_iterable(self, values)
        for value in list(values):
            self.append(value)
        return self

    __iadd__ = extend

    def extra_repr(self) -> str:
        return "\n".join(self._line(key, value, getattr(value, "dtype", "")) for key, value in enumerate(self))


class ParameterDict(_ParameterHolder):
    """A dict whose tensors are parameters."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    @staticmethod
    def _checked(key: str) -> str:
        if not isinstance(key, str):
            raise TypeError(f"a ParameterDict's keys must be strings, but got {key!r}")
        return key

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def __getitem__(self, key: str) -> Any:
        return getattr(self, self._checked(key))

    def __setitem__(self, key: str, value: Any) -> None:
        self._hold(self._checked(key), value)
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def keys(self) -> KeysView[str]:
        return self._keys.keys()

    def values(self) -> Iterator[Any]:
        return (self[key] for key in self._keys)

    def items(self) -> Iterator[tuple[str, Any]]:
        return zip(self._keys, self.values())

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: str, default: Any = None) -> Any:
        self[key] = self.get(key, default)
        return self[key]

    def pop(self, key: str) -> Any:
        removed = self[key]
        del self[key]
        return removed

    def popitem(self) -> tuple[str, Any]:
        if not self._keys:
            raise KeyError("popitem: the ParameterDict is empty")
        key = next(reversed(self))
        return key, self.pop(key)

    def clear(self) -> None:
        while self._keys:
            self.popitem()

    def copy(self) -> ParameterDict:
        return ParameterDict(self)

    def fromkeys(self, keys: Iterable[str], default: Any = None) -> ParameterDict:
        return ParameterDict([(key, default) for key in keys])

    def update(self, parameters: Any) -> None:
        """Add the entries of a mapping or of an iterable of pairs. As in PyTorch, a plain dict is sorted by key."""
        pairs = list(_pairs(self, parameters))
        if isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict):
            pairs.sort(key=operator.itemgetter(0))
        for key, value in pairs:
            self[key] = value

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def __or__(self, other: Any) -> ParameterDict:
        return self.copy().__ior__(other)

    def __ror__(self, other: Any) -> ParameterDict:
        return ParameterDict(other).__ior__(self)

    def extra_repr(self) -> str:
        items = self.items()
        return "\n".join(self._line(k, v, v.type() if isinstance(v, Tensor) else "") for k, v in items)


class Container(Module):
    """A deprecated way to make a Module from named children."""

    def __init__(self, **kwargs: Module) -> None:
        super().__init__()
        warnings.warn("nn.Container is deprecated: subclass nn.Module", FutureWarning, stacklevel=2)
        for name, child in kwargs.items():
            self.add_module(name, child)
