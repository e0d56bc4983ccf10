"""The layers, by family. A family's file loads when one of its layers is first named."""

# ruff: noqa: F403
from __future__ import annotations

from typing import TYPE_CHECKING

from torchtwin._names.lazy import namespace

_FAMILIES = {
    "activation": (
        "CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid LogSoftmax Mish "
        "MultiheadAttention PReLU RReLU ReLU ReLU6 SELU SiLU Sigmoid Softmax Softmax2d Softmin Softplus "
        "Softshrink Softsign Tanh Tanhshrink Threshold"
    ),
    "adaptive": "AdaptiveLogSoftmaxWithLoss",
    "batchnorm": ("BatchNorm1d BatchNorm2d BatchNorm3d LazyBatchNorm1d LazyBatchNorm2d LazyBatchNorm3d SyncBatchNorm"),
    "channelshuffle": "ChannelShuffle",
    "container": "Container ModuleDict ModuleList ParameterDict ParameterList Sequential",
    "conv": (
        "Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d LazyConv1d LazyConv2d "
        "LazyConv3d LazyConvTranspose1d LazyConvTranspose2d LazyConvTranspose3d"
    ),
    "distance": "CosineSimilarity PairwiseDistance",
    "dropout": "AlphaDropout Dropout Dropout1d Dropout2d Dropout3d FeatureAlphaDropout",
    "flatten": "Flatten Unflatten",
    "fold": "Fold Unfold",
    "instancenorm": (
        "InstanceNorm1d InstanceNorm2d InstanceNorm3d LazyInstanceNorm1d LazyInstanceNorm2d LazyInstanceNorm3d"
    ),
    "linear": "Bilinear Identity LazyLinear Linear",
    "linear_cross_entropy_options": "LinearCrossEntropyOptions",
    "loss": (
        "BCELoss BCEWithLogitsLoss CTCLoss CosineEmbeddingLoss CrossEntropyLoss GaussianNLLLoss "
        "HingeEmbeddingLoss HuberLoss KLDivLoss L1Loss LinearCrossEntropyLoss MSELoss MarginRankingLoss "
        "MultiLabelMarginLoss MultiLabelSoftMarginLoss MultiMarginLoss NLLLoss NLLLoss2d PoissonNLLLoss "
        "SmoothL1Loss SoftMarginLoss TripletMarginLoss TripletMarginWithDistanceLoss"
    ),
    "module": "Module",
    "normalization": "CrossMapLRN2d GroupNorm LayerNorm LocalResponseNorm RMSNorm",
    "padding": (
        "CircularPad1d CircularPad2d CircularPad3d ConstantPad1d ConstantPad2d ConstantPad3d "
        "ReflectionPad1d ReflectionPad2d ReflectionPad3d ReplicationPad1d ReplicationPad2d "
        "ReplicationPad3d ZeroPad1d ZeroPad2d ZeroPad3d"
    ),
    "pixelshuffle": "PixelShuffle PixelUnshuffle",
    "pooling": (
        "AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d AdaptiveMaxPool1d AdaptiveMaxPool2d "
        "AdaptiveMaxPool3d AvgPool1d AvgPool2d AvgPool3d FractionalMaxPool2d FractionalMaxPool3d LPPool1d "
        "LPPool2d LPPool3d MaxPool1d MaxPool2d MaxPool3d MaxUnpool1d MaxUnpool2d MaxUnpool3d"
    ),
    "rnn": "GRU GRUCell LSTM LSTMCell RNN RNNBase RNNCell RNNCellBase",
    "sparse": "Embedding EmbeddingBag",
    "transformer": (
        "Transformer TransformerDecoder TransformerDecoderLayer TransformerEncoder TransformerEncoderLayer"
    ),
    "upsampling": "Upsample UpsamplingBilinear2d UpsamplingNearest2d",
}

if TYPE_CHECKING:
    from torchtwin.nn.modules._attention import *
    from torchtwin.nn.modules.activation import *
    from torchtwin.nn.modules.adaptive import *
    from torchtwin.nn.modules.batchnorm import *
    from torchtwin.nn.modules.channelshuffle import *
    from torchtwin.nn.modules.container import *
    from torchtwin.nn.modules.conv import *
    from torchtwin.nn.modules.distance import *
    from torchtwin.nn.modules.dropout import *
    from torchtwin.nn.modules.flatten import *
    from torchtwin.nn.modules.fold import *
    from torchtwin.nn.modules.instancenorm import *
    from torchtwin.nn.modules.linear import *
    from torchtwin.nn.modules.linear_cross_entropy_options import *
    from torchtwin.nn.modules.loss import *
    from torchtwin.nn.modules.module import *
    from torchtwin.nn.modules.normalization import *
    from torchtwin.nn.modules.padding import *
    from torchtwin.nn.modules.pixelshuffle import *
    from torchtwin.nn.modules.pooling import *
    from torchtwin.nn.modules.rnn import *
    from torchtwin.nn.modules.sparse import *
    from torchtwin.nn.modules.transformer import *
    from torchtwin.nn.modules.upsampling import *
else:
    __all__ = sorted(layer for layers in _FAMILIES.values() for layer in layers.split())
    __getattr__, __dir__ = namespace(__name__, {f"nn.modules.{family}": names for family, names in _FAMILIES.items()})
