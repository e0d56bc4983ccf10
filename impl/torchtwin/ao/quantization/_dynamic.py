"""Dynamic quantization of a whole model."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torchtwin as torch
from torchtwin import nn
from torchtwin.ao._swapping import swap_layers
from torchtwin.ao.nn import quantized
from torchtwin.ao.quantization import qconfig

_LAYERS = ("Linear", "LSTM", "GRU", "LSTMCell", "RNNCell", "GRUCell")
_TABLES = ("Embedding", "EmbeddingBag")
# For each dtype, its usual qconfig and the classes that get it unless others are named.
_DEFAULTS = {
    torch.qint8: (qconfig.default_dynamic_qconfig, _LAYERS),
    torch.float16: (qconfig.float16_dynamic_qconfig, _LAYERS),
    torch.quint8: (qconfig.float_qparams_weight_only_qconfig, _TABLES),
}


def get_default_dynamic_quant_module_mappings() -> dict[type, Any]:
    """The quantized class for each class of float layer."""
    homes = dict.fromkeys(_LAYERS, quantized.dynamic) | dict.fromkeys(_TABLES, quantized)
    mapping = {getattr(nn, name): getattr(home, name) for name, home in homes.items()}
    return mapping | {nn.modules.linear.NonDynamicallyQuantizableLinear: quantized.dynamic.Linear}


def quantize_dynamic(
    model: nn.Module,
    qconfig_spec: Any = None,
    dtype: torch.dtype = torch.qint8,
    mapping: Mapping[type, Any] | None = None,
    inplace: bool = False,
) -> Any:
    """The model in eval mode, with quantized layers in the place of its linear and recurrent ones.

    `qconfig_spec` is a set of classes and of modules' names, or a dict that gives each a `QConfig` or None. A module
    that it does not name takes after its parent. The model itself is never replaced.
    """
    if not isinstance(qconfig_spec, Mapping):
        if dtype not in _DEFAULTS:
            raise ValueError(f"quantize_dynamic: the dtype must be one of {list(_DEFAULTS)}, got {dtype}")
        usual, names = _DEFAULTS[dtype]
        chosen = [getattr(nn, name) for name in names] if qconfig_spec is None else qconfig_spec
        qconfig_spec = dict.fromkeys(chosen, usual)
    classes = get_default_dynamic_quant_module_mappings() if mapping is None else mapping
    model = model if inplace else copy.deepcopy(model)
    _assign(model.eval(), "", None, qconfig_spec)

    def convert(layer: nn.Module) -> Any:
        kind = classes.get(nn.utils.parametrize.type_before_parametrizations(layer))
        return kind.from_float(layer) if kind and getattr(layer, "qconfig", None) else None

    try:
        # All are made before any is put in place, so that a refusal leaves the model whole.
        made = {layer: convert(layer) for layer in model.modules() if layer is not model}
        swap_layers(model, made.get)
    finally:
        for module in model.modules():
            vars(module).pop("qconfig", None)
    return model


def _assign(module: Any, path: str, inherited: Any, spec: Mapping[Any, Any]) -> None:
    by_class = spec.get(nn.utils.parametrize.type_before_parametrizations(module), inherited)
    module.qconfig = getattr(module, "qconfig", spec.get(path, by_class))
    for name, child in module.named_children():
        _assign(child, f"{path}.{name}" if path else name, module.qconfig, spec)
