"""spandrel: recognizing ESRGAN and SwinIR checkpoints, and upscaling with them"""

import torch
from common import report
from spandrel import ModelLoader
from spandrel.architectures.ESRGAN import ESRGAN
from spandrel.architectures.SwinIR import SwinIR

torch.manual_seed(0)
swin = SwinIR(img_size=16, embed_dim=12, depths=[2], num_heads=[2], window_size=8, upscale=2, upsampler="pixelshuffle")
results = {}
for network in (ESRGAN(num_filters=8, num_blocks=1, scale=2), swin):
    torch.save(network.state_dict(), "model.pth")
    model = ModelLoader().load_from_file("model.pth").eval()
    results[model.architecture.name] = model(torch.rand(1, 3, 18, 20))
report(**results)
