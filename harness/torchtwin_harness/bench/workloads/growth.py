"""The same work at one size and at ten times that size."""

from collections.abc import Iterator
from dataclasses import replace

from ..workload import Input, Workload, integers, leaf
from .small import chain

_ON_ELEMENTS = {"exp": "a.exp()", "cumsum": "a.cumsum(0)", "sort": "a.sort(stable=True)", "index": "a[i]"}


def workloads() -> Iterator[Workload]:
    for name, expression in _ON_ELEMENTS.items():
        yield from _pair(
            *(
                Workload(f"scaling/{name}-{n}", expression, {"a": (n,), "i": integers(n, n)})
                for n in (100_000, 1_000_000)
            )
        )
    yield from _pair(*(Workload(f"scaling/backward-{n}-nodes", "f()", {"f": chain(n)}) for n in (2_000, 20_000)))
    pieces = "torch.autograd.grad(torch.stack(x.unbind()).exp().sum(), x)"
    yield from _pair(*(Workload(f"scaling/unbind-stack-{n}", pieces, {"x": leaf(n, 8)}) for n in (500, 5_000)))
    yield from _pair(_attention(1_000), _attention(10_000))


def _pair(small: Workload, large: Workload) -> tuple[Workload, Workload]:
    return small, replace(large, smaller=small.id)


def _attention(length: int) -> Workload:
    shape = (1, 2, length, 64)
    inputs: dict[str, Input] = {"upstream": shape, **{key: leaf(*shape, key=key) for key in "qkv"}}
    expression = "torch.autograd.grad(F.scaled_dot_product_attention(q, k, v), (q, k, v), upstream)"
    return Workload(f"memory/attention-length-{length}", expression, inputs, measure="memory")
