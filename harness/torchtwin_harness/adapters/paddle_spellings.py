"""The calls for which Paddle's manual gives other parameters, defaults or meanings than PyTorch's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from torchtwin_cases import Unsupported
from torchtwin_cases.builder import Sym, host
from torchtwin_cases.program import Lib
from torchtwin_cases.tensors import is_inexact

from .respelling import KEPT, Operand, Respellings

paddle: Any = Sym(Lib(""))
F = paddle.nn.functional

_COMPATIBLE_METHODS = ("max", "min", "median", "nanmedian", "sort", "split", "unique", "equal")


def _up_to(count: int) -> Callable[..., Any]:
    """For a function whose later parameters come in another order."""
    return lambda *args, **kwargs: KEPT if len(args) <= count else None


def _compatible(name: str) -> Callable[..., Any]:
    """A method keeps Paddle's own meaning, where the function in `paddle.compat` has PyTorch's."""
    return lambda *args, **kwargs: getattr(paddle.compat, name)(*args, **kwargs)


def _of_list(name: str) -> Callable[..., Any]:
    return lambda *tensors: getattr(paddle, name)(list(tensors))


def _norm(input: Any, p: Any = "fro", dim: Any = None, keepdim: Any = False, **more: Any) -> Any:
    """`torch.norm` takes a number for a vector's norm, over however many dims."""
    if p == "nuc":
        return KEPT
    return paddle.linalg.vector_norm(input, 2.0 if p in ("fro", None) else p, dim, keepdim, **more)


def _linalg_norm(input: Any, ord: Any = None, dim: Any = None, keepdim: Any = False, **more: Any) -> Any:
    """Without an axis, Paddle flattens a matrix."""
    if ord is None or dim is not None:
        return KEPT
    return paddle.linalg.norm(input, ord, host.list(host.range(input.ndim)), keepdim, **more)


def _pinv(input: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = None) -> Any:
    default = host.max(input.shape[-2:]) * paddle.finfo(input.dtype).eps
    return paddle.linalg.pinv(input, next(each for each in (rtol, rcond, default) if each is not None), hermitian)


def _as_strided(input: Any, size: Any, stride: Any, storage_offset: Any = None) -> Any:
    offset = input.offset if storage_offset is None else storage_offset * input.element_size()
    return input.as_strided(size, stride, offset=offset)


def _spread(name: str) -> Callable[..., Any]:
    def spelling(
        input: Any, dim: Any = None, unbiased: Any = True, keepdim: Any = False, *, correction: Any = None, **more: Any
    ) -> Any:
        dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
        if correction in (None, 0, 1):
            return getattr(paddle, name)(
                input, dim, unbiased if correction is None else correction == 1, keepdim, **more
            )
        return KEPT

    return spelling


def _clamp(input: Any, min: Any = None, max: Any = None, **more: Any) -> Any:
    """A bound is a number, or a tensor without dimensions."""
    if any(type(bound) is Operand and bound.known and bound.known.shape for bound in (min, max)):
        raise Unsupported("a bound of `clip` with dimensions is missing")
    return KEPT


def _transform(name: str) -> Callable[..., Any]:
    return lambda input, s=None, dim=None, norm=None, **more: getattr(paddle.fft, name)(
        input, s, [dim] if isinstance(dim, int) else dim, norm or "backward", **more
    )


def _average_pool(rank: int) -> Callable[..., Any]:
    def spelling(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: Any = False,
        count_include_pad: Any = True,
        divisor_override: Any = None,
    ) -> Any:
        divisor = {"divisor_override": divisor_override} if divisor_override else {}
        options = {"ceil_mode": ceil_mode, "exclusive": not (count_include_pad or divisor)} | divisor
        return getattr(F, f"avg_pool{rank}d")(input, kernel_size, stride or None, padding, **options)

    return spelling


def _max_pool(rank: int) -> Callable[..., Any]:
    def spelling(
        input: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: Any = False,
        return_indices: Any = False,
    ) -> Any:
        if np.any(np.not_equal(dilation, 1)):
            raise Unsupported("max pooling with a dilation is missing")
        options = {"return_mask": return_indices, "ceil_mode": ceil_mode}
        return getattr(F, f"max_pool{rank}d")(input, kernel_size, stride or None, padding, **options)

    return spelling


def _max_unpool(rank: int) -> Callable[..., Any]:
    return lambda input, indices, kernel_size, stride=None, padding=0, output_size=None: getattr(
        F, f"max_unpool{rank}d"
    )(input, indices, kernel_size, stride, padding, output_size=output_size)


