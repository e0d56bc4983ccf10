"""torchviz: the graph of a small network's loss"""

import re

import torch
from common import report
from torch import nn
from torchviz import make_dot

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
source = make_dot(model(torch.ones(2, 4)).mean(), dict(model.named_parameters())).source
report(labels=sorted(re.findall(r'label="?([\w.]+)', source)), edges=source.count("->"))
