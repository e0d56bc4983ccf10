"""Collectives that return new tensors, with derivatives. Each one's backward is its transpose, a collective too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torchtwin
from torchtwin import distributed as dist
from torchtwin._C import Tensor
from torchtwin._names.gaps import gap
from torchtwin.autograd.function import Function
from torchtwin.distributed._kinds import ReduceOp

__all__ = ["all_gather", "all_reduce", "all_to_all", "all_to_all_single", "broadcast", "reduce", "reduce_scatter"]

_Map = Callable[[list[Tensor]], list[Tensor]]


class _Linear(Function):
    """A linear map among the ranks, given with its transpose."""

    @staticmethod
    def forward(ctx: Any, forward: _Map, transpose: _Map, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.maps = transpose, forward
        return tuple(forward([tensor.clone(memory_format=torchtwin.contiguous_format) for tensor in tensors]))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Any, ...]:
        return None, None, *_Linear.apply(*ctx.maps, *grads)


def _require_linear(call: str, op: ReduceOp, *tensors: Tensor) -> None:
    if op not in (ReduceOp.SUM, ReduceOp.AVG) and torchtwin.is_grad_enabled() and any(t.requires_grad for t in tensors):
        raise gap(f"the derivative of {call} with {op.name}")


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None) -> Tensor:
    def run(tensors: list[Tensor]) -> list[Tensor]:
        dist.all_reduce(tensors[0], op, group)
        return tensors

    _require_linear("all_reduce", op, tensor)
    return _Linear.apply(run, run, tensor)[0]


def _from_and_to(root: int, op: ReduceOp, group: Any) -> tuple[_Map, _Map]:
    def spread(tensors: list[Tensor]) -> list[Tensor]:
        dist.broadcast(tensors[0], root, group)
        return [tensors[0] / dist.get_world_size(group)] if op is ReduceOp.AVG else tensors

    def collect(tensors: list[Tensor]) -> list[Tensor]:
        dist.reduce(tensors[0], root, op, group)
        return tensors if dist.get_rank() == root else [tensors[0].zero_()]

    return spread, collect


def broadcast(tensor: Tensor, src: int, group: Any = None) -> Tensor:
    return _Linear.apply(*_from_and_to(src, ReduceOp.SUM, group), tensor)[0]


def reduce(tensor: Tensor, dst: int, op: ReduceOp = ReduceOp.SUM, group: Any = None) -> Tensor:
    """The other ranks get zeros."""
    _require_linear("reduce", op, tensor)
    return _Linear.apply(*_from_and_to(dst, op, group)[::-1], tensor)[0]


def _gather_and_scatter(op: ReduceOp, group: Any) -> tuple[_Map, _Map]:
    def gather(tensors: list[Tensor]) -> list[Tensor]:
        results = [torchtwin.empty_like(tensors[0]) for _ in range(dist.get_world_size(group))]
        dist.all_gather(results, tensors[0] / len(results) if op is ReduceOp.AVG else tensors[0], group)
        return results

    def scatter(tensors: list[Tensor]) -> list[Tensor]:
        result = torchtwin.empty_like(tensors[dist.get_rank(group)])
        dist.reduce_scatter(result, tensors, op, group)
        return [result]

    return gather, scatter


def all_gather(tensor: Tensor, group: Any = None) -> tuple[Tensor, ...]:
    return _Linear.apply(*_gather_and_scatter(ReduceOp.SUM, group), tensor)


def reduce_scatter(
    output: Tensor, input_list: Sequence[Tensor], op: ReduceOp = ReduceOp.SUM, group: Any = None
) -> Tensor:
    _require_linear("reduce_scatter", op, *input_list)
    return output.copy_(_Linear.apply(*_gather_and_scatter(op, group)[::-1], *input_list)[0])


def all_to_all(
    output_tensor_list: Sequence[Tensor], input_tensor_list: Sequence[Tensor], group: Any = None
) -> tuple[Tensor, ...]:
    def into(shapes: list[Any]) -> _Map:
        def run(tensors: list[Tensor]) -> list[Tensor]:
            results = [tensors[0].new_empty(shape) for shape in shapes]
            dist.all_to_all(results, tensors, group)
            return results

        return run

    maps = (into([tensor.shape for tensor in tensors]) for tensors in (output_tensor_list, input_tensor_list))
    results = _Linear.apply(*maps, *input_tensor_list)
    return tuple(output.copy_(result) for output, result in zip(output_tensor_list, results))


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Any = None,
) -> Tensor:
    def into(shape: Any, *splits: Sequence[int] | None) -> _Map:
        def run(tensors: list[Tensor]) -> list[Tensor]:
            result = tensors[0].new_empty(shape)
            dist.all_to_all_single(result, tensors[0], splits[0], splits[1], group)
            return [result]

        return run

    splits = output_split_sizes, input_split_sizes
    return output.copy_(_Linear.apply(into(output.shape, *splits), into(input.shape, *splits[::-1]), input)[0])
