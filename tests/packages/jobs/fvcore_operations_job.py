"""fvcore: counting operations with `FlopCountAnalysis`"""

import torch
from common import report
from fvcore.nn import FlopCountAnalysis
from torch import nn

model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 5))
report(operations=FlopCountAnalysis(model.eval(), torch.ones(4, 3, 8, 8)).total())
