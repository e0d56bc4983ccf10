"""torchtnt: `fit` of an `AutoUnit`, with clipping, accumulation, a scheduler and evaluation"""

import torch
from common import report
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchtnt.framework.auto_unit import AutoUnit
from torchtnt.framework.fit import fit

losses = []


class Unit(AutoUnit):
    def compute_loss(self, state, data):
        outputs = self.module(data[0])
        losses.append(nn.functional.cross_entropy(outputs, data[1]))
        return losses[-1], outputs

    def configure_optimizers_and_lr_scheduler(self, module):
        optimizer = torch.optim.SGD(module.parameters(), 0.1)
        return optimizer, torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)


torch.manual_seed(0)
x, model = torch.randn(32, 8), nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 3))
loader = DataLoader(TensorDataset(x, x[:, :3].argmax(1)), 8, shuffle=True)
fit(Unit(module=model, clip_grad_norm=0.5, gradient_accumulation_steps=2), loader, loader, max_epochs=2)
report(losses=losses, outputs=model(x))
