"""Recurrent layers, over whole sequences and one step at a time."""

from __future__ import annotations

import math
import numbers
import warnings
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import init
from torchtwin.nn._types import Device, DType
from torchtwin.nn.modules._members import add_parameters
from torchtwin.nn.modules.module import Module
from torchtwin.nn.modules.utils import _changed_settings
from torchtwin.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]


_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def _reset_uniformly(layer: Module) -> None:
    bound = 1 / math.sqrt(layer.hidden_size) if layer.hidden_size > 0 else 0
    for parameter in layer.parameters():
        init.uniform_(parameter, -bound, bound)


class RNNBase(Module):
    """A stack of recurrent layers. `mode` is RNN_TANH, RNN_RELU, GRU or LSTM."""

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
        proj_size: int = 0,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size, self.num_layers = mode, input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.bidirectional, self.proj_size = bias, batch_first, bidirectional, proj_size
        self._check_settings(dropout)
        self.dropout = float(dropout)
        gates, width = _GATES[mode] * hidden_size, proj_size or hidden_size
        suffixes = ("", "_reverse") if bidirectional else ("",)
        self._all_weights: list[list[str]] = []
        for layer in range(num_layers):
            shapes: dict[str, Any] = {
                "weight_ih": (gates, width * len(suffixes) if layer else input_size),
                "weight_hh": (gates, width),
                **({"bias_ih": (gates,), "bias_hh": (gates,)} if bias else {}),
                **({"weight_hr": (proj_size, hidden_size)} if proj_size else {}),
            }
            for suffix in suffixes:
                named = {f"{name}_l{layer}{suffix}": shape for name, shape in shapes.items()}
                add_parameters(self, device, dtype, **named)
                self._all_weights.append(list(named))
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    def _check_settings(self, dropout: Any) -> None:
        who = self._get_name()
        if self.mode not in _GATES:
            raise ValueError(f"{who}: mode {self.mode!r} is none of {', '.join(_GATES)}")
        if isinstance(dropout, bool) or not isinstance(dropout, numbers.Real) or not 0 <= float(dropout) <= 1:
            raise ValueError(f"{who}: dropout must be a number in [0, 1], but is {dropout!r}")
        if dropout and self.num_layers == 1:
            warnings.warn(f"{who}: dropout acts between layers, and there is only one", stacklevel=4)
        for name, kind in (("bias", bool), ("batch_first", bool), ("input_size", int), ("hidden_size", int)):
            if not isinstance(getattr(self, name), kind):
                raise TypeError(f"{who}: {name} must be of type {kind.__name__}, but is {getattr(self, name)!r}")
        for name in ("input_size", "hidden_size", "num_layers"):
            if getattr(self, name) <= 0:
                raise ValueError(f"{who}: {name} must be positive, but is {getattr(self, name)}")
        if not 0 <= self.proj_size < self.hidden_size:
            raise ValueError(f"{who}: proj_size must lie in [0, {self.hidden_size}), but is {self.proj_size}")

    def reset_parameters(self) -> None:
        _reset_uniformly(self)

    def flatten_parameters(self) -> None:
        """Packs the weights for cuDNN in PyTorch; on a CPU there is nothing to do."""

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The weights of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._flat_weights_names]

    def __getstate__(self) -> dict[str, Any]:
        # PyTorch caches this list, and expects it in a pickle.
        return {**vars(self), "_flat_weights": [self._parameters.get(name) for name in self._flat_weights_names]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({k: v for k, v in state.items() if k not in ("_flat_weights", "_flat_weight_refs")})

    def _initial_state(self, hx: Any, data: Tensor, batch: int | None) -> list[Tensor]:
        """The hidden state, and for an LSTM the cell state, checked and with a batch dimension."""
        depth = self.num_layers * (2 if self.bidirectional else 1)
        widths = [self.proj_size or self.hidden_size] + [self.hidden_size] * (self.mode == "LSTM")
        if hx is None:
            return [data.new_zeros(depth, 1 if batch is None else batch, width) for width in widths]
        states = [hx[0], hx[1]] if self.mode == "LSTM" else [hx]
        for state, width in zip(states, widths):
            shape = (depth, width) if batch is None else (depth, batch, width)
            if state.shape != shape:
                raise RuntimeError(f"{self._get_name()}: the state needs shape {shape}, but has {tuple(state.shape)}")
        return [state.unsqueeze(1) for state in states] if batch is None else states

    def _check_features(self, data: Tensor, weight: Tensor) -> None:
        if data.dtype != weight.dtype and not torch.is_autocast_enabled("cpu"):
            raise ValueError(f"{self._get_name()}: the input is {data.dtype}, but the weights are {weight.dtype}")
        if data.size(-1) != self.input_size:
            raise RuntimeError(f"{self._get_name()}: needs {self.input_size} features, but got {data.size(-1)}")

    def check_input(self, input: Tensor, batch_sizes: Tensor | None) -> None:
        """For a subclass's own forward: refuse what is not a batch, or with `batch_sizes` packed data."""
        if input.dim() != (3 if batch_sizes is None else 2):
            raise RuntimeError(f"{self._get_name()}: an input of shape {tuple(input.shape)} has the wrong rank")
        self._check_features(input, self._flat_weights[0])

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """`check_input`, and the same for the state."""
        self.check_input(input, batch_sizes)
        batch = input.size(0 if self.batch_first else 1) if batch_sizes is None else int(batch_sizes[0])
        self._initial_state(hidden, input, batch)

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """The state with its batch in another order."""
        return _reordered([hx], permutation)[0] if isinstance(hx, Tensor) else tuple(_reordered(hx, permutation))

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at every step, and every layer's final state."""
        weights, paired, run = self._flat_weights, self.mode == "LSTM", getattr(torch, self.mode.lower())
        settings = weights, self.bias, self.num_layers, self.dropout, self.training, self.bidirectional
        if isinstance(input, PackedSequence):
            self._check_features(input.data, weights[0])
            states = _reordered(self._initial_state(hx, input.data, int(input.batch_sizes[0])), input.sorted_indices)
            data, *states = run(input.data, input.batch_sizes, states if paired else states[0], *settings)
            output, states = input._replace(data=data), _reordered(states, input.unsorted_indices)
        elif input.dim() in (2, 3):
            self._check_features(input, weights[0])
            single, batch_dim = input.dim() == 2, 0 if self.batch_first else 1
            states = self._initial_state(hx, input, None if single else input.size(batch_dim))
            batch = input.unsqueeze(batch_dim) if single else input
            output, *states = run(batch, states if paired else states[0], *settings, self.batch_first)
            if single:
                output, states = output.squeeze(batch_dim), [state.squeeze(1) for state in states]
        else:
            raise ValueError(f"{self._get_name()}: needs 2 or 3 dimensions, but the shape is {tuple(input.shape)}")
        return output, tuple(states) if paired else states[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + _changed_settings(
            self, proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )


def _reordered(states: list[Tensor], order: Tensor | None) -> list[Tensor]:
    return states if order is None else [state.index_select(1, order) for state in states]


def _refuse_projection(layer: Module, proj_size: int | None) -> None:
    if proj_size is not None:
        raise ValueError(f"{type(layer).__name__}: only an LSTM takes proj_size")


class RNN(RNNBase):
    """h′ = tanh(W_ih x + b_ih + W_hh h + b_hh), or the same with ReLU."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: DType = None,
        *,
        proj_size: None = None,
    ) -> None:
        _refuse_projection(self, proj_size)
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"RNN: nonlinearity must be 'tanh' or 'relu', but is {nonlinearity!r}")
        self.nonlinearity = nonlinearity
        settings = input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(f"RNN_{nonlinearity.upper()}", *settings, 0, device, dtype)


class GRU(RNNBase):
    """Gated recurrent units. The weights hold the reset gate, the update gate and the candidate, in that order."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: DType = None,
        *,
        proj_size: None = None,
    ) -> None:
        _refuse_projection(self, proj_size)
        settings = input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional
        super().__init__("GRU", *settings, 0, device, dtype)


class LSTM(RNNBase):
    """Long short-term memory. The weights hold the input, forget, candidate and output gates, in that order."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        settings = input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional
        super().__init__("LSTM", *settings, proj_size, device, dtype)


class RNNCellBase(Module):
    """The weights of one recurrent step with `num_chunks` gates."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Device = None, dtype: DType = None
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        gates = num_chunks * hidden_size
        add_parameters(self, device, dtype, weight_ih=(gates, input_size), weight_hh=(gates, hidden_size))
        add_parameters(self, device, dtype, bias_ih=(gates,) if bias else None, bias_hh=(gates,) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset_uniformly(self)

    def _step(self, cell: Any, input: Tensor, hx: Any, paired: bool = False) -> Any:
        given = [] if hx is None else list(hx) if paired else [hx]
        for tensor in (input, *given):
            if tensor.dim() not in (1, 2):
                raise ValueError(f"{self._get_name()}: needs 1 or 2 dimensions, but a shape is {tuple(tensor.shape)}")
        single = input.dim() == 1
        if single:
            input, given = input.unsqueeze(0), [state.unsqueeze(0) for state in given]
        states = [input.new_zeros(len(input), self.hidden_size)] * (1 + paired) if hx is None else given
        state = cell(input, states if paired else states[0], self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        if not single:
            return state
        return tuple(part.squeeze(0) for part in state) if paired else state.squeeze(0)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}{_changed_settings(self, bias=True)}"


class RNNCell(RNNCellBase):
    """One step of an RNN."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        if self.nonlinearity not in ("tanh", "relu"):
            raise RuntimeError(f"RNNCell: nonlinearity must be 'tanh' or 'relu', but is {self.nonlinearity!r}")
        return self._step(torch.rnn_tanh_cell if self.nonlinearity == "tanh" else torch.rnn_relu_cell, input, hx)

    def extra_repr(self) -> str:
        return super().extra_repr() + _changed_settings(self, nonlinearity="tanh")


class GRUCell(RNNCellBase):
    """One step of a GRU."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Device = None, dtype: DType = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(torch.gru_cell, input, hx)


class LSTMCell(RNNCellBase):
    """One step of an LSTM."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Device = None, dtype: DType = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        return self._step(torch.lstm_cell, input, hx, paired=True)
