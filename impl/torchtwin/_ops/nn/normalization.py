"""The normalisation layers that are built on the native batch, group and layer norms."""

from __future__ import annotations

import math

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import derivative, op


@op("nn.functional.group_norm")
def _(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Normalises each group of channels of each sample, then scales and shifts each channel."""
    if input.dim() >= 2 and input.size(0) * input.size(1) // num_groups * math.prod(input.shape[2:]) == 1:
        raise ValueError(f"group_norm: needs more than 1 value per group, got shape {tuple(input.shape)}")
    return torch.group_norm(input, num_groups, weight, bias, eps)


@op()
def batch_norm_update_stats(
    input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, momentum: float
) -> tuple[Tensor, Tensor]:
    """Each channel's mean and biased variance. The running statistics move as they do in training."""
    torch.native_batch_norm(input.detach(), None, None, running_mean, running_var, True, momentum, 0.0)
    variance, mean = torch.var_mean(input, [0, *range(2, input.dim())], correction=0)
    return mean, variance


@op()
def native_group_norm(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, N: int, C: int, HxW: int, group: int, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Group norm of `N` samples of `C` channels, with each group's mean and reciprocal deviation."""
    if input.shape[:2] != (N, C) or math.prod(input.shape[2:]) != HxW:
        raise RuntimeError(f"native_group_norm: shape {tuple(input.shape)} is not N={N}, C={C} and HxW={HxW}")
    result = torch.group_norm(input, group, weight, bias, eps)
    mean, rstd = torch._row_statistics(input, (N, group), C // group * HxW, eps)
    dtype = (weight if weight is not None else bias if bias is not None else input).dtype
    if result.requires_grad:
        # The statistics require grad if any operand does, as the results of one node do in PyTorch.
        tie = sum(tensor[:0].sum() for tensor in (weight, bias) if tensor is not None)
        mean, rstd = mean + tie, rstd + tie
    return result, mean.to(dtype), rstd.to(dtype)


@derivative("_row_statistics")
def _(grad: tuple[Tensor | None, Tensor | None], input: Tensor, length: int, result: tuple[Tensor, Tensor]) -> Tensor:
    mean, rstd = result
    by_mean, by_rstd = grad
    centred = input.reshape(*mean.shape, length) - mean.unsqueeze(-1)
    slope = torch.zeros_like(centred) if by_mean is None else by_mean.unsqueeze(-1).expand_as(centred)
    if by_rstd is not None:
        slope = slope - (by_rstd * rstd * rstd).unsqueeze(-1) * (centred * rstd.unsqueeze(-1))
    return (slope / length).reshape(input.shape)


@op()
def instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """Normalises each channel of each sample; the running statistics follow the mean over the batch."""
    statistics, dtype = (running_mean, running_var), (input if weight is None else weight).dtype
    # In PyTorch the mean's dtype alone decides whether both are cast.
    if running_mean is not None and running_var is not None and running_mean.dtype is not dtype:
        statistics = running_mean.to(dtype), running_var.to(dtype)
    if not use_input_stats:
        return torch.batch_norm(input.contiguous(), weight, bias, *statistics, False, momentum, eps, False)
    batch, channels = input.size(0), input.size(1)
    if running_mean is None and running_var is None and batch and channels:
        return torch.group_norm(input.contiguous(), channels, weight, bias, eps)
    # Each sample's channels become channels of one large sample.
    scale, shift, means, variances = (None if x is None else x.repeat(batch) for x in (weight, bias, *statistics))
    merged = input.contiguous().view(1, batch * channels, *input.shape[2:])
    result = torch.batch_norm(merged, scale, shift, means, variances, True, momentum, eps, False)
    for running, updated in ((running_mean, means), (running_var, variances)):
        if running is not None and updated is not None:
            running.detach().copy_(updated.view(batch, channels).mean(0))
    return result.view(input.shape)


@op("nn.functional.instance_norm")
def _(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel of each sample; the running statistics follow the mean over the batch."""
    if use_input_stats and math.prod(input.shape[2:]) == 1:
        raise ValueError(f"instance_norm: needs more than 1 spatial element, got shape {tuple(input.shape)}")
    return instance_norm(input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps, False)


@op("nn.functional.")
def local_response_norm(input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """Divides by (k + alpha × the mean square over `size` neighbouring channels) ** beta."""
    if input.dim() < 3:
        raise ValueError(f"local_response_norm: needs at least 3 dimensions, got shape {tuple(input.shape)}")
    if input.numel() == 0:
        return input
    batch, channels = input.shape[:2]
    squares = (input * input).reshape(batch, channels, -1).transpose(1, 2)
    # With an even size the window reaches one channel further back than forward, and one window is left over.
    means = torch._sliding_average("local_response_norm", squares, 1, size, 1, size // 2, False, True, None)
    means = means[..., :channels].transpose(1, 2).contiguous().view(input.shape)
    return input / (means * alpha + k) ** beta
