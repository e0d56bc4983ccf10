"""vector-quantize-pytorch: training plain and residual quantizers; FSQ and LFQ"""

import torch
from common import report
from vector_quantize_pytorch import FSQ, LFQ, ResidualVQ, VectorQuantize

torch.manual_seed(0)
results = {}
for quantizer in [
    VectorQuantize(dim=8, codebook_size=16, kmeans_init=True, threshold_ema_dead_code=2),
    ResidualVQ(dim=8, codebook_size=16, num_quantizers=3),
    FSQ([5, 4, 3], dim=8),
    LFQ(dim=8, codebook_size=16),
]:
    for _ in range(2):
        x = torch.randn(2, 24, 8, requires_grad=True)
        quantized, codes, *losses = quantizer(x)
    (quantized.square().mean() + sum(loss.sum() for loss in losses)).backward()
    name = type(quantizer).__name__
    results |= {name: quantized, f"{name} codes": codes, f"{name} gradient": x.grad}
report(**results)
