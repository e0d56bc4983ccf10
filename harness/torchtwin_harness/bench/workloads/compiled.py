"""Models through `compile` and frozen traces: against the fastest peer, and against the target's own eager calls."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from .. import peers
from ..workload import Input, Peer, Workload, integers
from .serving import encoder

Build = Callable[[Any], Any]

_IMAGE, _SEQUENCES, _CLASSES = (1, 3, 224, 224), (16, 32, 64), 10


def workloads() -> Iterator[Workload]:
    models: dict[str, tuple[Build, Input]] = {
        "resnet50": (resnet50, _IMAGE),
        "mobilenet-v2": (mobilenet_v2, _IMAGE),
        "encoder": (encoder, integers(8192, 1, 384)),
        "tiny-transformer": (lambda torch: _for_inference(tiny_transformer(torch)), (1, 32, 64)),
        "chain": (chain, (2048, 1024)),
    }
    for name, (build, x) in models.items():
        inputs = {"x": x, "model": _ours(build, _compiled)}
        yield Workload(f"compiled/{name}", "model(x)", inputs, peers=(peers.onnx_runtime("x"), peers.inductor()))
    for name, (build, x) in models.items():
        inputs = {"x": x, "model": _ours(build, _frozen(x))}
        rivals = peers.onnx_runtime("x"), peers.inductor(frozen=True)
        yield Workload(f"frozen/{name}", "model(x)", inputs, peers=rivals)

    # Dropout is left out, since Inductor draws other numbers and could not be checked.
    inputs = {"x": _SEQUENCES, "labels": integers(_CLASSES, _SEQUENCES[0]), "step": _step}
    inputs["model"] = _ours(tiny_transformer, _compiled)
    expression = "step(model, x, labels)"
    check = f"[{expression}, {expression}][1]"
    training = Workload("compiled/tiny-transformer-training", expression, inputs, check, 1e-2)
    yield replace(training, peers=(peers.inductor(),))

    yield replace(training, id="compile-gain/tiny-transformer-training", itself=_eager(tiny_transformer))
    for name, (build, x) in (models | _HARD_TO_GAIN_ON).items():
        inputs = {"x": x, "model": _ours(build, _compiled)}
        yield Workload(f"compile-gain/{name}", "model(x)", inputs, itself=_eager(build))
    for name, (build, x) in models.items():
        eager = Peer("eager", lambda scope: None, {"prepare": lambda torch: lambda model: model})
        inputs = {"x": x, "model": build, "prepare": lambda torch: torch.compile}
        yield Workload(f"first-call/{name}", "prepare(model)(x)", inputs, itself=eager)


def _ours(build: Build, prepare: Callable[[Any, Any], Any]) -> Build:
    """PyTorch's side stays eager, and its compiler is a peer."""
    return lambda torch: build(torch) if torch.__name__ == "torch" else prepare(torch, build(torch))


def _compiled(torch: Any, model: Any) -> Any:
    return torch.compile(model)


def _frozen(x: Input) -> Callable[[Any, Any], Any]:
    def freeze(torch: Any, model: Any) -> Any:
        example = x(torch) if callable(x) else torch.ones(x)
        return torch.jit.optimize_for_inference(torch.jit.trace(model, example))

    return freeze


def _eager(build: Build) -> Peer:
    return Peer("eager", lambda scope: None, {"model": build})


def _step(torch: Any) -> Callable[[Any, Any, Any], Any]:
    optimizers: list[Any] = []

    def step(model: Any, x: Any, labels: Any) -> Any:
        if not optimizers:
            optimizers.append(torch.optim.Adam(model.parameters(), fused=True))
        optimizers[0].zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizers[0].step()
        return loss.detach()

    return step


def _for_inference(model: Any) -> Any:
    return model.eval().requires_grad_(False)


def _normed(nn: Any, inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[Any]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    # The default weights would shrink the signal at each layer, until the result no longer showed the image.
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="linear")
    return [convolution, nn.BatchNorm2d(outputs)]


def _classifier(nn: Any, width: int) -> list[Any]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000)]


