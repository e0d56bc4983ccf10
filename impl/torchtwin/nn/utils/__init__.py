"""Tools that work on modules and their parameters."""

# ruff: noqa: F401
from importlib import import_module
from typing import Any

from torchtwin.nn.utils.clip_grad import (
    clip_grad_norm,
    clip_grad_norm_,
    clip_grad_value_,
    clip_grads_with_norm_,
    get_total_norm,
)
from torchtwin.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters
from torchtwin.nn.utils.fusion import (
    fuse_conv_bn_eval,
    fuse_conv_bn_weights,
    fuse_linear_bn_eval,
    fuse_linear_bn_weights,
)
from torchtwin.nn.utils.init import skip_init
from torchtwin.nn.utils.memory_format import convert_conv2d_weight_memory_format, convert_conv3d_weight_memory_format
from torchtwin.nn.utils.spectral_norm import remove_spectral_norm, spectral_norm
from torchtwin.nn.utils.weight_norm import remove_weight_norm, weight_norm


def __getattr__(name: str) -> Any:
    if name in ("parametrizations", "parametrize", "prune", "rnn", "stateless"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
