"""The dropouts that are built on the native one's draws."""

from __future__ import annotations

import warnings
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import derivative, op

_F = "nn.functional."
# What SELU gives for −∞, which alpha dropout puts in place of what it drops.
_SATURATION = -1.7580993408473766


def _check_probability(name: str, p: float, error: type[Exception] = ValueError) -> None:
    if not 0 <= p <= 1:
        raise error(f"{name}: p must be from 0 to 1, got {p}")


def _drop_channels(input: Tensor, p: float, training: bool, inplace: bool, is_batched: bool) -> Tensor:
    drop = torch.feature_dropout_ if inplace else torch.feature_dropout
    if is_batched:
        return drop(input, p, training)
    result = drop(input.unsqueeze(0), p, training)
    return input if inplace else result.squeeze(0)


@op(_F)
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: Any = False) -> Tensor:
    """Zeroes whole channels of an (N, C, L) or (C, L) input, and scales up the rest."""
    _check_probability("dropout1d", p)
    if input.dim() not in (2, 3):
        raise RuntimeError(f"dropout1d: the input must be (N, C, L) or (C, L), got shape {tuple(input.shape)}")
    return _drop_channels(input, p, training, inplace, input.dim() == 3)


@op(_F)
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: Any = False) -> Tensor:
    """Zeroes whole channels of an (N, C, H, W) input, and scales up the rest."""
    _check_probability("dropout2d", p)
    if input.dim() != 4:
        message = f"dropout2d: shape {tuple(input.shape)} is not (N, C, H, W); dimension 1 is taken for the channels"
        warnings.warn(message, stacklevel=2)
    return _drop_channels(input, p, training, inplace, True)


@op(_F)
def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: Any = False) -> Tensor:
    """Zeroes whole channels of an (N, C, D, H, W) or (C, D, H, W) input, and scales up the rest."""
    _check_probability("dropout3d", p)
    if input.dim() not in (4, 5):
        warnings.warn(
            f"dropout3d: shape {tuple(input.shape)} is neither (N, C, D, H, W) nor (C, D, H, W)", stacklevel=2
        )
    return _drop_channels(input, p, training, inplace, input.dim() == 5)


def _saturate(name: str, input: Tensor, p: float, train: bool, by_channel: bool, inplace: bool) -> Tensor:
    _check_probability(name, p, RuntimeError)
    if p == 0 or not train or not input.numel():
        return input
    if p == 1:
        return input.mul_(False) if inplace else input * False
    if by_channel and input.dim() < 2:
        raise RuntimeError(f"{name}: the input needs a batch and a channel dimension, got shape {tuple(input.shape)}")
    kept = input.new_empty((*input.shape[:2], *[1] * (input.dim() - 2))) if by_channel else torch.empty_like(input)
    kept.bernoulli_(1 - p)
    # The affine map that restores a mean of 0 and a variance of 1.
    scale = ((_SATURATION**2 * p + 1) * (1 - p)) ** -0.5
    shift = (1 - kept).mul_(_SATURATION * scale).sub_(_SATURATION * scale * p)
    kept.mul_(scale)
    return (input.mul_(kept) if inplace else input * kept).add_(shift)


def _declare_alpha_dropout(name: str, by_channel: bool) -> None:
    @op(name)
    def fresh(input: Tensor, p: float, train: bool) -> Tensor:
        """Dropout for SELU networks, which keeps the mean and the variance."""
        return _saturate(name, input, p, train, by_channel, False)

    @op(name + "_")
    def in_place(input: Tensor, p: float, train: bool) -> Tensor:
        """Dropout for SELU networks, in place."""
        return _saturate(name, input, p, train, by_channel, True)

    @op(_F + name)
    def flagged(input: Tensor, p: float = 0.5, training: bool = False, inplace: Any = False) -> Tensor:
        """Dropout for SELU networks, which keeps the mean and the variance."""
        _check_probability(name, p)
        return _saturate(name, input, p, training, by_channel, inplace)


_declare_alpha_dropout("alpha_dropout", by_channel=False)
_declare_alpha_dropout("feature_alpha_dropout", by_channel=True)


def _scale(p: float) -> float:
    return 0 if p == 1 else 1 / (1 - p)


@op()
def native_dropout(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """Dropout, and the mask of what it kept."""
    if train is False:
        return input.clone(), torch.ones_like(input, dtype=torch.bool)
    mask = torch.empty_like(input, dtype=torch.bool).bernoulli_(1 - p)
    return (input * mask).mul_(_scale(p)), mask


@derivative("native_dropout")
def _(grad: tuple[Tensor, None], result: tuple[Tensor, Tensor], p: float, train: bool | None) -> Tensor:
    return grad[0] if train is False else grad[0] * result[1] * _scale(p)
