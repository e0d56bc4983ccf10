"""pytorch-metric-learning: training with a miner and five losses"""

import torch
from common import report
from pytorch_metric_learning import losses, miners

torch.manual_seed(0)
model, x, labels = torch.nn.Linear(10, 8), torch.randn(24, 10), torch.arange(24) % 4
optimizer, values = torch.optim.SGD(model.parameters(), 0.05), []
for criterion in [
    losses.TripletMarginLoss(),
    losses.NTXentLoss(),
    losses.ArcFaceLoss(4, 8),
    losses.MultiSimilarityLoss(),
    losses.CrossBatchMemory(losses.ContrastiveLoss(), 8, memory_size=32),
]:
    embeddings = model(x)
    loss = criterion(embeddings, labels, miners.MultiSimilarityMiner()(embeddings, labels))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    values.append(loss)
report(losses=values, embeddings=model(x))
