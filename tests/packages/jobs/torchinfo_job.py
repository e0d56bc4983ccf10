"""torchinfo: summaries of a convolutional network, an LSTM and a Transformer layer"""

from common import report
from torch import nn
from torchinfo import summary

columns = "input_size", "output_size", "num_params", "kernel_size", "mult_adds"
convolutional = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.Flatten(), nn.LazyLinear(5))
report(
    convolutional=str(summary(convolutional, (2, 3, 8, 8), col_names=columns, verbose=0)),
    recurrent=str(summary(nn.LSTM(4, 8, 2), (3, 2, 4), col_names=columns, verbose=0)),
    attention=str(summary(nn.TransformerEncoderLayer(8, 2, 16), (5, 2, 8), col_names=columns, verbose=0)),
)
