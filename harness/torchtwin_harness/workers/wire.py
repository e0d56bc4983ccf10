"""What passes between the harness and its Python workers. It is private: both ends are of one release."""

from __future__ import annotations

import io
import pickle
import struct
from typing import Any

from torchtwin_cases import observations, program, tensors
from torchtwin_cases.observations import Outcome

HEADER = struct.Struct("<Q")

_DONE, _STOPPED = b"+", b"-"


# These classes are preloaded into pickle's memo. Looking one up by name for each object took half the time.
_CLASSES = [
    kind
    for module in (program, tensors, observations)
    for kind in vars(module).values()
    if isinstance(kind, type) and kind.__module__ == module.__name__
]
_PICKLED = {id(kind): (index, kind) for index, kind in enumerate(_CLASSES)}
_UNPICKLER = pickle.Unpickler(
    io.BytesIO(
        b"".join(f"c{kind.__module__}\n{kind.__name__}\np{i}\n".encode() for i, kind in enumerate(_CLASSES)) + b"."
    )
)
_UNPICKLER.load()


def pack(value: Any) -> bytes:
    """A pickle that depends on the value alone, not on which of its parts are one object, so equal bytes are common."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, 5)
    pickler.fast, pickler.memo = True, _PICKLED
    pickler.dump(value)
    return buffer.getvalue()


def unpack(packed: bytes, start: int = 0) -> Any:
    buffer = io.BytesIO(packed)
    buffer.seek(start)
    unpickler = pickle.Unpickler(buffer)
    unpickler.memo = _UNPICKLER.memo
    return unpickler.load()


def pack_outcome(outcome: Outcome) -> bytes:
    return (_DONE if outcome.end == "done" else _STOPPED) + pack(outcome)


def unpack_outcome(packed: bytes) -> Outcome:
    outcome: Outcome = unpack(packed, 1)
    return outcome


def is_done(packed: bytes) -> bool:
    """Whether a packed outcome ran to its end."""
    return packed[:1] == _DONE


def frame(payload: bytes) -> bytes:
    return HEADER.pack(len(payload)) + payload
