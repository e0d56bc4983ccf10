"""A small CNN on scikit-learn's 8×8 digits. Run it with `python` or with `torchtwin run`.

With --checkpoint it saves at the end and resumes from that file, whichever library wrote it.
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5, help="the epoch to stop after")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--float64", action="store_true")
    parser.add_argument("--checkpoint", type=Path)
    args = parser.parse_args()
    torch.set_default_dtype(torch.float64 if args.float64 else torch.float32)
    torch.manual_seed(0)

    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.get_default_dtype()).unsqueeze(1)
    labels = torch.tensor(digits.target, dtype=torch.long)
    loader = DataLoader(TensorDataset(images[:1500], labels[:1500]), 50, shuffle=True, num_workers=args.workers)

    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(32 * 4 * 4, 10),
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)

    if args.checkpoint and args.checkpoint.exists():
        saved = torch.load(args.checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        scheduler.load_state_dict(saved["scheduler"])
        torch.set_rng_state(saved["random"])

    for epoch in range(scheduler.last_epoch, args.epochs):
        for step, (inputs, targets) in enumerate(loader):
            loss = F.cross_entropy(model(inputs), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"epoch {epoch} step {step} loss {loss.item():.8f}")
        scheduler.step()

    if args.checkpoint:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}
        torch.save({**state, "random": torch.get_rng_state()}, args.checkpoint)

    model.eval()
    with torch.no_grad():
        right = (model(images[1500:]).argmax(1) == labels[1500:]).sum().item()
    print(f"{right} of {len(labels) - 1500} held-out digits are right")


if __name__ == "__main__":
    main()
