"""bitsandbytes: 4-bit and 8-bit layers, blockwise quantization and an 8-bit optimizer"""

import bitsandbytes as bnb
import torch
from common import report

torch.manual_seed(0)
plain, x = torch.nn.Linear(128, 64), torch.randn(4, 128, requires_grad=True)
four = bnb.nn.Linear4bit(128, 64, compute_dtype=torch.float32, quant_type="nf4")
eight = bnb.nn.Linear8bitLt(128, 64, has_fp16_weights=False)
for layer in (four, eight):
    layer.load_state_dict(plain.state_dict())
    layer.to("cpu")
by_four = four(x)
by_four.square().sum().backward()
codes, state = bnb.functional.quantize_blockwise(plain.weight.detach(), blocksize=256)
restored = bnb.functional.dequantize_blockwise(codes, state)
optimizer, losses = bnb.optim.Adam8bit(plain.parameters(), 1e-3), []
for _ in range(3):
    losses.append(plain(x.detach()).square().mean())
    optimizer.zero_grad()
    losses[-1].backward()
    optimizer.step()
report(packed=four.weight.data, four=by_four, gradient=x.grad, eight=eight(x), restored=restored, losses=losses)
