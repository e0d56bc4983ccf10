"""Layers with weights of qint8 or float16, that take and give float32."""

from torchtwin._names.lazy import namespace
from torchtwin.ao.nn.quantized.dynamic.modules.linear import Linear
from torchtwin.ao.nn.quantized.dynamic.modules.rnn import GRU, LSTM, GRUCell, LSTMCell, RNNCell

__all__ = ["GRU", "LSTM", "GRUCell", "LSTMCell", "Linear", "RNNCell"]
__getattr__, __dir__ = namespace(__name__)
