"""PyTorch's path to the helpers that third-party losses use to read a reduction."""

from torchtwin._ops.nn.loss_reduction import legacy_reduction as legacy_get_string
from torchtwin._ops.nn.loss_reduction import reduction_number as get_enum

__all__ = ["get_enum", "legacy_get_string"]
