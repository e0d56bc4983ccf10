"""Pooling in one to three dimensions. Each body is declared once for every rank."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import op
from torchtwin._ops.signatures import Floats, Ints


def _require_planes(name: str, input: Tensor, rank: int, *, may_lack_channels: bool = False) -> None:
    if input.dim() - rank not in (1, 2) or (input.shape[-rank - 1] == 0 and not may_lack_channels):
        needs = f"channels and {rank} spatial dimensions after an optional batch"
        raise RuntimeError(f"{name}: needs {needs}, got shape {tuple(input.shape)}")


def _repeated(name: str, label: str, values: Sequence[Any], rank: int) -> tuple[Any, ...]:
    if len(values) not in (1, rank):
        raise RuntimeError(f"{name}: {label} needs one value or {rank}, got {tuple(values)}")
    return tuple(values) * (rank // len(values))


def _output_size(name: str, input: Tensor, wanted: Any, rank: int) -> list[int]:
    """An adaptive pool's size, in which None keeps the input's."""
    if not isinstance(wanted, Sequence):
        return [wanted] * rank
    if rank > 1 and input.dim() <= len(wanted):
        raise ValueError(
            f"{name}: an output_size of {len(wanted)} values needs more dimensions than {tuple(input.shape)}"
        )
    if len(wanted) != rank:
        raise RuntimeError(f"{name}: output_size needs {rank} values, got {tuple(wanted)}")
    return [input.shape[d - rank] if size is None else size for d, size in enumerate(wanted)]


def _is_channels_last_row(input: Tensor, rank: int) -> bool:
    """As in PyTorch, such a batch is pooled as images of one row, whose layout the result keeps."""
    return rank == 1 and input.dim() == 3 and 0 < input.stride(1) < input.stride(2)


def _declare_max(rank: int) -> None:
    name = f"max_pool{rank}d"

    @op(f"nn.functional.{name}")
    def max_pool(
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = (0,),
        dilation: Ints = (1,),
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The largest element of each window and, if asked for, its index within the plane."""
        _require_planes(name, input, rank)
        if rank == 1 and not return_indices and not input.is_floating_point():
            raise NotImplementedError(f"{name}: is not defined for {input.dtype}")
        if _is_channels_last_row(input, rank) and (return_indices or (input.requires_grad and torch.is_grad_enabled())):
            sizes = (1, *kernel_size), (1, *(stride or kernel_size)), (0, *padding), (1, *dilation)
            rows = torch.nn.functional.max_pool2d(input.unsqueeze(2), *sizes, ceil_mode, True)
            results = tuple(each.squeeze(2) for each in rows)
        else:
            results = torch._sliding_max(
                name, input, rank, kernel_size, stride or (), padding, dilation, ceil_mode, return_indices
            )
        return results if return_indices else results[0]

    @op(f"nn.functional.{name}_with_indices", aliases=(f"{name}_with_indices",) if rank == 1 else ())
    def with_indices(
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = (0,),
        dilation: Ints = (1,),
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """The largest element of each window and, always, its index within the plane."""
        return max_pool(input, kernel_size, stride, padding, dilation, ceil_mode, True)

    @op(name)
    def values_only(
        input: Tensor,
        kernel_size: Ints,
        stride: Ints = (),
        padding: Ints = (0,),
        dilation: Ints = (1,),
        ceil_mode: bool = False,
    ) -> Tensor:
        """The largest element of each window."""
        return max_pool(input, kernel_size, stride, padding, dilation, ceil_mode)


def _declare_unpool(rank: int) -> None:
    name = f"max_unpool{rank}d"

    @op(f"nn.functional.{name}")
    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = (0,),
        output_size: Ints | None = None,
    ) -> Tensor:
        """Puts pooled values back at their indices, among zeros."""
        _require_planes(name, input, rank)
        kernel = _repeated(name, "kernel_size", kernel_size, rank)
        steps = _repeated(name, "stride", stride or kernel, rank)
        pads = _repeated(name, "padding", padding, rank)
        sizes: Ints = [(n - 1) * s + k - 2 * p for n, s, k, p in zip(input.shape[-rank:], steps, kernel, pads)]
        if output_size is not None:
            wanted = output_size[2:] if len(output_size) == rank + 2 else output_size
            if len(wanted) != rank or any(abs(a - b) >= step for a, b, step in zip(wanted, sizes, steps)):
                raise ValueError(f"{name}: output_size {tuple(output_size)} must be within a stride of {tuple(sizes)}")
            sizes = wanted
        if min(sizes) < 0:
            raise ValueError(f"{name}: the output's size must not be negative, but would be {tuple(sizes)}")
        if rank == 3 and min(steps) < 1:
            raise RuntimeError(f"{name}: stride must be positive, got {steps}")
        return torch._unpool(name, input, indices, sizes)


