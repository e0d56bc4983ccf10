"""torchsde: three solvers, and gradients by the adjoint method"""

import torch
import torchsde
from common import report


class Equation(torch.nn.Module):
    noise_type, sde_type = "diagonal", "ito"

    def __init__(self):
        super().__init__()
        self.drift, self.spread = torch.nn.Linear(3, 3), torch.nn.Parameter(torch.rand(3))

    def f(self, t, y):
        return self.drift(y).tanh()

    def g(self, t, y):
        return self.spread * y.sigmoid()


torch.manual_seed(0)
equation, start, times = Equation(), torch.randn(4, 3), torch.linspace(0, 1, 4)
noise = torchsde.BrownianInterval(0.0, 1.0, (4, 3), entropy=1, levy_area_approximation="space-time")
paths = {name: torchsde.sdeint(equation, start, times, noise, name, dt=0.1) for name in ("euler", "milstein", "srk")}
torchsde.sdeint_adjoint(equation, start, times, noise, dt=0.1).square().sum().backward()
report(**paths, drift=equation.drift.weight.grad, spread=equation.spread.grad)
