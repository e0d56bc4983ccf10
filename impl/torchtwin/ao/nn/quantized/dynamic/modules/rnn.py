"""Dynamically quantized recurrent layers. Their products are quantized, and their gates are not."""

from __future__ import annotations

from functools import partial
from typing import Any

import torchtwin as torch
from torchtwin import Tensor, nn
from torchtwin._ops.nn.recurrent import CELLS, advance, run_stack
from torchtwin._quantized.packed import PackedCell, ScriptObject, prepack
from torchtwin.ao.nn.quantized.modules._packed_module import PackedModule, blank_weight, observed, require_shape

__all__ = ["GRU", "LSTM", "GRUCell", "LSTMCell", "PackedParameter", "RNNBase", "RNNCell", "RNNCellBase"]

_DTYPES = (torch.qint8, torch.float16)
_SIDES = ("ih", "hh")


def _blank(shape: tuple[int, int], bias: bool, dtype: torch.dtype) -> ScriptObject:
    gates, width = shape
    return prepack(blank_weight(gates, width, dtype), torch.zeros(gates, dtype=torch.float32) if bias else None, dtype)


def _converted(layer: nn.Module, name: str) -> tuple[ScriptObject, torch.dtype]:
    """The float layer's `weight_NAME` and `bias_NAME`, packed."""
    weight, dtype = observed(getattr(layer, f"weight_{name}"), layer, _DTYPES)
    return prepack(weight, getattr(layer, f"bias_{name}").float() if layer.bias else None, dtype), dtype


def _require_like(found: Any, own: ScriptObject) -> None:
    if not isinstance(found, ScriptObject) or isinstance(found.packed, PackedCell) != isinstance(
        own.packed, PackedCell
    ):
        raise RuntimeError("expected packed weights of this kind of layer")
    if isinstance(own.packed, PackedCell):
        _require_like(found.packed.of_input, own.packed.of_input)
        _require_like(found.packed.of_state, own.packed.of_state)
    else:
        require_shape(found.packed.shape, own.packed.shape)


class PackedParameter(PackedModule):
    """The holder of the weights of one layer and direction."""

    _entry_names = ("param",)

    def __init__(self, param: ScriptObject) -> None:
        super().__init__()
        self.param = param

    def _restore(self, *entries: Any) -> None:
        _require_like(entries[0], self.param)
        self.param = entries[0]


class RNNBase(nn.Module):
    """A stack of layers. `mode` is LSTM or GRU."""

    _version = 2
    proj_size = 0

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: torch.dtype = torch.qint8,
    ) -> None:
        super().__init__()
        settings = input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional
        model = nn.RNNBase(mode, *settings, device="meta")
        self.mode, self.input_size, self.hidden_size, self.num_layers = mode, input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout, self.bidirectional = bias, batch_first, model.dropout, bidirectional
        self.dtype, self.version, self.training = dtype, self._version, False
        self._set_weights(lambda name: _blank(getattr(model, f"weight_{name}").shape, bias, dtype))

    def _places(self) -> list[str]:
        suffixes = ("", "_reverse") if self.bidirectional else ("",)
        return [f"l{layer}{suffix}" for layer in range(self.num_layers) for suffix in suffixes]

    def _set_weights(self, pack: Any) -> None:
        cells = [PackedCell(pack(f"ih_{place}"), pack(f"hh_{place}")) for place in self._places()]
        self._all_weight_values = nn.ModuleList(PackedParameter(ScriptObject(cell)) for cell in cells)

    def _packed(self) -> dict[str, Any]:
        cells = (holder.param.packed for holder in self._all_weight_values)
        return {
            f"{side}_{place}": part.packed
            for place, cell in zip(self._places(), cells)
            for side, part in zip(_SIDES, (cell.of_input, cell.of_state))
        }

    def get_weight(self) -> dict[str, Tensor]:
        return {f"weight_{name}": packed.weight() for name, packed in self._packed().items()}

    def get_bias(self) -> dict[str, Tensor]:
        return {f"bias_{name}": packed.bias for name, packed in self._packed().items()}

    def set_weight_bias(self, weight_bias_dict: dict[str, Tensor]) -> None:
        """Takes what `get_weight` and `get_bias` give, in one dict."""
        given, own = weight_bias_dict, self._packed()
        for name, packed in own.items():
            require_shape(given[f"weight_{name}"].shape, packed.shape)
        self._set_weights(lambda name: prepack(given[f"weight_{name}"], given[f"bias_{name}"], self.dtype))

    _initial_state: Any = nn.RNNBase._initial_state
    permute_hidden: Any = nn.RNNBase.permute_hidden
    extra_repr = nn.RNNBase.extra_repr

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at every step, and every layer's final state."""
        if isinstance(input, nn.utils.rnn.PackedSequence):
            start = None if hx is None else self.permute_hidden(hx, input.sorted_indices)
            rows, state = self._run(input.data, input.batch_sizes.tolist(), start)
            return input._replace(data=rows), self.permute_hidden(state, input.unsorted_indices)
        if input.dim() != 3:
            raise RuntimeError(f"{self._get_name()}: needs 3 dimensions, but the shape is {tuple(input.shape)}")
        steps = input.transpose(0, 1) if self.batch_first else input
        rows, state = self._run(steps.flatten(0, 1), [steps.size(1)] * len(steps), hx)
        output = rows.unflatten(0, steps.shape[:2])
        return output.transpose(0, 1) if self.batch_first else output, state

    def _run(self, rows: Tensor, sizes: list[int], hx: Any) -> tuple[Tensor, Any]:
        paired = self.mode == "LSTM"
        states = self._initial_state(hx, rows, sizes[0] if sizes else 0)
        products: Any = [
            partial(part.packed, reduce_range=cell.reduce_range)
            for cell in (holder.param.packed for holder in self._all_weight_values)
            for part in (cell.of_input, cell.of_state)
        ]
        settings = products, False, self.num_layers, self.dropout, self.training, self.bidirectional
        name = self.mode.lower()
        output, *final = run_stack(name, CELLS[name], rows, sizes, states if paired else states[0], *settings)
        return output, tuple(final) if paired else final[0]

    def _get_name(self) -> str:
        return f"DynamicQuantized{self.mode}"

    def _repr_children(self) -> list[str]:
        return []

    @classmethod
    def from_float(cls, mod: Any, use_precomputed_fake_quant: bool = False) -> Any:
        """The float layer, quantized as its `qconfig` says."""
        if mod.proj_size:
            raise NotImplementedError("an LSTM with proj_size cannot be quantized")
        names = (name.removeprefix("weight_") for name in mod._flat_weights_names if name.startswith("weight_"))
        converted = {name: _converted(mod, name) for name in names}
        settings = mod.num_layers, mod.bias, mod.batch_first, mod.dropout, mod.bidirectional
        made = {"LSTM": LSTM, "GRU": GRU}[mod.mode](mod.input_size, mod.hidden_size, *settings, converted["ih_l0"][1])
        made._set_weights(lambda name: converted[name][0])
        return made


