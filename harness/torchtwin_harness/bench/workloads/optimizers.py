"""One step of an optimizer."""

from collections.abc import Iterator
from typing import Any

from ..workload import Workload, normal

_OPTIMIZERS: dict[str, tuple[str, dict[str, Any]]] = {
    "SGD": ("SGD", {"lr": 0.01}),
    "SGD-momentum": ("SGD", {"lr": 0.01, "momentum": 0.9}),
    **{name: (name, {}) for name in ("Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam")},
}


def workloads() -> Iterator[Workload]:
    for name, (kind, options) in _OPTIMIZERS.items():
        yield stepping(f"optimizer/{name}", kind, options, tensors=100, size=64)
    for name in ("SGD", "SGD-momentum", "Adam"):
        kind, options = _OPTIMIZERS[name]
        yield stepping(f"fused/{name}", kind, options | {"fused": True}, tensors=100, size=64)


def stepping(id: str, kind: str, options: dict[str, Any], *, tensors: int, size: int, traffic: float = 0) -> Workload:
    def build(torch: Any) -> Any:
        # From zero, a parameter is the sum of its updates, so a wrong step cannot hide in the tolerance.
        parameters = [torch.zeros(size).requires_grad_() for _ in range(tensors)]
        for number, parameter in enumerate(parameters):
            parameter.grad = normal(torch, (size,), str(number))
        return getattr(torch.optim, kind)(parameters, **options)

    check = "[optimizer.step(), optimizer.step(), optimizer.param_groups[0]['params']]"
    return Workload(id, "optimizer.step()", {"optimizer": build}, check, traffic=traffic)
