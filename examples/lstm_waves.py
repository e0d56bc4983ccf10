"""An LSTM that predicts the next sample of noisy sine waves. Run it with `python` or with `torchtwin run`."""

import argparse
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(1, 32, num_layers=2, batch_first=True)
        self.head = nn.Linear(32, 1)

    def forward(self, samples: Tensor) -> Tensor:
        states, _ = self.lstm(samples.unsqueeze(-1))
        return self.head(states).squeeze(-1)


def waves(count: int, length: int) -> Tensor:
    speed = 0.2 + 0.4 * torch.rand(count, 1)
    phase = 2 * math.pi * torch.rand(count, 1)
    return torch.sin(phase + speed * torch.arange(length)) + 0.02 * torch.randn(count, length)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--float64", action="store_true")
    args = parser.parse_args()
    torch.set_default_dtype(torch.float64 if args.float64 else torch.float32)
    torch.manual_seed(0)

    model = Forecaster()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for step in range(args.steps):
        batch = waves(16, 41)
        loss = F.mse_loss(model(batch[:, :-1]), batch[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step} loss {loss.item():.8f}")


if __name__ == "__main__":
    main()
