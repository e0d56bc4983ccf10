"""Files as PyTorch writes them."""

# TorchScript reads the annotations of what it compiles, so they are not postponed here.
import io
import warnings

import torch
from torch import Tensor, nn

from torchtwin_cases import Adapter, Program, run


def written(programs: list[Program]) -> list[bytes]:
    """The bytes that each program observes last."""
    return [run(program, Adapter(torch)).observations[-1].value for program in programs]


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(8, 5, 2, batch_first=True)
        self.gru = nn.GRU(5, 3, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(self.lstm(x)[0])[0]


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, activation="gelu")
        self.attention = nn.MultiheadAttention(8, 4)

    def forward(self, x: Tensor) -> Tensor:
        x = self.encoder(x)
        return self.attention(x, x, x)[0]


class Branching(nn.Module):
    """Control flow, a buffer that is written, a tied weight, and a layer that gets no gradient."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(8, 8), nn.Linear(8, 8, bias=False)])
        self.layers[1].weight = self.layers[0].weight
        self.idle = nn.Linear(2, 2)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x: Tensor, rounds: int = 3) -> Tensor:
        parts: list[Tensor] = []
        for layer in self.layers:
            x = layer(x).tanh()
            parts.append(x)
        for i in range(rounds):
            if i == 1 and not self.training:
                continue
            x = x * 2 - 1 / (x.abs() + 1) if bool(x.sum() > 0) else x.sin()
        with torch.no_grad():
            self.calls += 1
        y = torch.cat(parts, 1)
        y[0, 1:] = x.mean()
        return y


def _model(name: str) -> nn.Module:
    if name == "mlp":
        return nn.Sequential(nn.Linear(8, 6), nn.ReLU(True), nn.Dropout(0.2), nn.LayerNorm(6), nn.Linear(6, 3))
    if name == "cnn":
        features = nn.Conv2d(2, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.SiLU(), nn.MaxPool2d(2)
        return nn.Sequential(*features, nn.ConvTranspose2d(4, 2, 2), nn.AdaptiveAvgPool2d(2), nn.Flatten())
    return {"lstm": Recurrent, "attention": Attention, "branching": Branching}[name]()


def archive(name: str, how: str, shape: tuple[int, ...], seed: int) -> bytes:
    """A float64 model with seeded weights, `scripted`, `traced` on an input of this shape, or `frozen`."""
    torch.manual_seed(seed)
    model = _model(name).double()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if how == "traced":
            compiled = torch.jit.trace(model, torch.randn(shape, dtype=torch.float64), check_trace=False)
        else:
            compiled = (
                torch.jit.script(model) if how == "scripted" else torch.jit.freeze(torch.jit.script(model.eval()))
            )
        torch.jit.save(compiled, buffer := io.BytesIO())
    return buffer.getvalue()
