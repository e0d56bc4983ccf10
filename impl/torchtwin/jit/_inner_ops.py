"""Tensor ops whose name or arguments in TorchScript differ from Python's, in terms of the public ones."""

import functools
from collections.abc import Callable
from typing import Any

import torchtwin
from torchtwin import Tensor
from torchtwin.nn import functional as F

from .._names.gaps import gap
from ..amp import _casting
from ._codes import BAG_MODES, LOSSES, REDUCTIONS, decode

Op = Callable[..., Any]


def _layer(name: str) -> Op:
    # Looked up at the call, so that a missing layer fails only the archives that use it.
    return lambda *args, **kwargs: getattr(F, name)(*args, **kwargs)


def _with_alpha(name: str) -> Op:
    def op(a: Any, b: Any, alpha: Any = 1, **out: Tensor) -> Tensor:
        function = getattr(Tensor if name.endswith("_") else torchtwin, name)
        return function(a, b, **out) if alpha == 1 else function(a, b, alpha=alpha, **out)

    return op


def _slice(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    return input[(slice(None),) * range(input.dim())[dim] + (slice(start, end, step),)]


def _key(indices: list[Tensor | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


def _index_put_(input: Tensor, indices: list[Any], values: Tensor, accumulate: bool = False) -> Tensor:
    if accumulate:
        return input.index_put_(tuple(indices), values, accumulate=True)
    input[_key(indices)] = values
    return input


def _to(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    # Among the positional arguments, the first integer is a dtype and a second one a memory format.
    keywords = iter(("dtype", "memory_format"))
    flags = iter(("non_blocking", "copy"))
    for arg in args:
        if isinstance(arg, Tensor):
            kwargs[next(keywords)] = arg.dtype
        elif isinstance(arg, bool):
            kwargs[next(flags)] = arg
        elif isinstance(arg, int):
            keyword = next(keywords)
            kwargs[keyword] = decode(keyword, arg)
        elif arg is not None:
            kwargs["device"] = arg
    return input.to(**kwargs)


def _softmax(name: str) -> Op:
    return lambda input, dim, dtype=None: getattr(F, name)(input, dim, dtype=decode("dtype", dtype))


def _convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    *gpu_flags: bool,
) -> Tensor:
    rank = weight.dim() - 2
    if transposed:
        return _layer(f"conv_transpose{rank}d")(input, weight, bias, stride, padding, output_padding, groups, dilation)
    return _layer(f"conv{rank}d")(input, weight, bias, stride, padding, dilation, groups)


def _running_norm(name: str) -> Op:
    def op(
        input: Tensor,
        weight: Any,
        bias: Any,
        mean: Any,
        var: Any,
        learn: bool,
        momentum: float,
        eps: float,
        cudnn: bool,
    ) -> Tensor:
        return getattr(F, name)(input, mean, var, weight, bias, learn, momentum, eps)

    return op


def _pool(name: str, **fixed: bool) -> Op:
    # An empty stride means the kernel's size.
    return lambda input, kernel, stride=(), *rest: getattr(F, name)(input, kernel, stride or kernel, *rest, **fixed)


def _feature_dropout(input: Tensor, p: float, train: bool, inplace: bool = False) -> Tensor:
    # Whole channels are dropped, whatever the rank.
    if not train or p == 0:
        return input
    mask = F.dropout(input.new_ones(*input.shape[:2], *[1] * (input.dim() - 2)), p)
    return input.mul_(mask) if inplace else input * mask


def _upsample(mode: str, antialias: bool = False) -> Op:
    def op(input: Tensor, size: list[int] | None, *rest: Any) -> Tensor:
        align_corners, *scales = (None, *rest) if mode.startswith("nearest") else rest
        factors = scales[0] if size is None else None
        if size is not None and any(scale is not None for scale in scales):
            raise gap("upsampling with both a size and scale factors")
        return F.interpolate(input, size, factors, mode, align_corners, antialias=antialias)

    return op


def _elu(input: Tensor, alpha: float = 1.0, scale: float = 1, input_scale: float = 1) -> Tensor:
    if scale == input_scale == 1:
        return F.elu(input, alpha)
    return F.elu(torchtwin.where(input > 0, input, input * input_scale), alpha) * scale


def _loss(name: str, *extra: str) -> Op:
    def op(input: Tensor, target: Tensor, reduction: int = 1, *rest: Any) -> Tensor:
        return getattr(F, name)(input, target, reduction=REDUCTIONS[reduction], **dict(zip(extra, rest)))

    return op


def _weighted_loss(name: str, *extra: str) -> Op:
    def op(input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = 1, *rest: Any) -> Tensor:
        return getattr(F, name)(input, target, weight, reduction=REDUCTIONS[reduction], **dict(zip(extra, rest)))

    return op


def _listed_loss(name: str, *args: Any, **kwargs: Any) -> Tensor:
    named = dict(zip(LOSSES[name].split(), args)) | kwargs
    return getattr(F, name)(**named | {"reduction": REDUCTIONS[named.get("reduction", 1)]})


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    """Batch-first attention, which scripted layers switch to when no gradient is wanted."""
    q, k, v = (
        F.linear(x, weight, bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3))
    )
    scores = q @ k.transpose(-2, -1) * (width // heads) ** -0.5
    if mask is not None:
        # Type 1 masks keys by batch item. As in PyTorch's fused op, any value but zero hides a key.
        hidden = mask[:, None, None] if mask_type == 1 else mask
        scores = scores.masked_fill(hidden != 0, float("-inf"))
    weights = scores.softmax(-1)
    output = F.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return output, (weights.mean(1) if average else weights) if need_weights else None


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    in_weight, in_bias, out_weight, out_bias, use_gelu, norm_first, eps = rest[:7]
    first_norm, second_norm, widen, narrow = rest[7:9], rest[9:11], rest[11:13], rest[13:15]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(x: Tensor) -> Tensor:
        return _attention(
            x, x, x, width, heads, in_weight, in_bias, out_weight, out_bias, mask, False, False, mask_type
        )[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = F.linear(x, *widen)
        return F.linear(F.gelu(hidden) if use_gelu else F.relu(hidden), *narrow)

    for block, (weight, bias) in ((attend, first_norm), (feed_forward, second_norm)):
        norm = functools.partial(F.layer_norm, normalized_shape=(width,), weight=weight, bias=bias, eps=eps)
        x = x + block(norm(x)) if norm_first else norm(x + block(x))
    return x


def _pack(input: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    packed = torchtwin.nn.utils.rnn.pack_padded_sequence(input, lengths, batch_first)
    return packed.data, packed.batch_sizes


def _unpack(data: Tensor, batch_sizes: Tensor, batch_first: bool, padding: float, length: int) -> tuple[Tensor, Tensor]:
    rnn = torchtwin.nn.utils.rnn
    return rnn.pad_packed_sequence(rnn.PackedSequence(data, batch_sizes), batch_first, padding, length)


def _stft(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """One overload has Python's arguments. The other lacks `center` and `pad_mode`, and pads nothing."""
    if any(isinstance(arg, str) for arg in args) or kwargs.keys() & {"center", "pad_mode"}:
        return torchtwin.stft(input, *args, **kwargs)
    named = dict(zip(("normalized", "onesided", "return_complex", "align_to_window"), args[4:]))
    kwargs.update(named, center=False)
    return torchtwin.stft(input, *args[:4], **kwargs)


def _embedding_bag(
    weight: Tensor, input: Tensor, offsets: Tensor, by_frequency: bool = False, mode: int = 0, *rest: Any
) -> tuple[Tensor | None, ...]:
    """The other three results are for PyTorch's backward."""
    bags = F.embedding_bag(input, weight, offsets, None, 2, by_frequency, BAG_MODES[mode], *rest)
    return bags, None, None, None


def _set_grad_enabled(mode: bool) -> None:
    torchtwin.set_grad_enabled(mode)


INNER_OPS: dict[str, Op] = {
    **{name: _with_alpha(name) for name in ("add", "add_", "sub", "sub_", "rsub")},
    "size": lambda input, dim=None: list(input.shape) if dim is None else input.size(dim),
    "stride": lambda input, dim=None: list(input.stride()) if dim is None else input.stride(dim),
    "view": lambda input, shape: input.view(decode("dtype", shape)),
    "to": _to,
    "slice": _slice,
    "index": lambda input, indices: input[_key(indices)],
    "index_put": lambda input, *rest: _index_put_(input.clone(), *rest),
    "index_put_": _index_put_,
    "alias": lambda input: input[...],
    "lift_fresh": lambda input: input,
    "numpy_T": lambda input: input.permute(list(reversed(range(input.dim())))),
    "mT": lambda input: input.transpose(-2, -1),
    "broadcast_tensors": lambda tensors: list(torchtwin.broadcast_tensors(*tensors)),
    "tensordot": lambda a, b, a_dims, b_dims: torchtwin.tensordot(a, b, (a_dims, b_dims)),
    "frobenius_norm": lambda input, dim=None, keepdim=False: torchtwin.norm(input, 2, dim, keepdim),
    "constant_pad_nd": lambda input, pad, value=0: F.pad(input, pad, "constant", value),
    "set_grad_enabled": _set_grad_enabled,
    "is_autocast_enabled": _casting.is_autocast_enabled,
    "is_autocast_cpu_enabled": _casting.is_autocast_cpu_enabled,
    "softmax": _softmax("softmax"),
    "log_softmax": _softmax("log_softmax"),
    "log_sigmoid": _layer("logsigmoid"),
    "elu": _elu,
    "elu_": lambda input, *rest: input.copy_(_elu(input.clone(), *rest)),
    "dropout": lambda input, p, train: F.dropout(input, p, train),
    "dropout_": lambda input, p, train: F.dropout(input, p, train, inplace=True),
    "alpha_dropout": _layer("alpha_dropout"),
    "feature_alpha_dropout": _layer("feature_alpha_dropout"),
    "feature_dropout": _feature_dropout,
    "feature_dropout_": functools.partial(_feature_dropout, inplace=True),
    "embedding": lambda weight, input, padding=-1, by_frequency=False, sparse=False: F.embedding(
        input, weight, None if padding < 0 else padding, scale_grad_by_freq=by_frequency, sparse=sparse
    ),
    "convolution": _convolution,
    "_convolution": _convolution,
    "_convolution_mode": lambda input, weight, *rest: _layer(f"conv{weight.dim() - 2}d")(input, weight, *rest),
    "batch_norm": _running_norm("batch_norm"),
    "instance_norm": _running_norm("instance_norm"),
    # The last argument of these two is for cuDNN.
    "layer_norm": lambda *args: F.layer_norm(*args[:5]),
    "group_norm": lambda *args: F.group_norm(*args[:5]),
    "stft": _stft,
    "embedding_bag": _embedding_bag,
    "affine_grid_generator": _layer("affine_grid"),
    "block_diag": lambda tensors: torchtwin.block_diag(*tensors),
    "cartesian_prod": lambda tensors: torchtwin.cartesian_prod(*tensors),
    "kl_div": lambda input, target, reduction=1, log_target=False: F.kl_div(
        input, target, reduction=REDUCTIONS[reduction], log_target=log_target
    ),
    "im2col": _layer("unfold"),
    "col2im": _layer("fold"),
    "grid_sampler": lambda input, grid, mode, padding, align_corners: F.grid_sample(
        input, grid, ("bilinear", "nearest", "bicubic")[mode], ("zeros", "border", "reflection")[padding], align_corners
    ),
    "upsample_linear1d": _upsample("linear"),
    "upsample_bilinear2d": _upsample("bilinear"),
    "upsample_bicubic2d": _upsample("bicubic"),
    "upsample_trilinear3d": _upsample("trilinear"),
    "_upsample_bilinear2d_aa": _upsample("bilinear", antialias=True),
    "_upsample_bicubic2d_aa": _upsample("bicubic", antialias=True),
    **{name: functools.partial(_listed_loss, name) for name in LOSSES},
    "_unique2": lambda input, sorted=True, *flags: torchtwin.unique(input, sorted, True, True),
    "unique_dim": lambda input, dim, sorted=True, *flags: torchtwin.unique(input, sorted, True, True, dim),
    "unique_consecutive": lambda input, *flags, dim=None: torchtwin.unique_consecutive(
        input, True, True, *flags[2:] or [dim]
    ),
    "l1_loss": _loss("l1_loss"),
    "mse_loss": _loss("mse_loss"),
    "huber_loss": _loss("huber_loss", "delta"),
    "smooth_l1_loss": _loss("smooth_l1_loss", "beta"),
    "nll_loss_nd": _weighted_loss("nll_loss", "ignore_index"),
    "cross_entropy_loss": _weighted_loss("cross_entropy", "ignore_index", "label_smoothing"),
    "binary_cross_entropy": _weighted_loss("binary_cross_entropy"),
    "binary_cross_entropy_with_logits": lambda input, target, weight=None, pos_weight=None, reduction=1: (
        F.binary_cross_entropy_with_logits(
            input, target, weight, reduction=REDUCTIONS[reduction], pos_weight=pos_weight
        )
    ),
    "_native_multi_head_attention": _attention,
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "_pack_padded_sequence": _pack,
    "_pad_packed_sequence": _unpack,
}
for _rank in ("1d", "2d", "3d"):
    INNER_OPS |= {
        f"avg_pool{_rank}": _pool(f"avg_pool{_rank}"),
        f"max_pool{_rank}": _pool(f"max_pool{_rank}"),
        f"max_pool{_rank}_with_indices": _pool(f"max_pool{_rank}", return_indices=True),
        f"adaptive_max_pool{_rank}": functools.partial(_layer(f"adaptive_max_pool{_rank}"), return_indices=True),
        f"reflection_pad{_rank}": functools.partial(_layer("pad"), mode="reflect"),
        f"replication_pad{_rank}": functools.partial(_layer("pad"), mode="replicate"),
        f"upsample_nearest{_rank}": _upsample("nearest"),
        f"_upsample_nearest_exact{_rank}": _upsample("nearest-exact"),
    }
