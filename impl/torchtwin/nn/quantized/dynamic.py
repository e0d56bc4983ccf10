"""The older path of `ao.nn.quantized.dynamic`."""

from torchtwin._names.lazy import namespace

__all__ = ["GRU", "LSTM", "GRUCell", "LSTMCell", "Linear", "RNNCell"]  # noqa: F822
__getattr__, __dir__ = namespace(__name__, {"ao.nn.quantized.dynamic": " ".join(__all__)})
