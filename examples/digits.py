"""Trains a small MLP on scikit-learn's 1,797 handwritten digits (from the UCI repository).

    python examples/digits.py [--library torch] [--seed N] [--losses N]

With the same seed, torchtwin and PyTorch start from the same weights, see the same batches and print the same losses.
"""

from __future__ import annotations

import argparse
import importlib
from typing import Any

from sklearn.datasets import load_digits

HELD_OUT, BATCH, EPOCHS = 360, 32, 30


def train(torch: Any, seed: int) -> tuple[list[float], float]:
    """Every step's loss, and the accuracy on digits that training never saw."""
    torch.manual_seed(seed)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.from_numpy(digits.data / 16).float()[order]
    labels = torch.from_numpy(digits.target).long()[order]

    model = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    losses = []
    for _ in range(EPOCHS):
        for batch in (HELD_OUT + torch.randperm(len(labels) - HELD_OUT)).split(BATCH):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(images[batch]), labels[batch])
            loss.backward()
            optimizer.step()
            losses.append(loss.item())

    with torch.no_grad():
        correct = model(images[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]
    return losses, correct.float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small MLP on handwritten digits.")
    parser.add_argument("--library", default="torchtwin", help="the module to train with (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--losses", type=int, default=5, help="how many of the first losses to print")
    options = parser.parse_args()

    losses, accuracy = train(importlib.import_module(options.library), options.seed)
    for step, loss in enumerate(losses[: options.losses]):
        print(f"step {step}: loss {loss:.7f}")
    print(f"held-out accuracy: {accuracy:.4f}")


if __name__ == "__main__":
    main()
