"""Folding a batch norm's running statistics into the layer before it, for inference."""

from __future__ import annotations

from copy import deepcopy

from torchtwin import Tensor
from torchtwin.nn.modules.module import Module
from torchtwin.nn.parameter import Parameter

__all__ = ["fuse_conv_bn_eval", "fuse_conv_bn_weights", "fuse_linear_bn_eval", "fuse_linear_bn_weights"]


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of one convolution that does the work of both."""
    scale = (bn_rv + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
    shift = ((0 if conv_b is None else conv_b) - bn_rm) * scale + (0 if bn_b is None else bn_b)
    weight = conv_w * scale.view(-1, *[1] * (conv_w.dim() - 1 - transpose))
    return (
        Parameter(weight.to(conv_w.dtype), conv_w.requires_grad),
        Parameter(shift.to((conv_w if conv_b is None else conv_b).dtype), conv_b is not None and conv_b.requires_grad),
    )


def fuse_linear_bn_weights(
    linear_w: Tensor, linear_b: Tensor | None, bn_rm: Tensor, bn_rv: Tensor, bn_eps: float, bn_w: Tensor, bn_b: Tensor
) -> tuple[Parameter, Parameter]:
    """The weight and bias of one linear layer that does the work of both."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_conv_bn_eval(conv: Module, bn: Module, transpose: bool = False) -> Module:
    """A copy of the convolution with the batch norm folded in. Both must be in evaluation mode."""
    if conv.training or bn.training or bn.running_mean is None or bn.running_var is None:
        raise AssertionError("fusing needs both layers in evaluation mode, and a batch norm with running statistics")
    folded = deepcopy(conv)
    norm = bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias
    weight, bias = fuse_conv_bn_weights(conv.weight, conv.bias, *norm, transpose)
    folded.register_parameter("weight", weight)
    folded.register_parameter("bias", bias)
    return folded


def fuse_linear_bn_eval(linear: Module, bn: Module) -> Module:
    """A copy of the linear layer with the batch norm folded in. Both must be in evaluation mode."""
    if bn.num_features not in (1, linear.out_features):
        raise AssertionError(f"cannot fuse {linear.out_features} features with a batch norm of {bn.num_features}")
    return fuse_conv_bn_eval(linear, bn)
