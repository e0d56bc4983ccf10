"""torchdata: `StatefulDataLoader` resumed within an epoch, with workers and without; a pipeline of nodes"""

import torch
from common import report
from torchdata import nodes
from torchdata.stateful_dataloader import StatefulDataLoader

torch.manual_seed(0)
data, results = torch.arange(24), {}
for workers in (0, 2):
    loader, resumed = (StatefulDataLoader(data, 4, shuffle=True, num_workers=workers) for _ in range(2))
    batches = iter(loader)
    seen = [next(batches), next(batches)]
    resumed.load_state_dict(loader.state_dict())
    results[f"{workers} workers"] = torch.stack([*seen, *resumed])
source = nodes.Batcher(nodes.SamplerWrapper(torch.utils.data.RandomSampler(data)), 6)
report(**results, nodes=[*nodes.Loader(nodes.ParallelMapper(source, torch.tensor, num_workers=2))])
