"""A small variational autoencoder on MNIST, which writes a grid of the digits that it dreams up.

Run it with `python` or with `torchtwin run`.
"""

import argparse

import torch
from torch import nn
from torch.distributions import Bernoulli, Normal, kl_divergence
from torchvision import datasets, utils

PIXELS, HIDDEN, LATENT, BATCH = 28 * 28, 256, 8, 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="data", help="where the digits are kept, or downloaded to")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--out", default="samples.png")
    args = parser.parse_args()
    torch.manual_seed(0)

    images = (datasets.MNIST(args.data, download=True).data.flatten(1) > 127).float()
    encoder = nn.Sequential(nn.Linear(PIXELS, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 2 * LATENT))
    decoder = nn.Sequential(nn.Linear(LATENT, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, PIXELS))
    prior = Normal(torch.zeros(LATENT), 1.0)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=2e-3)

    for step in range(1, args.steps + 1):
        batch = images[torch.randint(len(images), (BATCH,))]
        mean, log_scale = encoder(batch).chunk(2, dim=1)
        posterior = Normal(mean, log_scale.exp())
        fit = Bernoulli(logits=decoder(posterior.rsample())).log_prob(batch).sum()
        loss = (kl_divergence(posterior, prior).sum() - fit) / BATCH
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == 1 or step % 200 == 0:
            print(f"step {step}: loss {loss.item():.2f}")

    with torch.no_grad():
        utils.save_image(decoder(prior.sample((64,))).sigmoid().view(-1, 1, 28, 28), args.out)


if __name__ == "__main__":
    main()
