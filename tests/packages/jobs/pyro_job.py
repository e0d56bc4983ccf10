"""pyro-ppl: variational inference, with enumeration too; prediction; NUTS"""

import pyro
import pyro.distributions as dist
import torch
from common import report
from pyro import infer

pyro.set_rng_seed(0)
x = torch.randn(20)
y = 2 * x + 0.3 * torch.randn(20)


def regression(x, y=None):
    slope, noise = pyro.sample("slope", dist.Normal(0.0, 3.0)), pyro.sample("noise", dist.HalfNormal(1.0))
    with pyro.plate("data", len(x)):
        return pyro.sample("y", dist.Normal(slope * x, noise), obs=y)


@infer.config_enumerate
def mixture(y):
    centres = pyro.param("centres", torch.tensor([-1.0, 1.0]))
    weights = pyro.param("weights", torch.ones(2) / 2, constraint=dist.constraints.simplex)
    with pyro.plate("data", len(y)):
        pyro.sample("y", dist.Normal(centres[pyro.sample("which", dist.Categorical(weights))], 1.0), obs=y)


guide = infer.autoguide.AutoMultivariateNormal(regression)
svi = infer.SVI(regression, guide, pyro.optim.ClippedAdam({"lr": 0.1}), infer.Trace_ELBO())
losses = [svi.step(x, y) for _ in range(10)]
predictions = infer.Predictive(regression, guide=guide, num_samples=4)(x)["y"]
svi = infer.SVI(mixture, lambda y: None, pyro.optim.Adam({"lr": 0.1}), infer.TraceEnum_ELBO(max_plate_nesting=1))
enumerated = [svi.step(y) for _ in range(5)]
pyro.get_param_store().save("parameters.pt")
chain = infer.MCMC(infer.NUTS(regression, max_tree_depth=3), 5, warmup_steps=5, disable_progbar=True)
chain.run(x.double(), y.double())
report(losses=losses, predictions=predictions, enumerated=enumerated, slopes=chain.get_samples()["slope"])