class LSTM(RNNBase):
    """`nn.LSTM`, without `proj_size`, and with a `dtype` of qint8 or float16."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase):
    """`nn.GRU`, with a `dtype` of qint8 or float16."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class RNNCellBase(PackedModule):
    """The weights of one recurrent step with `num_chunks` gates."""

    _entry_names = ("_packed_weight_ih", "_packed_weight_hh")

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, num_chunks: int = 4, dtype: Any = torch.qint8
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias, self.weight_dtype = input_size, hidden_size, bias, dtype
        self._keep(*(_blank((num_chunks * hidden_size, width), bias, dtype) for width in (input_size, hidden_size)))

    def _keep(self, of_input: ScriptObject, of_state: ScriptObject) -> None:
        # Written past `__setattr__`, which would make parameters of the biases.
        vars(self).update(_packed_weight_ih=of_input, _packed_weight_hh=of_state)
        vars(self).update(bias_ih=of_input.packed.bias, bias_hh=of_state.packed.bias)

    def _restore(self, *entries: Any) -> None:
        for found, own in zip(entries, self._entries()):
            _require_like(found, own)
        self._keep(*entries)

    def get_weight(self) -> dict[str, Tensor]:
        return {f"weight_{side}": part.packed.weight() for side, part in zip(_SIDES, self._entries())}

    def get_bias(self) -> dict[str, Tensor]:
        return {f"bias_{side}": part.packed.bias for side, part in zip(_SIDES, self._entries())}

    def set_weight_bias(self, weight_bias_dict: dict[str, dict[str, Tensor]]) -> None:
        """Takes what `get_weight` gives under "weight", and what `get_bias` gives under "bias"."""
        weights, biases = weight_bias_dict["weight"], weight_bias_dict["bias"]
        self._restore(*(prepack(weights[f"weight_{s}"], biases[f"bias_{s}"], self.weight_dtype) for s in _SIDES))

    def _step(self, name: str, input: Tensor, hx: Any) -> Any:
        paired, shape = name == "lstm", (len(input), self.hidden_size)
        state = [input.new_zeros(shape)] * (1 + paired) if hx is None else list(hx) if paired else [hx]
        if input.dim() != 2 or [part.shape for part in state] != [shape] * (1 + paired):
            shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (input, *state))
            raise RuntimeError(f"{self._get_name()}: needs a matrix and a state of shape {shape}, but got {shapes}")
        fresh = advance(CELLS[name], self._packed_weight_ih.packed(input), state, self._packed_weight_hh.packed, None)
        return tuple(fresh) if paired else fresh[0]

    def _get_name(self) -> str:
        return f"DynamicQuantized{type(self).__name__}"

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}{'' if self.bias else ', bias=False'}"

    @classmethod
    def from_float(cls, mod: Any, use_precomputed_fake_quant: bool = False) -> Any:
        """The float cell, quantized as its `qconfig` says."""
        (of_input, dtype), (of_state, _) = (_converted(mod, side) for side in _SIDES)
        settings = {"nonlinearity": mod.nonlinearity} if hasattr(mod, "nonlinearity") else {}
        made = cls(mod.input_size, mod.hidden_size, mod.bias, dtype=dtype, **settings)
        made._restore(of_input, of_state)
        return made


class RNNCell(RNNCellBase):
    """`nn.RNNCell`, with a `dtype` of qint8 or float16."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh", dtype: Any = torch.qint8
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Any:
        if self.nonlinearity not in ("tanh", "relu"):
            raise RuntimeError(f"RNNCell: nonlinearity must be 'tanh' or 'relu', but is {self.nonlinearity!r}")
        return self._step(f"rnn_{self.nonlinearity}", input, hx)

    def extra_repr(self) -> str:
        return super().extra_repr() + ("" if self.nonlinearity == "tanh" else f", nonlinearity={self.nonlinearity}")


class GRUCell(RNNCellBase):
    """`nn.GRUCell`, with a `dtype` of qint8 or float16."""

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True, dtype: Any = torch.qint8) -> None:
        super().__init__(input_size, hidden_size, bias, 3, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Any:
        return self._step("gru", input, hx)


class LSTMCell(RNNCellBase):
    """`nn.LSTMCell`, with a `dtype` of qint8 or float16."""

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True, dtype: Any = torch.qint8) -> None:
        super().__init__(input_size, hidden_size, bias, 4, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> Any:
        return self._step("lstm", input, hx)