def resnet50(torch: Any) -> Any:
    nn: Any = torch.nn

    class Bottleneck(nn.Module):
        def __init__(self, inputs: int, width: int, stride: int) -> None:
            super().__init__()
            self.body = nn.Sequential(
                *(*_normed(nn, inputs, width, 1), nn.ReLU(inplace=True)),
                *(*_normed(nn, width, width, 3, stride), nn.ReLU(inplace=True)),
                *_normed(nn, width, 4 * width, 1),
            )
            self.shortcut = nn.Sequential(*(_normed(nn, inputs, 4 * width, 1, stride) if inputs != 4 * width else ()))

        def forward(self, x: Any) -> Any:
            return self.body(x).add_(self.shortcut(x)).relu_()

    layers, inputs = [*_normed(nn, 3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, count in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for number in range(count):
            layers.append(Bottleneck(inputs, width, 2 if number == 0 and width > 64 else 1))
            inputs = 4 * width
    return _for_inference(nn.Sequential(*layers, *_classifier(nn, inputs)))


def mobilenet_v2(torch: Any) -> Any:
    nn: Any = torch.nn

    def activated(*sizes: int) -> list[Any]:
        return [*_normed(nn, *sizes), nn.ReLU6(inplace=True)]

    class Inverted(nn.Module):
        def __init__(self, inputs: int, outputs: int, stride: int, wide: int) -> None:
            super().__init__()
            widening = activated(inputs, wide, 1) if wide != inputs else []
            self.body = nn.Sequential(
                *widening, *activated(wide, wide, 3, stride, wide), *_normed(nn, wide, outputs, 1)
            )
            self.has_shortcut = inputs == outputs

        def forward(self, x: Any) -> Any:
            return x + self.body(x) if self.has_shortcut else self.body(x)

    layers, inputs = [*activated(3, 32, 3, 2), Inverted(32, 16, 1, 32)], 16
    for outputs, count, stride in ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)):
        for number in range(count):
            layers.append(Inverted(inputs, outputs, stride if number == 0 else 1, 6 * inputs))
            inputs = outputs
    return _for_inference(nn.Sequential(*layers, *activated(inputs, 1280, 1), *_classifier(nn, 1280)))


def tiny_transformer(torch: Any) -> Any:
    nn: Any = torch.nn

    class Classifier(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            layers = (nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, batch_first=True) for _ in range(2))
            self.body, self.head = nn.Sequential(*layers), nn.Linear(64, _CLASSES)

        def forward(self, x: Any) -> Any:
            return self.head(self.body(x).mean(1))

    return Classifier()


def chain(torch: Any) -> Any:
    """Forty elementwise ops, of which eight are transcendental."""

    class Chain(torch.nn.Module):
        def forward(self, x: Any) -> Any:
            y = x
            for factor in (0.5, 0.75, 1.25, 1.5):
                gate = torch.sigmoid(y * factor + x)
                y = torch.tanh(y * gate - 0.1) + torch.relu(x - y) * factor
            return y

    return Chain().eval()


def _counting(torch: Any) -> Any:
    """Its side effect keeps the Python running."""
    layer, calls = _for_inference(torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.ReLU())), [0]

    def forward(x: Any) -> Any:
        calls[0] += 1
        return layer(x) + x

    return forward


def _growing(torch: Any) -> Any:
    """Its sizes depend on values."""
    return lambda x: x[x > 0].sum().item()


_HARD_TO_GAIN_ON: dict[str, tuple[Build, Input]] = {
    "one-small-op": (lambda torch: lambda x: x + 1, (4,)),
    "one-large-op": (lambda torch: lambda x: x + 1, (1024, 1024)),
    "one-broadcast": (lambda torch: lambda x: x * x[0], (512, 256)),
    "one-layer": (lambda torch: _for_inference(torch.nn.Linear(16, 16)), (4, 16)),
    "one-wide-layer": (lambda torch: _for_inference(torch.nn.Linear(3072, 768)), (64, 3072)),
    "one-sum-of-squares": (lambda torch: lambda x: (x * x).sum(-1), (1024, 256)),
    "one-convolution": (lambda torch: _for_inference(torch.nn.Conv2d(32, 32, 3)), (4, 32, 32, 32)),
    "side-effect": (_counting, (4, 16)),
    "reads-values": (_growing, (256,)),
}
