"""Ops on a few elements, where the call is the cost."""

from collections.abc import Callable, Iterator
from typing import Any

from ..workload import Input, Workload, integers, leaf, normal

_INPUTS: dict[str, Input] = {"a": (8,), "b": (8,), "m": (4, 4), "n": (4, 4), "i": integers(8, 3), "w": leaf(8)}

_EXPRESSIONS = {
    "add": "a + b",
    "mul": "torch.mul(a, b)",
    "add-in-place": "a.add_(b)",
    "add-broadcast": "m + n[0]",
    "mul-scalar": "a * 2.5",
    "scalar-minus": "1 - a",
    "compare": "a > b",
    "relu": "a.relu()",
    "exp": "a.exp()",
    "item": "a[3].item()",
    "index": "m[1]",
    "slice": "m[1:3, ::2]",
    "index-tensor": "a[i]",
    "view": "m.view(16)",
    "transpose": "m.transpose(0, 1)",
    "unsqueeze": "a.unsqueeze(0)",
    "sum": "a.sum()",
    "mean-dim": "m.mean(1)",
    "argmax": "a.argmax()",
    "matmul": "m @ n",
    "cat": "torch.cat([a, b])",
    "stack": "torch.stack([a, b])",
    "tensor": "torch.tensor([1.0, 2.0, 3.0, 4.0])",
    "zeros": "torch.zeros(8)",
    "mul-with-grad": "w * a",
}


def workloads() -> Iterator[Workload]:
    for name, expression in _EXPRESSIONS.items():
        used = compile(expression, name, "eval").co_names
        inputs = {key: source for key, source in _INPUTS.items() if key in used}
        yield Workload(f"small/{name}", expression, inputs, headline=True)
    yield Workload("small/backward-100-nodes", "backward()", {"backward": chain(100)}, headline=True)


def chain(nodes: int) -> Callable[[Any], Any]:
    """An input that runs backward through a kept chain of products and sums."""

    def build(torch: Any) -> Callable[[], Any]:
        start = end = leaf(8)(torch)
        factor, term = 1 + normal(torch, (8,), "factor") / nodes, normal(torch, (8,), "term")
        for _ in range(nodes // 2):
            end = end * factor + term
        total = end.sum()

        def backward() -> Any:
            total.backward(retain_graph=True)
            return start.grad

        return backward

    return build
