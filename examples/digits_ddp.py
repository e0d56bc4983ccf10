"""Trains a CNN on scikit-learn's digits with DistributedDataParallel. Both commands print the same losses:

torchtwin run --nproc-per-node 2 examples/digits_ddp.py
torchrun --nproc-per-node 2 examples/digits_ddp.py
"""

import argparse

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    options = parser.parse_args()

    dist.init_process_group("gloo")
    torch.set_default_dtype(getattr(torch, options.dtype))
    torch.manual_seed(dist.get_rank())  # the wrapper gives all ranks the weights of rank 0

    digits = load_digits()
    images = torch.tensor(digits.images[:, None] / 16, dtype=torch.get_default_dtype())
    data = TensorDataset(images, torch.tensor(digits.target))
    sampler = DistributedSampler(data)
    layers = nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.1), nn.Flatten(), nn.Linear(8 * 6 * 6, 10)
    model = DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)

    for epoch in range(options.epochs):
        sampler.set_epoch(epoch)
        for step, (inputs, labels) in enumerate(DataLoader(data, batch_size=32, sampler=sampler)):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs), labels)
            loss.backward()
            optimizer.step()
            mean = loss.detach()
            dist.all_reduce(mean, dist.ReduceOp.AVG)
            if dist.get_rank() == 0:
                print(f"epoch {epoch} step {step} loss {mean.item()!r}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
