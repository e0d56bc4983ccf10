"""A CNN on MNIST, in torchvision's style. Run it with `python` or with `torchtwin run`."""

import argparse

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="data", help="where the digits are kept, or downloaded to")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    torch.manual_seed(0)

    prepare = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.13,), (0.31,))])
    shift = transforms.Compose([transforms.RandomCrop(28, padding=1), prepare])
    training = DataLoader(datasets.MNIST(args.data, transform=shift, download=True), 32, shuffle=True)
    held_out = datasets.MNIST(args.data, train=False, transform=prepare)

    model = nn.Sequential(
        nn.Conv2d(1, 16, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    for epoch in range(args.epochs):
        for images, labels in training:
            optimizer.zero_grad()
            F.cross_entropy(model(images), labels).backward()
            optimizer.step()
        with torch.no_grad():
            correct = sum((model(images).argmax(1) == labels).sum() for images, labels in DataLoader(held_out, 500))
        print(f"epoch {epoch + 1}: held-out accuracy {correct / len(held_out):.4f}")


if __name__ == "__main__":
    main()
