"""The ops behind `nn.functional`."""

# ruff: noqa: F401

from torchtwin._ops.nn import (
    activations,
    attention,
    convolution,
    distances,
    dropout,
    embedding,
    interpolate,
    linear_cross_entropy,
    margin_losses,
    multi_head_attention,
    normalization,
    pooling,
    probability_losses,
    recurrent,
    regression_losses,
    shuffles,
    sliding_blocks,
)
