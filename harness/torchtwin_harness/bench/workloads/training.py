"""A whole training step: zero_grad, forward, cross entropy, backward and Adam."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from ..workload import Workload, integers, normal

_CLASSES = 10

#: A module that holds the parameters, and the function from a batch to logits.
Model = tuple[Any, Callable[[Any], Any]]


def mlp(torch: Any) -> Model:
    nn = torch.nn
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, _CLASSES))
    return model, model


def cnn(torch: Any) -> Model:
    nn = torch.nn

    def stage(inputs: int, outputs: int) -> list[Any]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    model = nn.Sequential(*stage(1, 16), *stage(16, 32), nn.Flatten(), nn.Linear(32 * 7 * 7, _CLASSES))
    return model, model


def transformer(torch: Any) -> Model:
    nn = torch.nn
    layers = [nn.TransformerEncoderLayer(64, 4, 256, dropout=0.1, batch_first=True) for _ in range(2)]
    body, head = nn.Sequential(*layers), nn.Linear(64, _CLASSES)
    return nn.Sequential(body, head), lambda batch: head(body(batch).mean(1))


def recurrent(kind: str) -> Callable[[Any], Model]:
    def build(torch: Any) -> Model:
        body, head = getattr(torch.nn, kind)(32, 64, batch_first=True), torch.nn.Linear(64, _CLASSES)
        return torch.nn.Sequential(body, head), lambda batch: head(body(batch)[0][:, -1])

    return build


_MODELS: dict[str, tuple[Callable[[Any], Model], tuple[int, ...]]] = {
    "mlp": (mlp, (32, 64)),
    "cnn": (cnn, (32, 1, 28, 28)),
    "transformer": (transformer, (16, 32, 64)),
    "lstm": (recurrent("LSTM"), (32, 32, 32)),
    "gru": (recurrent("GRU"), (32, 32, 32)),
}


def workloads() -> Iterator[Workload]:
    # The second step's loss and gradient have been through the first step's update.
    check = "[step(), step()][1]"
    for name, (model, shape) in _MODELS.items():
        yield Workload(
            f"training/{name}", "step()", {"step": _trainer(model, shape)}, check, 1e-2, headline=name == "mlp"
        )
    for name, factor in (("mlp", 1024), ("cnn", 16), ("transformer", 32), ("lstm", 32)):
        model, (batch, *rest) = _MODELS[name]
        step = _trainer(model, (batch * factor, *rest), batches=1)
        yield Workload(f"memory/{name}-batch-{batch * factor}", "step()", {"step": step}, check, 1e-2, "memory")


def _trainer(make_model: Callable[[Any], Model], shape: tuple[int, ...], batches: int = 64) -> Callable[[Any], Any]:
    def build(torch: Any) -> Callable[[], Any]:
        model, forward = make_model(torch)
        optimizer = torch.optim.Adam(model.parameters())
        first, loss_of = next(iter(model.parameters())), torch.nn.functional.cross_entropy
        labels = integers(_CLASSES, batches, shape[0])(torch)
        data = itertools.cycle([(normal(torch, shape, str(number)), labels[number]) for number in range(batches)])

        def step() -> Any:
            inputs, targets = next(data)
            optimizer.zero_grad()
            loss = loss_of(forward(inputs), targets)
            loss.backward()
            optimizer.step()
            return loss.item(), first.grad

        return step

    return build
