"""compressed-tensors: applying a 4-bit scheme to a model; quantizing, packing and unpacking weights"""

import torch
from common import report
from compressed_tensors.compressors import pack_to_int32, unpack_from_int32
from compressed_tensors.quantization import (
    QuantizationArgs,
    QuantizationConfig,
    QuantizationScheme,
    apply_quantization_config,
    quantize,
)
from compressed_tensors.quantization.utils import calculate_qparams

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(32, 16))
layer, weights = model[0], QuantizationArgs(num_bits=4, strategy="group", group_size=16)
scheme = QuantizationScheme(targets=["Linear"], weights=weights)
apply_quantization_config(model, QuantizationConfig(config_groups={"all": scheme}))
scale, zero = calculate_qparams(*layer.weight.detach().view(16, 2, 16).aminmax(dim=2), weights)
layer.weight_scale.data.copy_(scale)
packed = pack_to_int32(quantize(layer.weight.detach(), scale, zero, weights, dtype=torch.int8), 4)
report(
    scale=scale,
    packed=packed,
    unpacked=unpack_from_int32(packed, 4, layer.weight.shape),
    output=model(torch.randn(3, 32)),
)
