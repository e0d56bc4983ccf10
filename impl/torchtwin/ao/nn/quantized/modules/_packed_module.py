"""What the quantized layers share."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import Module


class PackedModule(Module):
    """A module whose state dict has entries that are not its parameters or buffers."""

    #: The names of those entries, in the order of `_entries` and `_restore`.
    _entry_names: tuple[str, ...]

    def _entries(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self._entry_names)

    def _restore(self, *entries: Any) -> None:
        """Raises RuntimeError, and changes nothing, if the entries do not fit."""
        raise NotImplementedError

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.update(zip((prefix + name for name in self._entry_names), self._entries()))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        _, _, missing_keys, unexpected_keys, error_msgs = rest
        keys = [prefix + name for name in self._entry_names]
        super()._load_from_state_dict(state_dict, prefix, *rest)
        unexpected_keys[:] = [key for key in unexpected_keys if key not in keys]
        if missing := [key for key in keys if key not in state_dict]:
            missing_keys.extend(missing)
            return
        try:
            self._restore(*(state_dict[key] for key in keys))
        except RuntimeError as error:
            error_msgs.append(f"{', '.join(keys)} could not be loaded: {error}")


def require_shape(found: Any, wanted: Any) -> None:
    if tuple(found) != tuple(wanted):
        raise RuntimeError(f"size mismatch: the weight has shape {tuple(found)}, the layer needs {tuple(wanted)}")


def blank_weight(rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    """Zeros, for a layer whose weights are yet to be set."""
    if dtype is torch.float16:
        return torch.zeros(rows, columns, dtype=torch.float32)
    return torch._make_per_tensor_quantized_tensor(torch.zeros(rows, columns, dtype=torch.int8), 1.0, 0)


def observed(weight: Tensor, layer: Module, dtypes: tuple[torch.dtype, ...]) -> tuple[Tensor, torch.dtype]:
    """The weight as the layer's `qconfig` has it quantized, and the dtype that this chose."""
    if not hasattr(layer, "qconfig"):
        raise AssertionError(f"from_float: give the {type(layer).__name__} a qconfig first")
    usual = torch.ao.quantization.default_dynamic_qconfig
    observer = (layer.qconfig.weight if layer.qconfig and layer.qconfig.weight else usual.weight)()
    if observer.dtype not in dtypes:
        raise AssertionError(f"from_float: a {type(layer).__name__} takes weights of {dtypes}, not of {observer.dtype}")
    weight = weight.detach().float()
    if observer.dtype is torch.float16:
        return weight, torch.float16
    observer(weight)
    scale, zero_point = observer.calculate_qparams()
    if observer.qscheme in (torch.per_tensor_affine, torch.per_tensor_symmetric):
        return torch.quantize_per_tensor(weight, float(scale), int(zero_point), observer.dtype), observer.dtype
    return torch.quantize_per_channel(weight, scale, zero_point, observer.ch_axis, observer.dtype), observer.dtype
