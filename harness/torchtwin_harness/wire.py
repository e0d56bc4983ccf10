"""What passes between the harness and its Python workers. It is private: both ends are of one release."""

from __future__ import annotations

import io
import pickle
import struct
from typing import Any

from torchtwin_cases.observations import Outcome

HEADER = struct.Struct("<Q")

_DONE, _STOPPED = b"+", b"-"


def pack(value: Any) -> bytes:
    """A pickle that depends on the value alone, not on which of its parts are one object, so equal bytes are common."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, 5)
    pickler.fast = True
    pickler.dump(value)
    return buffer.getvalue()


def pack_outcome(outcome: Outcome) -> bytes:
    return (_DONE if outcome.end == "done" else _STOPPED) + pack(outcome)


def unpack_outcome(packed: bytes) -> Outcome:
    outcome: Outcome = pickle.loads(memoryview(packed)[1:])
    return outcome


def is_done(packed: bytes) -> bool:
    """Whether a packed outcome ran to its end."""
    return packed[:1] == _DONE


def frame(payload: bytes) -> bytes:
    return HEADER.pack(len(payload)) + payload
