"""A layer's arguments, kept apart from any library so that every side can be given the same."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

import numpy as np

from torchtwin_cases.program import Lib
from torchtwin_cases.tensors import Data, dense_strides, is_inexact, rounded

from ..judging.tolerances import EPS
from .libraries import Library

_SMALL = 2.0**-10  # a variance near the epsilons that are in use


@dataclass(frozen=True)
class Inputs:
    """`(args, kwargs)` as a pickle, in which each of `parts` stands by its position. Objects such as a cache of keys
    and values are so copied with the tensors inside them, and one tensor in two places stays one."""

    skeleton: bytes
    parts: tuple[Any, ...]  # `Data` for a tensor, `Lib` for a dtype or a device, and else a class or a function

    @staticmethod
    def of(library: Library, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Inputs:
        torch = library.module
        parts: list[Any] = []
        places: dict[int, tuple[int, Any]] = {}

        class Packer(pickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                if id(value) not in places:
                    if isinstance(value, torch.Tensor):
                        part: Any = _as_data(library, value)
                    elif isinstance(value, torch.dtype | torch.device):
                        part = Lib("device" if isinstance(value, torch.device) else str(value).rpartition(".")[2])
                    elif isinstance(value, type | FunctionType | torch.nn.Module):
                        part = tuple if value is torch.Size else value
                    else:
                        return None
                    places[id(value)] = len(parts), value
                    parts.append(part)
                return places[id(value)][0]

        buffer = io.BytesIO()
        Packer(buffer, 5).dump((args, kwargs))
        return Inputs(buffer.getvalue(), tuple(parts))

    def filled(self, parts: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments, with these in place of `parts`."""

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, position: int) -> Any:
                return parts[position]

        args, kwargs = Unpacker(io.BytesIO(self.skeleton)).load()
        return args, kwargs

    @property
    def floats(self) -> list[Data]:
        return [part for part in self.parts if type(part) is Data and is_inexact(part.dtype) and part.numel]

    def nudged(self, turn: int) -> Inputs:
        """Inputs that round otherwise: each float a little smaller, or where there are none, the integers rotated."""
        rng = np.random.default_rng(turn)

        def nudge(data: Data) -> Data:
            if not self.floats:
                return _holding(data, np.roll(data.array(), turn, -1)) if data.shape else data
            step = max(2.0**-10, 2 * EPS.get(data.dtype, 0.0))
            return _holding(data, data.array() * (1 - step * rng.random(data.shape))) if data in self.floats else data

        return self._mapped(nudge)

    def shrunk(self) -> Inputs | None:
        """The same with the first float tensor scaled down to where an epsilon matters, if it is above that."""
        size = float(np.sqrt(np.mean(np.abs(self.floats[0].array()) ** 2.0))) if self.floats else 0.0
        if not _SMALL < size < np.inf:
            return None
        first = self.floats[0]
        return self._mapped(lambda data: _holding(data, data.array() * (_SMALL / size)) if data is first else data)

    def _mapped(self, change: Callable[[Data], Data]) -> Inputs:
        return replace(self, parts=tuple(change(part) if type(part) is Data else part for part in self.parts))


def _as_data(library: Library, tensor: Any) -> Data:
    plain = Data.of(library.array(tensor), library.dtype(tensor), requires_grad=tensor.requires_grad)
    strides = tuple(tensor.stride())
    return plain if strides == dense_strides(plain.shape) else _holding(replace(plain, strides=strides), plain.array())


def _holding(data: Data, values: np.ndarray) -> Data:
    """A tensor with the form of `data`, strides included, and these elements."""
    values = rounded(values, data.dtype)
    if data.strides is None or not data.numel:
        return replace(data, storage=values.tobytes(), strides=None)
    storage = np.zeros(1 + sum((size - 1) * step for size, step in zip(data.shape, data.strides)), values.dtype)
    np.lib.stride_tricks.as_strided(storage, data.shape, [step * storage.itemsize for step in data.strides])[...] = (
        values
    )
    return replace(data, storage=storage.tobytes())
