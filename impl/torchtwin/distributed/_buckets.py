"""Gradients side by side in one tensor, so that one collective averages many."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import torchtwin
from torchtwin._C import Tensor


class GradBucket:
    """What a communication hook is given."""

    def __init__(self, number: int, members: list[int], parameters: list[Tensor], is_sparse: bool, last: bool) -> None:
        self.members, self.is_sparse = members, is_sparse
        self._number, self._parameters, self._is_last = number, parameters, last
        count = 0 if is_sparse else sum(parameter.numel() for parameter in parameters)
        self.row = self._buffer = torchtwin.zeros(count, dtype=gradient_dtype(parameters[0]), device="cpu")
        self.views = [] if is_sparse else self.views_of(self.row)
        self.missing = len(members)
        self.pending: Any = None  # the work or the future that averages it

    def views_of(self, row: Tensor) -> list[Tensor]:
        """Each laid out as its parameter's gradient is. None is a view to autograd, so `zero_grad` can detach it."""
        views, offset = [], row.storage_offset()
        for parameter in self._parameters:
            strides = torchtwin.empty_like(parameter.detach(), device="meta").stride()
            is_dense = strides == parameter.stride()
            view = row.as_strided(parameter.shape, strides if is_dense else _row_major(parameter), offset)
            views.append(view.detach())
            offset += parameter.numel()
        return views

    def index(self) -> int:
        return self._number

    def is_last(self) -> bool:
        return self._is_last

    def buffer(self) -> Tensor:
        return self._buffer

    def set_buffer(self, buffer: Tensor) -> None:
        self._buffer = buffer

    def parameters(self) -> list[Tensor]:
        return list(self._parameters)

    def gradients(self) -> list[Tensor]:
        return [] if self.is_sparse else self.views_of(self._buffer)


def _row_major(tensor: Tensor) -> tuple[int, ...]:
    return tuple(torchtwin.empty(tensor.shape, device="meta").stride())


def gradient_dtype(parameter: Tensor) -> Any:
    return parameter.grad_dtype or parameter.dtype


def cut(
    parameters: Sequence[Tensor], order: Iterable[int], sparse: set[int], limits: Sequence[float]
) -> list[list[int]]:
    """The members of each bucket. One closes once it has its limit of bytes; the last limit holds for all the rest.

    A bucket has one dtype, and a sparse gradient one to itself.
    """
    closed: list[list[int]] = []
    filling: dict[Any, tuple[list[int], int]] = {}
    for index in order:
        kind = index if index in sparse else gradient_dtype(parameters[index])
        members, size = filling.pop(kind, ([], 0))
        members.append(index)
        size += parameters[index].nbytes
        if index in sparse or size >= limits[min(len(closed), len(limits) - 1)]:
            closed.append(members)
        else:
            filling[kind] = members, size
    return closed + [members for members, _ in filling.values()]
