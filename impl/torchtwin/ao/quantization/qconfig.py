"""How a layer is to be quantized."""

from __future__ import annotations

from typing import Any, NamedTuple

import torchtwin as torch
from torchtwin.ao.quantization import observer

__all__ = [
    "QConfig",
    "default_dynamic_qconfig",
    "float16_dynamic_qconfig",
    "float_qparams_weight_only_qconfig",
    "per_channel_dynamic_qconfig",
]


class QConfig(NamedTuple):
    """What makes the observers for a layer's activations and weight. A dynamic layer uses only the second."""

    activation: Any
    weight: Any


default_dynamic_qconfig = QConfig(observer.default_dynamic_quant_observer, observer.default_weight_observer)
per_channel_dynamic_qconfig = default_dynamic_qconfig._replace(weight=observer.default_per_channel_weight_observer)
float16_dynamic_qconfig = QConfig(
    observer.PlaceholderObserver.with_args(dtype=torch.float16, is_dynamic=True),
    observer.PlaceholderObserver.with_args(dtype=torch.float16),
)
float_qparams_weight_only_qconfig = QConfig(observer.PlaceholderObserver, observer.default_float_qparams_observer)
