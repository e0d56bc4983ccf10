"""Whole training runs from a seed, through a shuffling loader, with no weights copied across.

In float64 the losses must agree all the way. In float32 PyTorch drifts from itself across CPUs, so only the first
losses and the accuracy on held-out data are compared.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..builder import Builder, host, torch
from ..program import Rule
from ..suite import Case, Context
from ..tensors import Data

nn = torch.nn

_CLASSES, _SIDE = 4, 8
_BATCH, _BATCHES, _EPOCHS, _HELD_OUT = 16, 20, 10, 1000

#: Each model reads a batch of 8 × 8 values, and comes with a function that gives its logits and with its optimizer.
Model = tuple[Any, Callable[[Any], Any], Any]


def _mlp(b: Builder) -> Model:
    model = b.let("model", nn.Sequential(nn.Flatten(), nn.Linear(_SIDE**2, 32), nn.ReLU(), nn.Linear(32, _CLASSES)))
    return model, model, torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, weight_decay=1e-3)


def _cnn(b: Builder) -> Model:
    features = nn.Conv2d(1, 6, 3, padding=1, bias=False), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)
    head = nn.Dropout(0.2), nn.Flatten(), nn.Linear(6 * (_SIDE // 2) ** 2, _CLASSES)
    model = b.let("model", nn.Sequential(*features, *head))
    return model, lambda x: model(x.unsqueeze(1)), torch.optim.Adam(model.parameters(), lr=3e-3)


def _lstm(b: Builder) -> Model:
    model = b.let(
        "model", nn.ModuleList([nn.LSTM(_SIDE, 16, 2, batch_first=True, dropout=0.1), nn.Linear(16, _CLASSES)])
    )
    return model, lambda x: model[1](model[0](x)[0][:, -1]), torch.optim.Adam(model.parameters(), lr=1e-2)


def _transformer(b: Builder) -> Model:
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True), 2)
    model = b.let(
        "model", nn.ModuleList([nn.Linear(_SIDE, 16), nn.Embedding(_SIDE, 16), encoder, nn.Linear(16, _CLASSES)])
    )

    def logits(x: Any) -> Any:
        return model[3](model[2](model[0](x) + model[1](torch.arange(_SIDE))).mean(1))

    return model, logits, torch.optim.AdamW(model.parameters(), lr=3e-3, eps=1e-6)


_MODELS = {"mlp": _mlp, "cnn": _cnn, "lstm": _lstm, "transformer": _transformer}


def ids(context: Context) -> list[str]:
    return [f"training/{model}/{dtype}" for model in _MODELS for dtype in ("float32", "float64")]


def _labelled_inputs(rng: np.random.Generator, prototypes: np.ndarray, count: int, dtype: str) -> tuple[Data, Data]:
    """Noisy copies of each class's prototype, and their classes."""
    classes = rng.integers(_CLASSES, size=count)
    return Data.of(prototypes[classes] + rng.normal(size=(count, _SIDE, _SIDE)), dtype), Data.of(classes, "int64")


def cases(id: str, context: Context) -> Iterator[Case]:
    _, name, dtype = id.split("/")
    rng, b = context.rng(id), Builder()
    prototypes = 0.7 * rng.normal(size=(_CLASSES, _SIDE, _SIDE))
    b.do(torch.set_default_dtype(getattr(torch, dtype)))
    b.do(torch.manual_seed(int(rng.integers(2**31))))
    model, logits, make_optimizer = _MODELS[name](b)
    optimizer, losses, data = b.let("optimizer", make_optimizer), b.let("losses", []), torch.utils.data
    dataset = data.TensorDataset(*_labelled_inputs(rng, prototypes, _BATCH * _BATCHES, dtype))
    loader = b.let("loader", data.DataLoader(dataset, batch_size=_BATCH, shuffle=True))
    with b.loop("epoch", _EPOCHS), b.loop("batch", loader) as batch:
        b.do(optimizer.zero_grad())
        loss = b.let("loss", nn.functional.cross_entropy(logits(batch[0]), batch[1]))
        b.do(loss.backward())
        b.do(nn.utils.clip_grad_norm_(model.parameters(), 2.0))
        b.do(optimizer.step())
        b.do(losses.append(loss.detach()))
    exact = dtype == "float64"
    b.observe("losses", torch.stack(losses if exact else losses[:10]), Rule("exact", bound=1e-9 if exact else 1e-3))
    inputs, classes = _labelled_inputs(rng, prototypes, _HELD_OUT, dtype)
    held_out = b.let("held_out", inputs)
    b.do(model.eval())
    with b.within(torch.no_grad()):
        accuracy = host.float((logits(held_out).argmax(1) == classes).double().mean())
        b.observe("held-out accuracy", accuracy, Rule("exact", bound=0.0 if exact else 0.02))
    yield Case(b.program(), generated=False, timeout=120)