def _transposed_convolution(rank: int) -> Callable[..., Any]:
    return lambda input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1: getattr(
        F, f"conv{rank}d_transpose"
    )(input, weight, bias, stride, padding, output_padding, groups=groups, dilation=dilation)


def _batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: Any = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Any:
    """Paddle's running variance follows the biased one, so running statistics cannot be trained alike."""
    if training:
        if running_mean is not None or running_var is not None:
            return None
        running_mean, running_var = (make([input.shape[1]], input.dtype) for make in (paddle.zeros, paddle.ones))
    return F.batch_norm(input, running_mean, running_var, weight, bias, training, 1 - momentum, eps)


def _instance_norm(input: Any, running_mean: Any = None, running_var: Any = None, *args: Any, **kwargs: Any) -> Any:
    if running_mean is not None or running_var is not None:
        raise Unsupported("running statistics in instance_norm are missing")
    return KEPT


def _cross_entropy(
    input: Any, target: Any, weight: Any = None, *, ignore_index: Any = -100, label_smoothing: Any = 0.0, **more: Any
) -> Any:
    """Paddle's classes lie along the last axis, and it weighs soft or smoothed labels by another formula."""
    if not (input.known and target.known):
        return KEPT
    soft, rank = is_inexact(target.known.dtype), len(input.known.shape)
    if (soft or label_smoothing) and (weight is not None or ignore_index != -100 or rank > 2):
        return None
    options = {"soft_label": soft, "axis": 1 if rank > 2 else -1, "label_smoothing": label_smoothing}
    return F.cross_entropy(input, target, weight, ignore_index, **options, **more)


def _hinge(input: Any, target: Any, margin: Any = 1.0, **more: Any) -> Any:
    """Neither manual says what a label other than 1 and -1 gives."""
    return KEPT if not target.known or np.all(np.abs(target.known.array()) == 1) else None


def _multi_margin(input: Any, target: Any, p: Any = 1, margin: Any = 1.0, weight: Any = None, **more: Any) -> Any:
    """Paddle raises the weight to the power too."""
    return KEPT if p == 1 or weight is None else None


def _dropout(name: str, default: bool) -> Callable[..., Any]:
    return lambda input, p=0.5, training=default, inplace=False: getattr(F, name)(
        input, p, training=training, **({"inplace": True} if inplace else {})
    )


def _interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: Any = "nearest",
    align_corners: Any = None,
    **more: Any,
) -> Any:
    return F.interpolate(input, size, scale_factor, mode, bool(align_corners), **more)


def _unpadded(position: int) -> Callable[..., Any]:
    """Paddle's embedding gives zeros at `padding_idx`, whatever the weight holds there."""
    return lambda *args, padding_idx=None, **more: KEPT if len(args) <= position and padding_idx is None else None


_FUNCTIONS: Respellings = {
    "norm": _norm,
    "linalg.norm": _linalg_norm,
    "linalg.pinv": _pinv,
    "linalg.svd": lambda A, full_matrices=True, **more: paddle.linalg.svd(A, full_matrices, **more),
    "linalg.slogdet slogdet": _compatible("slogdet"),
    "linalg.cross": lambda input, other, *, dim=-1, **more: paddle.linalg.cross(input, other, dim, **more),
    "linalg.diagonal": lambda A, *, offset=0, dim1=-2, dim2=-1: paddle.diagonal(A, offset, dim1, dim2),
    "linalg.lu_solve": lambda LU, pivots, B, *, left=True, adjoint=False: (
        paddle.linalg.lu_solve(B, LU, pivots, "C" if adjoint else "N") if left else None
    ),
    "Tensor.qr": lambda input, some=True: input.qr("reduced" if some else "complete"),
    "as_strided": _as_strided,
    "polygamma special.polygamma": lambda n, input, **more: paddle.polygamma(input, n, **more),
    "Tensor.polygamma": _up_to(2),
    **{name: _of_list(name) for name in ("block_diag", "broadcast_tensors", "cartesian_prod")},
    **{name: _spread(name) for name in ("std", "var")},
    **{f"Tensor.{name}": _compatible(name) for name in _COMPATIBLE_METHODS},
    "allclose": lambda input, other, *args, **more: paddle.allclose(input, other, *args, **more).item(),
    "clamp clip clamp_ clip_": _clamp,
    "nansum": lambda input, dim=None, keepdim=False, **more: paddle.nansum(input, dim, keepdim=keepdim, **more),
    "index_fill": lambda input, dim, index, value: input.index_fill(index, dim, value),
    "Tensor.index_fill_": lambda input, dim, index, value: input.index_fill_(index, dim, value),
    "slice_scatter": lambda input, src, dim=0, start=None, end=None, step=1: paddle.slice_scatter(
        input, src, [dim], [start or 0], [input.shape[dim] if end is None else end], [step]
    ),
    "Tensor.where": lambda input, condition, other: paddle.where(condition, input, other),
    "randint": lambda *args, **more: paddle.randint(*(0,) * (len(args) + ("size" in more) < 3), *args, **more),
    **{f"fft.{kind}fftn": _transform(f"{kind}fftn") for kind in ("", "i", "r", "ir", "h", "ih")},
    # Other results under the same name.
    "linalg.lu histogram histogramdd": lambda *args, **kwargs: None,
}