def _average(rank: int, input: Tensor, kernel: Ints, stride: Ints | None, *options: Any) -> Tensor:
    name = f"avg_pool{rank}d"
    if rank == 2 and input.dim() < 3:
        raise IndexError(f"{name}: needs channels, a height and a width, got shape {tuple(input.shape)}")
    _require_planes(name, input, rank)
    return torch._sliding_average(name, input, rank, kernel, stride or (), *options)


@op(aliases=("nn.functional.avg_pool1d",))
def avg_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window."""
    if _is_channels_last_row(input, 1):
        sizes = (1, *kernel_size), (1, *(stride or kernel_size)), (0, *padding)
        return torch.nn.functional.avg_pool2d(input.unsqueeze(2), *sizes, ceil_mode, count_include_pad).squeeze(2)
    return _average(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def _declare_average(rank: int) -> None:
    @op(f"nn.functional.avg_pool{rank}d", out=True)
    def avg_pool(
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window, or its sum divided by `divisor_override`."""
        return _average(rank, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


def _declare_norm(rank: int) -> None:
    name = f"lp_pool{rank}d"

    @op(f"nn.functional.{name}")
    def lp_pool(
        input: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False
    ) -> Tensor:
        """(Σ xᵖ)^(1/p) over each window."""
        if math.isinf(norm_type):
            _require_planes(name, input, rank)
            sign = 1 if norm_type > 0 else -1
            tops = torch._sliding_max(name, sign * input.abs(), rank, kernel_size, stride or (), 0, 1, ceil_mode, False)
            return sign * tops[0]
        mean = _average(rank, input**norm_type, kernel_size, stride, 0, ceil_mode, True, None)
        # Passing through relu gives a window of zeros a gradient of zero, where the root's slope is infinite.
        guarded = mean.sign() * mean.abs().relu()
        return (guarded * math.prod(_repeated(name, "kernel_size", kernel_size, rank))) ** (1 / norm_type)


def _declare_adaptive(rank: int) -> None:
    average, maximum = f"adaptive_avg_pool{rank}d", f"adaptive_max_pool{rank}d"

    @op(f"nn.functional.{average}", aliases=(average,) if rank == 1 else ())
    def adaptive_avg_pool(input: Tensor, output_size: Any) -> Tensor:
        """The means of windows that are sized to give `output_size`."""
        sizes = _output_size(average, input, output_size, rank)
        is_global = sizes == [1] * rank
        if rank == 1 or not is_global:
            _require_planes(average, input, rank, may_lack_channels=is_global or input.dim() < 5)
        if is_global and (input.numel() == 0 or input.is_complex()):
            return input.mean(tuple(range(-rank, 0)), keepdim=True)
        if _is_channels_last_row(input, rank) and not is_global:
            return torch.nn.functional.adaptive_avg_pool2d(input.unsqueeze(2), [1, *sizes]).squeeze(2)
        return torch._adaptive_average(average, input, sizes)

    @op(f"nn.functional.{maximum}")
    def adaptive_max_pool(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
        """The maxima of windows that are sized to give `output_size` and, if asked for, their indices."""
        sizes = _output_size(maximum, input, output_size, rank)
        _require_planes(maximum, input, rank, may_lack_channels=input.dim() == rank + 1)
        if _is_channels_last_row(input, rank):
            rows = torch.nn.functional.adaptive_max_pool2d(input.unsqueeze(2), [1, *sizes], True)
            results = tuple(each.squeeze(2) for each in rows)
        else:
            results = torch._adaptive_max(maximum, input, sizes, return_indices)
        return results if return_indices else results[0]

    @op(f"nn.functional.{maximum}_with_indices", aliases=(maximum,) if rank == 1 else ())
    def with_indices(input: Tensor, output_size: Any, return_indices: bool = False) -> tuple[Tensor, Tensor]:
        """The maxima of windows that are sized to give `output_size` and, always, their indices."""
        return adaptive_max_pool(input, output_size, True)


def _fractional_starts(samples: Tensor, room: int, count: int) -> Tensor:
    """For each plane's sample, where its `count` windows start; the last is always at `room`."""
    starts = torch.full((samples.numel(), count), room, dtype=torch.int64, device=samples.device)
    if count > 1:
        # Every number is first rounded to the samples' dtype, as in PyTorch.
        spacing = samples.new_tensor(room) / samples.new_tensor(count - 1)
        positions = (
            torch.arange(count - 1, device=samples.device).to(samples.dtype) + samples.reshape(-1, 1)
        ) * spacing
        starts[:, :-1] = positions.long() - positions[:, :1].long()
    return starts


def _max_of_nothing(input: Tensor, starts: list[Tensor]) -> tuple[Tensor, Tensor]:
    """PyTorch takes empty windows. Each gives −∞, and the index of its start."""
    planes = input.flatten(-len(starts))
    indices = starts[0]
    for size, along in zip(input.shape[1 - len(starts) :], starts[1:]):
        indices = (indices.unsqueeze(2) * size + along.unsqueeze(1)).flatten(1)
    indices = indices.view(*planes.shape[:-1], indices.size(1))
    values = planes.gather(-1, indices.clamp(max=planes.size(-1) - 1)) - math.inf
    counts = [along.size(1) for along in starts]
    return values.unflatten(-1, counts), indices.unflatten(-1, counts)


def _declare_fractional(rank: int) -> None:
    name = f"fractional_max_pool{rank}d"

    @op(f"nn.functional.{name}_with_indices")
    def with_indices(
        input: Tensor,
        kernel_size: Ints,
        output_size: Ints | None = None,
        output_ratio: Floats | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The maxima of windows at pseudo-random steps and, always, their indices."""
        if output_size is None and output_ratio is None:
            raise ValueError(f"{name}: needs an output_size or an output_ratio")
        _require_planes(name, input, rank)
        if output_size is None:
            if len(output_ratio or ()) > rank:
                raise ValueError(f"{name}: output_ratio needs one value or {rank}, got {output_ratio}")
            ratios = _repeated(name, "output_ratio", output_ratio or (), rank)
            output_size = [int(size * ratio) for size, ratio in zip(input.shape[-rank:], ratios)]
        planes = (input.shape[0] if input.dim() == rank + 2 else 1, input.shape[-rank - 1])
        samples = _random_samples
        if samples is None:
            samples = torch.rand(*planes, rank, dtype=input.dtype, device=input.device)
        if samples.dtype != input.dtype or samples.shape[1:] != (planes[1], rank) or len(samples) < planes[0]:
            needs = f"{input.dtype} samples of shape {(*planes, rank)}"
            raise RuntimeError(f"{name}: needs {needs}, got {samples.dtype} ones of shape {tuple(samples.shape)}")
        kernel = _repeated(name, "kernel_size", kernel_size, rank)
        counts = _repeated(name, "output_size", output_size, rank)
        starts = []
        for d, (size, width, count) in enumerate(zip(input.shape[-rank:], kernel, counts)):
            if count < 0 or count + width - (rank == 2) > size:
                raise RuntimeError(f"{name}: {count} windows of {width} do not fit into a dimension of {size}")
            # In two dimensions the width's sample comes first.
            along = samples.detach()[: planes[0], :, 1 - d if rank == 2 else d]
            starts.append(_fractional_starts(along, size - width, count))
        if 0 in kernel:
            return _max_of_nothing(input, starts)
        values, indices = torch._max_from_starts(name, input, kernel, starts)
        return values, indices

    @op(f"nn.functional.{name}")
    def fractional_max_pool(
        input: Tensor,
        kernel_size: Ints,
        output_size: Ints | None = None,
        output_ratio: Floats | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """The maxima of windows at pseudo-random steps and, if asked for, their indices."""
        results = with_indices(input, kernel_size, output_size, output_ratio, True, _random_samples)
        return results if return_indices else results[0]


for _rank in (1, 2, 3):
    _declare_max(_rank)
    _declare_unpool(_rank)
    _declare_norm(_rank)
    _declare_adaptive(_rank)
for _rank in (2, 3):
    _declare_average(_rank)
    _declare_fractional(_rank)
