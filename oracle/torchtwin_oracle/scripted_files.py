"""TorchScript archives whose methods go through the language, and through the ops that only scripted layers call."""

# TorchScript reads the annotations of what it compiles, so they are not postponed here.
import enum
import io
import warnings
from typing import Any, NamedTuple, Optional

import torch
from torch import Tensor, nn


class Side(enum.Enum):
    LEFT = 1
    RIGHT = 2


class Span(NamedTuple):
    low: Tensor
    high: float


class Tally:
    def __init__(self, start: int) -> None:
        self.count = start

    def add(self, amount: int) -> int:
        self.count += amount
        return self.count


class Packed(nn.Module):
    """It is saved through a state of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.shift = 2

    @torch.jit.export
    def __getstate__(self) -> tuple[int, bool]:
        return self.shift + 1, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[int, bool]) -> None:
        self.shift, self.training = state[0] - 1, state[1]

    def forward(self, x: Tensor) -> Tensor:
        return x + self.shift


def _before(module: Packed, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (inputs[0] * 2,)


def _after(module: Packed, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output - inputs[0].mean()


class Language(nn.Module):
    width: torch.jit.Final[int]
    table: dict[str, float]
    span: Span
    missing: Optional[Tensor]  # noqa: UP045

    def __init__(self) -> None:
        super().__init__()
        self.width, self.calls, self.table, self.missing = 4, 0, {"a": 0.5, "b": 2.0}, None
        self.side, self.tally, self.phase, self.place = Side.RIGHT, Tally(3), 1 + 2j, torch.device("cpu")
        self.span = Span(torch.ones(4), 1.5)
        self.stack = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
        self.packed = Packed()
        self.packed.register_forward_pre_hook(_before)
        self.packed.register_forward_hook(_after)

    def forward(self, x: Tensor, scale: float = 1.0) -> Tensor:
        self.calls += 1
        return self.packed(self.stack(x)) * scale + self.calls

    @torch.jit.export
    def records(self, x: Tensor) -> tuple[Span, str, int]:
        span = Span(x.min(0).values + self.span.low, self.span.high)
        side = Side.LEFT if bool(x.sum() > 20) else self.side
        return Span(span.low * span.high, float(self.width)), side.name, side.value

    @torch.jit.export
    def objects(self, x: Tensor) -> tuple[Tensor, int]:
        own = Tally(x.size(0))
        own.add(2)
        return x * own.count * self.phase, self.tally.add(own.count)

    @torch.jit.export
    def texts(self, x: Tensor) -> list[str]:
        words = "{} rows of {}".format(x.size(0), self.width).upper().split(" ")  # noqa: UP032
        return [word + "é" for word in words] + ["-".join(sorted(self.table.keys()))]

    @torch.jit.export
    def tables(self, x: Tensor) -> dict[str, Tensor]:
        found = {"x": x.to(self.place)}
        for key, value in self.table.items():
            found[key] = x * max(value, 1) + min(x.size(0), 2)
        return found

    @torch.jit.export
    def loops(self, x: Tensor) -> Tensor:
        row = 0
        while row < x.size(0):
            if float(x[row].sum()) > 12:
                return x[row]
            row += 1
        return x.to(torch.zeros(1, dtype=torch.float64)).index_put_([torch.tensor([0, 0])], x[1].double(), True)[0]

    @torch.jit.export
    def kinds(self, value: Any) -> int:
        if isinstance(value, int | str):
            return 1
        if torch.jit.isinstance(value, list[Tensor]):
            return 2
        if torch.jit.isinstance(value, tuple[int, float]):
            return 3
        return 4 if torch.jit.isinstance(value, dict[str, int]) else 5

    @torch.jit.export
    def typed(self, sizes: list[float], named: dict[str, float], pair: tuple[float, int], x: Optional[Tensor]) -> float:  # noqa: UP045
        if x is None:
            raise ValueError("no tensor")
        return sum(sizes) / 2 + named["a"] + pair[0] + float(x.sum())


class Layers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True, norm_first=bool(torch.rand(()) < 0.5))
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.recurrent, self.dropout = nn.GRU(4, 3), nn.Dropout2d(0.5)

    def forward(self, x: Tensor, padding: Optional[Tensor] = None) -> Tensor:  # noqa: UP045
        return self.encoder(x, src_key_padding_mask=padding)

    @torch.jit.export
    def attended(self, x: Tensor) -> tuple[Tensor, Optional[Tensor]]:  # noqa: UP045
        return self.attention(x, x, x)

    @torch.jit.export
    def unpacked(self, x: Tensor) -> tuple[Tensor, Tensor]:
        packed = nn.utils.rnn.pack_padded_sequence(x, torch.tensor([2, 2, 1]))
        return nn.utils.rnn.pad_packed_sequence(self.recurrent(packed)[0])

    @torch.jit.export
    def dropped(self, x: Tensor) -> Tensor:
        return self.dropout(x[None])

    @torch.jit.export
    def spectrum(self, x: Tensor) -> Tensor:
        return torch.stft(x.flatten(), 8, window=torch.hann_window(8), return_complex=True)


def archive(name: str, seed: int) -> bytes:
    torch.manual_seed(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.jit.script(Tally)
        torch.jit.save(torch.jit.script({"language": Language, "layers": Layers}[name]()), buffer := io.BytesIO())
    return buffer.getvalue()
