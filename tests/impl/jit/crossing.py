"""For either library: `write FOLDER` traces and saves models, and `read FOLDER` checks what the other one wrote."""

import sys
import warnings
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(True), nn.MaxPool2d(2))
        self.block, self.head = nn.Conv2d(16, 16, 3, padding="same", groups=16), nn.Linear(16, 2)

    def forward(self, x):
        y = self.stem(x)
        y = F.interpolate(F.hardswish(self.block(y)) + y, size=x.shape[2:], mode="bilinear")
        return self.head(F.adaptive_avg_pool2d(y, 1).view(x.size(0), -1)).log_softmax(-1)


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.rnn = nn.Embedding(9, 8), nn.LSTM(8, 8, batch_first=True)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
        self.register_buffer("places", torch.randn(20, 8))
        self.head = nn.Linear(8, 9, bias=False)
        self.head.weight = self.table.weight

    def forward(self, tokens):
        y, (last, _) = self.rnn(self.layer(self.table(tokens) + self.places[: tokens.size(1)]))
        return self.head(y), last


class Writes(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ParameterDict({"a b": torch.randn(4)})

    def forward(self, x):
        y = torch.zeros_like(x)
        y[:, 1::2] = x[:, ::2] * self.parts["a b"][:2]
        y[y < 0] = -1
        first, second = y.chunk(2, -1)
        return torch.einsum("bi,bj->ij", first, 1 - second) / x.size(0), torch.where(x > 0, x, torch.tensor(0.5))


class Rarer(nn.Module):
    def __init__(self):
        super().__init__()
        self.bags = nn.EmbeddingBag(9, 16)

    def forward(self, tokens):
        y = self.bags(tokens)
        spectrum = torch.view_as_real(torch.stft(y, 8, window=torch.hann_window(8), return_complex=True))
        grid = F.affine_grid(y[:, :6].view(-1, 2, 3), [y.size(0), 1, 2, 2], align_corners=False)
        return F.local_response_norm(spectrum, 2, 0.5), grid, F.kl_div(y, F.softmin(y, 1), reduction="batchmean")


# Each with the example, and an input of another size.
MODELS = {
    Images: lambda n: torch.randn(n, 3, 2 * n + 2, 8),
    Text: lambda n: torch.randint(9, (n, n + 2)),
    Rarer: lambda n: torch.randint(9, (n, 3)),
    Writes: lambda n: torch.randn(n, 4),
}


def observed(module, x, is_frozen):
    results = module(x)
    results = list(results) if isinstance(results, tuple) else [results]
    if is_frozen:
        return results
    names, parameters = zip(*module.named_parameters())
    gradients = torch.autograd.grad(sum(result.sin().sum() for result in results), parameters)
    return [*results, dict(zip(names, gradients))]


def write(folder):
    for kind, make in MODELS.items():
        model, x = kind().eval(), make(3)
        traced = torch.jit.trace(model, make(2), check_trace=False)  # PyTorch fails its own check of `Text`.
        for name, module in {"traced": traced, "frozen": torch.jit.freeze(traced)}.items():
            module.save(folder / f"{kind.__name__}.{name}.pt")
            torch.save((x, observed(model, x, name == "frozen")), folder / f"{kind.__name__}.{name}.expected")


def read(folder):
    for path in sorted(folder.glob("*.pt")):
        module, (x, expected) = torch.jit.load(path), torch.load(path.with_suffix(".expected"))
        for _ in range(3):
            torch.testing.assert_close(observed(module, x, "frozen" in path.name), expected, rtol=1e-4, atol=1e-4)
        with torch.no_grad():
            module(x)
        run = vars(module).get("_runs", {}).get("forward")
        print(path.stem, *([f"({torch.compiler.explain(run.compiled).obstacle})"] if run else []))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    {"write": write, "read": read}[sys.argv[1]](Path(sys.argv[2]))
