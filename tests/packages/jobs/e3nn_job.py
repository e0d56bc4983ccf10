"""e3nn: spherical harmonics, a tensor product, a linear layer and a gate, with forces as gradients"""

import torch
from common import report
from e3nn import nn, o3

torch.manual_seed(0)
positions = torch.randn(5, 3, requires_grad=True)
harmonics = o3.spherical_harmonics([0, 1, 2], positions, normalize=True)
gate = nn.Gate("2x0e", [torch.tanh], "2x0e", [torch.sigmoid], "2x1o")
product = o3.FullyConnectedTensorProduct("0e + 1o + 2e", "0e + 1o", gate.irreps_in)
features = gate(product(harmonics, o3.Irreps("0e + 1o").randn(5, -1)))
energy = o3.Linear(gate.irreps_out, "0e")(features).sum()
report(
    harmonics=harmonics,
    features=features,
    forces=torch.autograd.grad(energy, positions)[0],
    rotation=o3.Irreps("2e").D_from_matrix(o3.rand_matrix()),
)
