"""Matrix products, convolution and attention. A `backward` workload is the forward pass and all its gradients."""

from collections.abc import Iterator
from typing import Any

from ..workload import Input, Workload, leaf

# m × k times k × n.
_PRODUCTS = {
    "square-128": (128, 128, 128),
    "square-500": (500, 500, 500),
    "square-1024": (1024, 1024, 1024),
    "square-2048": (2048, 2048, 2048),
    "tall": (8192, 256, 32),
    "deep": (64, 8192, 64),
    "few-rows": (16, 768, 3072),
    "one-row": (1, 768, 3072),
    "one-column": (3072, 768, 1),
}

# Batch, channels in, channels out, side of the image, side of the kernel, stride, groups.
_CONVOLUTIONS = {
    "3x3": (8, 64, 64, 56, 3, 1, 1),
    "3x3-deep": (8, 256, 256, 14, 3, 1, 1),
    "3x3-strided": (8, 64, 128, 56, 3, 2, 1),
    "1x1": (8, 256, 64, 28, 1, 1, 1),
    "7x7-stem": (4, 3, 64, 224, 7, 2, 1),
    "depthwise": (8, 128, 128, 28, 3, 1, 128),
}


def workloads() -> Iterator[Workload]:
    for name, (m, k, n) in _PRODUCTS.items():
        yield _product(name, "a @ b", (m, k), (k, n), 2 * m * k * n)
    yield _product("transposed-left", "a.T @ b", (768, 512), (768, 1024), 2 * 512 * 768 * 1024)
    yield _product("transposed-right", "a @ b.T", (512, 768), (1024, 768), 2 * 512 * 768 * 1024)
    yield _product("one-row-transposed", "a @ b.T", (1, 768), (3072, 768), 2 * 768 * 3072)
    yield _product("batched", "a @ b", (96, 128, 64), (96, 64, 128), 2 * 96 * 128 * 64 * 128)
    yield _product("batched-tiny", "a @ b", (4096, 8, 8), (4096, 8, 8), 2 * 4096 * 8**3)
    yield Workload("dense/float64-1024", "a @ a", {"a": _float64}, tolerance=1e-9)
    yield from _both_ways(
        "linear",
        "F.linear(x, w, b)",
        {"x": (512, 768), "w": (1024, 768), "b": (1024,)},
        (512, 1024),
        2 * 512 * 768 * 1024,
    )
    for name, (batch, inputs, outputs, side, kernel, stride, groups) in _CONVOLUTIONS.items():
        shapes: dict[str, tuple[int, ...]] = {
            "x": (batch, inputs, side, side),
            "w": (outputs, inputs // groups, kernel, kernel),
        }
        result = (batch, outputs, side // stride, side // stride)
        flops = 2 * batch * outputs * (side // stride) ** 2 * inputs // groups * kernel**2
        forward = f"F.conv2d(x, w, None, {stride}, {kernel // 2}, 1, {groups})"
        yield from _both_ways(f"conv-{name}", forward, shapes, result, flops)
    for name, shape, causal in (("attention", (8, 8, 128, 64), False), ("attention-causal", (1, 12, 1024, 64), True)):
        forward = f"F.scaled_dot_product_attention(q, k, v, is_causal={causal})"
        yield from _both_ways(name, forward, dict.fromkeys("qkv", shape), shape, 0)


def _product(name: str, expression: str, a: Input, b: Input, flops: int) -> Workload:
    return Workload(
        f"dense/{name}", expression, {"a": a, "b": b}, headline=name == "square-1024", numpy=True, flops=flops
    )


def _float64(torch: Any) -> Any:
    return leaf(1024, 1024)(torch).detach().double()


def _both_ways(
    name: str, forward: str, shapes: dict[str, tuple[int, ...]], result: tuple[int, ...], flops: int
) -> Iterator[Workload]:
    yield Workload(f"dense/{name}", forward, shapes, flops=flops)
    leaves: dict[str, Input] = {key: leaf(*shape, key=key) for key, shape in shapes.items()}
    backward = f"torch.autograd.grad({forward}, ({', '.join(shapes)}), upstream)"
    yield Workload(f"dense/{name}-backward", backward, leaves | {"upstream": result}, flops=3 * flops)
