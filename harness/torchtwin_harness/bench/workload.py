"""What a workload is, and how its inputs are made alike on both sides."""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from torchtwin_cases import Adapter, Data

#: A shape, for a tensor of normal draws, or a function of the library.
Input = tuple[int, ...] | Callable[[Any], Any]


@dataclass(frozen=True)
class Peer:
    """Another way to do a workload's work, in a process that has PyTorch. `peers.py` has the usual ones."""

    name: str
    #: Changes the names that the expression sees. It raises ImportError where the peer is not installed.
    convert: Callable[[dict[str, Any]], None]
    #: What it builds in place of the workload's inputs of these names.
    inputs: Mapping[str, Input] = field(default_factory=dict)
    #: How far it may be from PyTorch, if that is more than the workload allows.
    tolerance: float = 0.0


@dataclass(frozen=True)
class Workload:
    """An expression over `torch`, `F` and the inputs. It is timed as source, so that no call of ours is in the loop."""

    id: str
    expression: str
    inputs: Mapping[str, Input] = field(default_factory=dict)
    #: The expression whose value the two sides must agree on, where the timed one does not show enough.
    check: str = ""
    tolerance: float = 1e-3
    measure: Literal["time", "memory", "start time", "start memory", "size"] = "time"
    #: It is one of those that `-k headline` selects.
    headline: bool = False
    #: NumPy can run the same expression.
    numpy: bool = False
    #: The id of the same work at a tenth of the size.
    smaller: str = ""
    flops: float = 0.0
    traffic: float = 0.0
    tokens: float = 0.0
    #: The ratio is against the fastest of PyTorch and those of these that are installed.
    peers: tuple[Peer, ...] = ()
    #: If given, the ratio is against the target itself, set up in this other way, and not against PyTorch.
    itself: Peer | None = None

    def scope(self, torch: Any, peer: Peer | None = None) -> dict[str, Any]:
        """The names that the expression sees. Weights and random draws follow from one seed."""
        scope = {"torch": torch, "math": math, "numpy": np}
        if "F." in self.expression:
            scope["F"] = torch.nn.functional
        if torch is not np:
            torch.manual_seed(0)
        for name, source in {**self.inputs, **(peer.inputs if peer else {})}.items():
            scope[name] = source(torch) if callable(source) else normal(torch, source, name)
        if peer:
            peer.convert(scope)
        return scope


def normal(torch: Any, shape: tuple[int, ...], key: str) -> Any:
    return _owned(torch, _stream(key).standard_normal(shape, dtype=np.float32))


def integers(high: int, *shape: int) -> Callable[[Any], Any]:
    """An input of indices below `high`."""
    return lambda torch: _owned(torch, _stream("indices").integers(high, size=shape))


def leaf(*shape: int, key: str = "") -> Callable[[Any], Any]:
    """An input that requires a gradient. Two of one shape need keys, or they are equal."""
    return lambda torch: normal(torch, shape, f"{shape}{key}").requires_grad_()


def made(data: Data, torch: Any) -> Any:
    return Adapter(torch).make(data)


def _stream(key: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(key.encode()))


def _owned(torch: Any, array: np.ndarray) -> Any:
    """The array in memory of the library's own allocator, with its alignment."""
    return array if torch is np else torch.from_numpy(array).clone()
