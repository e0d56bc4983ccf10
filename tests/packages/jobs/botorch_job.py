"""gpytorch, botorch: fitting exact and variational Gaussian processes; optimizing an acquisition function"""

import gpytorch
import torch
from botorch.acquisition import qLogExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP, SingleTaskVariationalGP
from botorch.optim import optimize_acqf
from common import report

torch.manual_seed(0)
x = torch.rand(12, 2, dtype=torch.float64)
y = 1 - (x - 0.4).square().sum(1, keepdim=True) + 0.02 * torch.randn(12, 1, dtype=torch.float64)
model = SingleTaskGP(x, y)
fit_gpytorch_mll(gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model))
posterior = model.posterior(torch.rand(5, 2, dtype=torch.float64))
bounds = torch.tensor([[0.0, 0.0], [1.0, 1.0]], dtype=torch.float64)
candidate, value = optimize_acqf(qLogExpectedImprovement(model, y.max()), bounds, q=1, num_restarts=2, raw_samples=16)

sparse = SingleTaskVariationalGP(x, y, inducing_points=4)
bound = gpytorch.mlls.VariationalELBO(sparse.likelihood, sparse.model, num_data=12)
optimizer, losses = torch.optim.Adam(sparse.parameters(), 0.05), []
for _ in range(4):
    loss = -bound(sparse.model(x), y.squeeze(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
report(
    lengthscales=model.covar_module.lengthscale,
    mean=posterior.mean,
    variance=posterior.variance,
    candidate=candidate,
    value=value,
    losses=losses,
)
