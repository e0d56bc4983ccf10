"""The reference at the candidate's precision. Its error against float64 says how much error is due."""

from __future__ import annotations

import copy
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..judging.tolerances import EPS
from .runner import Runner


@dataclass(frozen=True)
class Precision:
    """An error may be `ratio` times the yardstick's. One below `floor` always passes: the yardstick may be lucky."""

    ratio: float
    floor: float
    bits: int = 0  # of a quantized model


#: From the finest to the coarsest. Sums in 32 bits differ most by their order; narrower types add up in 32 bits too.
PRECISIONS = {
    "float64": Precision(8, 1e-11),
    "float32": Precision(8, 16 * EPS["float32"]),
    "float16": Precision(4, 2 * EPS["float16"]),
    "bfloat16": Precision(4, 2 * EPS["bfloat16"]),
    "int8": Precision(4, 0.0, bits=8),
    "int4": Precision(2, 0.0, bits=4),
}


def coarsest(*precisions: str) -> str:
    return max(precisions, key=list(PRECISIONS).index)


def yardstick(reference: Runner, dtype: str, precision: str, quantized: Collection[str]) -> Runner:
    """`dtype` is the reference's. Where the precision is an integer's, the layers in `quantized` round to it."""
    if precision == dtype:
        return reference
    model, bits = copy.deepcopy(reference.model), PRECISIONS[precision].bits
    if not bits:
        return Runner(model.to(getattr(reference.library.module, precision)), reference.library, dtype)
    for layer in map(model.get_submodule, quantized):
        if matrices := [weight for weight in layer.parameters(recurse=False) if weight.ndim > 1]:
            for weight in matrices:
                weight.data = _quantized(weight.data, bits)
            layer.register_forward_pre_hook(partial(_quantize_inputs, reference.library.module))
    return Runner(model, reference.library, dtype)


def _quantize_inputs(torch: Any, layer: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(_quantized(arg, 8) if torch.is_tensor(arg) and arg.is_floating_point() else arg for arg in args)


def _quantized(tensor: Any, bits: int) -> Any:
    """Rounded to so many bits, with one scale for the whole tensor. A gradient passes straight through."""
    plain = tensor.detach()
    if not plain.numel() or not (step := float(plain.abs().max()) / (2 ** (bits - 1) - 1)):
        return tensor
    return tensor + ((plain / step).round() * step - plain)
