"""tensordict: indexing, stacking, arithmetic, memory maps, `tensorclass`, modules, and `vmap` over parameters"""

import torch
from common import report
from tensordict import TensorDict, tensorclass
from tensordict.nn import TensorDictModule, TensorDictSequential
from torch import nn

torch.manual_seed(0)
data = TensorDict({"x": torch.randn(6, 4), "more": {"y": torch.randn(6, 2)}}, batch_size=[6])
stacked = torch.stack([data, data * 2 + 1]).permute(1, 0).reshape(12)[torch.arange(12) % 3 > 0]
stacked.memmap("mapped")
torch.save(data, "data.pt")
model = TensorDictSequential(
    TensorDictModule(nn.Linear(4, 8), ["x"], ["hidden"]), TensorDictModule(nn.Linear(8, 2), ["hidden"], ["out"])
)
loss = (model(data.clone())["out"] - data["more", "y"]).square().mean()
loss.backward()
members = [nn.Linear(4, 3) for _ in range(3)]


def call(parameters, x):
    with parameters.to_module(members[0]):
        return members[0](x)


@tensorclass
class Pair:
    left: torch.Tensor
    right: torch.Tensor


report(
    mapped=TensorDict.load_memmap("mapped")["more", "y"],
    loaded=torch.load("data.pt", weights_only=False)["x"],
    loss=loss,
    gradient=model[0].module.weight.grad,
    ensemble=torch.vmap(call, (0, None))(TensorDict.from_modules(*members), data["x"]),
    rows=torch.vmap(lambda row: row.apply(torch.sum, batch_size=[]))(data)["x"],
    pair=torch.cat([Pair(data["x"], data["x"].exp(), batch_size=[6])] * 2)[3:9].right,
)
