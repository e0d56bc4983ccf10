"""Per-sample gradients, Jacobians, Hessians and vmap of small functions."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from ..workload import Workload, integers


def _mlp(torch: Any, *widths: int) -> Any:
    layers = [part for a, b in pairwise(widths) for part in (torch.nn.Linear(a, b), torch.nn.Tanh())]
    return torch.nn.Sequential(*layers[:-1]).requires_grad_(False)


def _cnn(torch: Any) -> Any:
    nn = torch.nn
    features = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 16, 3), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(400, 10))


def _encoder(torch: Any) -> Any:
    nn = torch.nn
    layer = nn.TransformerEncoderLayer(32, 4, 64, 0.0, batch_first=True)
    return nn.Sequential(nn.Embedding(100, 32), layer, nn.Flatten(), nn.Linear(512, 10))


def _per_sample(build: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def make(torch: Any) -> Any:
        model = build(torch)
        weights = {name: weight.detach() for name, weight in model.named_parameters()}

        def loss(weights: Any, x: Any, label: Any) -> Any:
            return torch.nn.functional.cross_entropy(torch.func.functional_call(model, weights, x[None]), label[None])

        gradients = torch.vmap(torch.func.grad(loss), (None, 0, 0))
        return lambda x, labels: [*gradients(weights, x, labels).values()]

    return make


def _rosenbrock(x: Any) -> Any:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def _distance(x: Any, y: Any) -> Any:
    return (x - y).square().sum().sqrt() * x.dot(y).sigmoid()


def _batches(size: int) -> dict[str, tuple[str, dict[str, Any]]]:
    rows = {"f": lambda torch: torch.vmap(_distance), "x": (size, 16), "y": (size, 16)}
    mlp = {"f": _per_sample(lambda torch: _mlp(torch, 32, 64, 64, 10)), "x": (size, 32), "y": integers(10, size)}
    return {
        "vmap": ("f(x, y)", rows),
        "vmap-backward": ("torch.autograd.grad(f(x.requires_grad_(), y).sum(), x)", rows),
        "per-sample-mlp": ("f(x, y)", mlp),
    }


def workloads() -> Iterator[Workload]:
    for name, (expression, inputs) in _batches(64).items():
        yield Workload(f"transforms/{name}", expression, inputs)
    for name, (expression, inputs) in _batches(100).items():
        yield Workload(f"scaling/{name}-100", expression, inputs)
        yield Workload(f"scaling/{name}-1000", *_batches(1000)[name], smaller=f"scaling/{name}-100")
    labels = integers(10, 32)
    yield Workload("transforms/per-sample-cnn", "f(x, y)", {"f": _per_sample(_cnn), "x": (32, 1, 28, 28), "y": labels})
    tokens = integers(100, 32, 16)
    yield Workload("transforms/per-sample-encoder", "f(x, y)", {"f": _per_sample(_encoder), "x": tokens, "y": labels})
    functions: dict[str, tuple[Callable[[Any], Any], tuple[int, ...]]] = {
        "jacrev": (lambda torch: torch.func.jacrev(_mlp(torch, 32, 64, 64, 32)), (32,)),
        "jacfwd": (lambda torch: torch.func.jacfwd(_mlp(torch, 32, 64, 64, 32)), (32,)),
        "jacobian-per-sample": (lambda torch: torch.vmap(torch.func.jacrev(_mlp(torch, 16, 32, 16))), (32, 16)),
        "hessian-rosenbrock": (lambda torch: torch.func.hessian(_rosenbrock), (32,)),
        "hessian-mlp": (lambda torch: torch.func.hessian(_mlp(torch, 32, 64, 64, 1)), (32,)),
    }
    for name, (make, shape) in functions.items():
        yield Workload(f"transforms/{name}", "f(x)", {"f": make, "x": shape})
