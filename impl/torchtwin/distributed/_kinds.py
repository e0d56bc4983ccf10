"""Errors, back ends and kinds of reduction."""

from __future__ import annotations

import enum
from datetime import timedelta
from typing import ClassVar

default_pg_timeout = timedelta(minutes=30)


class DistError(RuntimeError):
    """The base of this package's errors."""


class DistBackendError(DistError):
    """The ranks disagree, wait for each other, or one of them is gone."""


class DistNetworkError(DistError):
    """The ranks cannot reach each other."""


class DistStoreError(DistError):
    """The ranks did not all come to `init_process_group`."""


class Backend(str):
    """A back end's name, in lower case. Each one that torchtwin accepts means MPI."""

    UNDEFINED, GLOO, MPI, NCCL, UCC, XCCL = "undefined", "gloo", "mpi", "nccl", "ucc", "xccl"
    backend_list: ClassVar = [UNDEFINED, GLOO, NCCL, XCCL, UCC, MPI]
    default_device_backend_map: ClassVar = {"cpu": GLOO, "cuda": NCCL, "xpu": XCCL, "mps": GLOO}

    def __new__(cls, name: str) -> str:  # type: ignore[misc]
        if not isinstance(name, str):
            raise ValueError(f"Backend: needs a name, got {name!r}")
        return name.lower()


class ReduceOp(enum.Enum):
    """How the ranks' values are combined."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]
