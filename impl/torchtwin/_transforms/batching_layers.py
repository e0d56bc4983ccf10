"""Batching rules of the fused layers. Shared weights let the samples join the layer's own batch."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._transforms.batched import BatchLevel
from torchtwin._transforms.batching import each_sample, folded, padded, rule
from torchtwin._transforms.batching_tensors import product
from torchtwin._transforms.described import Args, Op
from torchtwin._transforms.stack import refusal


def _per_channel(values: Tensor, trailing: int) -> Tensor:
    return values.reshape(-1, *[1] * trailing)


def _affine(result: Tensor, weight: Tensor | None, bias: Tensor | None, trailing: int | None = None) -> Tensor:
    """Scales and shifts. `trailing` counts the dimensions after the channels, if the parameters are by channel."""
    dtype = result.dtype
    if weight is not None:
        result = result * (weight if trailing is None else _per_channel(weight, trailing))
    if bias is not None:
        result = result + (bias if trailing is None else _per_channel(bias, trailing))
    return result.to(dtype)


@rule("nn.functional.linear")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    input, weight, bias = args
    if input.ndim and not level.owns(weight) and not level.owns(bias) and (bias is None or bias.ndim < 2):
        return level.wrap(op.call(input.value, weight, bias))
    op.sketch(args)
    if not level.owns(weight) and not level.owns(input):
        return op.call(input, weight, None) + bias
    result = product(level, input, weight.t())
    if bias is not None:
        result = result + (padded(bias.value, result.ndim - 1) if level.owns(bias) else bias)
    return level.wrap(result)


@rule("convolution", *(f"conv{form}{rank}d" for form in ("", "_transpose") for rank in (1, 2, 3)))
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    input, weight, bias = args[:3]
    if not level.size:
        return each_sample(level, op, args)
    op.sketch(args)
    if level.owns(bias):
        return _affine(op.call(*op.replaced(args, bias=None)), None, bias, weight.ndim - 2)
    if input.ndim < weight.ndim:
        return op.call(input.unsqueeze(0), *args[1:]).squeeze(0)
    if not level.owns(weight):
        return level.wrap(op.call(input.value.flatten(0, 1), *args[1:]).unflatten(0, (level.size, len(input))))
    # Each sample becomes a group of channels.
    result = op.call(
        *op.replaced(
            args,
            input=_into_channels(level, input),
            weight=weight.value.flatten(0, 1),
            bias=None if bias is None else bias.repeat(level.size),
            groups=op.named(args)["groups"] * level.size,
        )
    )
    return _from_channels(level, result)


def _into_channels(level: BatchLevel, input: Tensor) -> Tensor:
    return level.samples(input).transpose(0, 1).flatten(1, 2)


def _from_channels(level: BatchLevel, result: Tensor) -> Tensor:
    return level.wrap(result.unflatten(1, (level.size, result.size(1) // level.size)).transpose(0, 1))


@rule("layer_norm", "nn.functional.layer_norm", "native_layer_norm", "rms_norm")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    op.sketch(args)
    named = op.named(args)
    weight, bias = named["weight"], named.get("bias")
    if not level.owns(weight) and not level.owns(bias):
        return level.wrap_all(op.call(args[0].value, *args[1:]))
    result = op.call(*op.replaced(args, weight=None, bias=None))
    if isinstance(result, Tensor):
        return _affine(result, weight, bias)
    return _affine(result[0], weight, bias), *result[1:]


@rule("group_norm")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    op.sketch(args)
    input, _, weight, bias = args[:4]
    if level.owns(weight) or level.owns(bias):
        return _affine(op.call(*op.replaced(args, weight=None, bias=None)), weight, bias, input.ndim - 2)
    return level.wrap(op.call(input.value.flatten(0, 1), *args[1:]).unflatten(0, (level.size, len(input))))


@rule("batch_norm", "nn.functional.batch_norm", "native_batch_norm")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    named = op.named(args)
    input, running = args[0], [name for name in ("running_mean", "running_var") if named[name] is not None]
    differs = level.owns(input) and input.value.stride(0) != 0  # one that is only lifted does not
    if named["training"] and differs and not all(level.owns(named[name]) for name in running):
        raise refusal(
            "vmap: batch norm would update running_mean and running_var inplace, which all samples share; map over "
            "them too, call eval(), or use func.replace_all_batch_norm_modules_"
        )
    if not level.size or not input.numel():
        return each_sample(level, op, args)
    op.sketch(args)
    flat = {
        name: level.samples(x).flatten().clone()
        for name, x in named.items()
        if isinstance(x, Tensor) and name != "input"
    }
    result = op.call(*op.replaced(args, input=_into_channels(level, input), **flat))
    for name in running if named["training"] else ():
        held, updated = named[name], flat[name].view(level.size, *named[name].shape)
        held.copy_(level.wrap(updated) if level.owns(held) else updated[0])
    if isinstance(result, Tensor):
        return _from_channels(level, result)
    return _from_channels(level, result[0]), *(level.wrap(x.view(level.size, len(x) // level.size)) for x in result[1:])


@rule("embedding")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    weight, indices, padding, by_frequency, _ = args
    if not level.owns(weight) and not by_frequency:
        return level.wrap(op.call(weight, indices.value, *args[2:]))
    op.sketch(args)
    rows, places = len(weight), level.samples(indices)
    starts = padded(torch.arange(level.size, device=places.device) * rows, indices.ndim)
    # An index that is out of range must stay so, and not reach the next sample's table.
    places = torch.where((places >= 0) & (places < rows), places + starts, -1)
    result = level.wrap(op.call(level.samples(weight).flatten(0, 1), places, -1, by_frequency, False))
    if padding < 0:
        return result
    return torch.where((indices == padding).unsqueeze(-1), torch._untracked(result), result)


@rule("nn.functional.nll_loss", "nn.functional.cross_entropy")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    input, target, weight, size_average, ignore_index, reduce, reduction = args[:7]
    is_old_form = size_average is not None or reduce is not None
    holds_classes = target.ndim == input.ndim - 1
    if level.owns(weight) or is_old_form or not (holds_classes or target.is_floating_point()) or not input.numel():
        return each_sample(level, op, args)
    op.sketch(args)
    scores, targets = level.samples(input), level.samples(target)
    if input.ndim > 1:
        scores, targets = scores.flatten(0, 1), targets.flatten(0, 1)
    losses = op.call(*op.replaced(args, input=scores, target=targets, reduction="none"))
    if reduction == "none":
        return level.wrap(losses.unflatten(0, (level.size, len(input))) if input.ndim > 1 else losses)
    shape = level.size, input.numel() // input.size(min(input.ndim - 1, 1))
    losses = losses.view(shape)
    if reduction == "sum" or not holds_classes:
        return level.wrap(losses.sum(1) if reduction == "sum" else losses.mean(1))
    targets = targets.reshape(shape)
    counted = targets != ignore_index
    shares = counted if weight is None else weight.reshape(-1)[(targets * counted).long()] * counted
    return level.wrap(losses.sum(1) / shares.sum(1))


@rule("nn.functional.pad")
def _(level: BatchLevel, op: Op, args: Args) -> Any:
    input, pad, mode, value = args
    return torch.constant_pad_nd(input, pad, value or 0) if mode == "constant" else folded(level, op, args)
