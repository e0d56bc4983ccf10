"""lpips: distances and their gradients, with its own linear layers over random features"""

import lpips
import torch
from common import report

torch.manual_seed(0)
first, second = torch.rand(2, 3, 64, 64, requires_grad=True), torch.rand(2, 3, 64, 64)
distances = lpips.LPIPS(net="squeeze", pnet_rand=True)(first, second, normalize=True)
distances.sum().backward()
report(
    distances=distances,
    gradient=first.grad,
    map=lpips.LPIPS(net="squeeze", pnet_rand=True, spatial=True)(first, second),
)
