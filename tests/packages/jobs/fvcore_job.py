"""fvcore: counting parameters; losses; precise batch norm; checkpoints"""

import torch
from common import report
from fvcore import nn as fv
from fvcore.common.checkpoint import Checkpointer
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 5))
fv.c2_msra_fill(model[0])
batches = [torch.randn(4, 3, 8, 8) for _ in range(3)]
fv.update_bn_stats(model, batches, 3)
Checkpointer(model, ".").save("model")
Checkpointer(model).load("model.pth")
outputs, targets = model.eval()(batches[0]), torch.rand(4, 5)
report(
    losses=[fv.sigmoid_focal_loss_jit(outputs, targets).sum(), fv.smooth_l1_loss(outputs, targets, 0.5).sum()],
    parameters=fv.parameter_count(model)[""],
)
