"""Products, convolution, attention, elementwise ops and norms in bfloat16, at the shapes that models have."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..workload import Input, Workload, normal

# Each side rounds its result to 8 bits, and some of its intermediate values too.
_TOLERANCE = 2**-5

# Rows, features in and features out.
_LINEAR = {
    "one-row": (1, 2048, 4096),
    "four-rows": (4, 2048, 4096),
    "16-rows": (16, 768, 3072),
    "128-rows": (128, 3072, 768),
    "512-rows": (512, 768, 3072),
    "tall": (8192, 256, 96),
    "ragged": (197, 1000, 1001),
}

# Batch, channels in, channels out, side of the image, side of the kernel, stride, groups.
_CONVOLUTIONS = {
    "3x3": (4, 64, 64, 56, 3, 1, 1),
    "3x3-deep": (4, 256, 256, 14, 3, 1, 1),
    "3x3-strided": (4, 64, 128, 56, 3, 2, 1),
    "1x1": (4, 256, 64, 28, 1, 1, 1),
    "7x7-stem": (2, 3, 64, 224, 7, 2, 1),
    "depthwise": (4, 128, 128, 28, 3, 1, 128),
}

# The shapes of the query and of the keys, and further arguments.
_ATTENTION = {
    "attention": ((8, 8, 128, 64), (8, 8, 128, 64), ""),
    "attention-causal": ((1, 12, 1024, 64), (1, 12, 1024, 64), ", is_causal=True"),
    "attention-one-query": ((1, 32, 1, 128), (1, 8, 1024, 128), ", enable_gqa=True"),
}

_SHAPES = {"a": (1024, 1024), "b": (1024, 1024), "row": (1024,), "column": (1024, 1), "images": (4, 64, 64, 64)}
_KERNELS = {
    "add": "a + b",
    "mul-scalar": "a * 2.5",
    "broadcast-row": "a + row",
    "broadcast-column": "a * column",
    "relu": "a.relu()",
    "exp": "a.exp()",
    "gelu": "F.gelu(a)",
    "silu": "F.silu(a)",
    "sum": "a.sum()",
    "sum-rows": "a.sum(1)",
    "sum-columns": "a.sum(0)",
    "cumsum": "a.cumsum(1)",
    "dot": "a.view(-1) @ b.view(-1)",
    "softmax": "a.softmax(1)",
    "layer-norm": "F.layer_norm(a, row.shape, row, row)",
    "rms-norm": "F.rms_norm(a, row.shape, row)",
    "batch-norm": "F.batch_norm(images, None, None, training=True)",
    "group-norm": "F.group_norm(images, 8)",
}


def workloads() -> Iterator[Workload]:
    for side in (256, 1024, 2048):
        yield _narrow(f"square-{side}", "a @ b", dict.fromkeys("ab", (side, side)), 2 * side**3)
    yield _narrow("batched", "a @ b", {"a": (96, 128, 64), "b": (96, 64, 128)}, 2 * 96 * 128 * 64 * 128)
    yield _narrow("one-row", "a @ b", {"a": (1, 2048), "b": (2048, 4096)}, 2 * 2048 * 4096)
    for name, (m, k, n) in _LINEAR.items():
        yield _narrow(f"linear-{name}", "F.linear(x, w, b)", {"x": (m, k), "w": (n, k), "b": (n,)}, 2 * m * k * n)
    for name, (batch, inputs, outputs, side, kernel, stride, groups) in _CONVOLUTIONS.items():
        shapes = {"x": (batch, inputs, side, side), "w": (outputs, inputs // groups, kernel, kernel)}
        flops = 2 * batch * outputs * (side // stride) ** 2 * inputs // groups * kernel**2
        forward = f"F.conv2d(x, w, None, {stride}, {kernel // 2}, 1, {groups})"
        yield _narrow(f"conv-{name}", forward, shapes, flops)
        yield _narrow(f"conv-{name}-channels-last", forward, shapes, flops, "channels_last")
    for name, (query, key, options) in _ATTENTION.items():
        yield _narrow(name, f"F.scaled_dot_product_attention(q, k, v{options})", {"q": query, "k": key, "v": key})
    for name, expression in _KERNELS.items():
        used = compile(expression, name, "eval").co_names
        yield _narrow(name, expression, {key: shape for key, shape in _SHAPES.items() if key in used})


def _narrow(
    name: str, expression: str, shapes: Mapping[str, tuple[int, ...]], flops: int = 0, layout: str = "contiguous_format"
) -> Workload:
    def source(key: str) -> Input:
        def make(torch: Any) -> Any:
            return normal(torch, shapes[key], key).to(torch.bfloat16, memory_format=getattr(torch, layout))

        return make

    inputs = {key: source(key) for key in shapes}
    return Workload(f"bfloat16/{name}", expression, inputs, tolerance=_TOLERANCE, flops=flops)