_NETWORKS: Respellings = {
    **{f"F.avg_pool{rank}d": _average_pool(rank) for rank in (1, 2, 3)},
    **{f"F.max_pool{rank}d": _max_pool(rank) for rank in (1, 2, 3)},
    **{f"F.max_unpool{rank}d": _max_unpool(rank) for rank in (1, 2, 3)},
    **{f"F.conv_transpose{rank}d conv_transpose{rank}d": _transposed_convolution(rank) for rank in (1, 2, 3)},
    "F.batch_norm": _batch_norm,
    "F.instance_norm": _instance_norm,
    "F.rms_norm": lambda input, normalized_shape, weight=None, eps=None: F.rms_norm(
        input, normalized_shape, weight, paddle.finfo(input.dtype).eps if eps is None else eps
    ),
    "F.cross_entropy": _cross_entropy,
    "F.hinge_embedding_loss": _hinge,
    "F.multi_margin_loss": _multi_margin,
    "F.smooth_l1_loss": lambda input, target, *, reduction="mean", beta=1.0: (
        F.smooth_l1_loss(input, target, reduction, float(beta), is_huber=False) if beta else None
    ),
    **{f"F.{name}": _dropout(name, True) for name in ("dropout", "dropout1d", "dropout2d", "dropout3d")},
    **{f"F.{name}": _dropout(name, False) for name in ("alpha_dropout", "feature_alpha_dropout")},
    "F.rrelu": lambda input, lower=1 / 8, upper=1 / 3, training=False: F.rrelu(input, lower, upper, training),
    "F.hardsigmoid": lambda input: F.hardsigmoid(input, slope=1 / 6),
    "F.embedding nn.Embedding": _unpadded(2),
    "F.interpolate": _interpolate,
    "F.grid_sample": lambda input, grid, mode="bilinear", padding_mode="zeros", align_corners=None: F.grid_sample(
        input, grid, mode, padding_mode, bool(align_corners)
    ),
    "F.affine_grid": lambda theta, size, align_corners=None: F.affine_grid(theta, size, bool(align_corners)),
    "F.fold": lambda input, output_size, kernel_size, dilation=1, padding=0, stride=1: F.fold(
        input, output_size, kernel_size, stride, padding, dilation
    ),
    "nn.SELU": _up_to(0),
    "F.selu nn.Dropout2d nn.Dropout3d": _up_to(1),
    "F.elu F.celu F.leaky_relu F.mse_loss F.l1_loss F.kl_div F.soft_margin_loss": _up_to(2),
    "F.hardtanh F.nll_loss F.binary_cross_entropy F.binary_cross_entropy_with_logits F.gumbel_softmax": _up_to(3),
    "nn.LPPool1d nn.LPPool2d nn.AdaptiveLogSoftmaxWithLoss": _up_to(3),
    "F.poisson_nll_loss F.margin_ranking_loss F.cosine_embedding_loss F.lp_pool1d F.lp_pool2d": _up_to(4),
    "F.triplet_margin_loss": _up_to(7),
    # Other algorithms, layouts or parameters under the same name.
    """F.ctc_loss F.fractional_max_pool2d F.fractional_max_pool3d nn.CTCLoss nn.FractionalMaxPool2d
    nn.FractionalMaxPool3d nn.RNN nn.GRU nn.LSTM nn.Transformer nn.TransformerEncoderLayer nn.TransformerDecoderLayer
    nn.SyncBatchNorm nn.CrossEntropyLoss nn.SmoothL1Loss nn.HingeEmbeddingLoss nn.MultiMarginLoss
    nn.Fold""": lambda *args, **kwargs: None,
}

SPELLINGS: Respellings = {**_FUNCTIONS, **_NETWORKS}
