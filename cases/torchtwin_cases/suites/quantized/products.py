"""Products of integers, and of floats with packed weights. Sizes lie on both sides of the usual tiles and vectors."""

from __future__ import annotations

from functools import partial
from typing import Any

from ... import Data, Rule, torch
from ...layouts import relaid
from ...tensors import Recipe
from ..api.draw import Draw, Writer
from .tensors import activations

_FLOATS = ("float32", "bfloat16", "float16")
SUM = Rule("sum")


def uniform(d: Draw, dtype: str, shape: tuple[int, int], low: float, high: float) -> Data:
    """A matrix whose elements a case need not carry. Integers stay below `high`."""
    return Data(dtype, shape, Recipe(int(d.rng.integers(2**31)), shape[0] * shape[1], low, high))


def _rows(d: Draw) -> int:
    return int(d.one_of(1, 1, 2, 3, 4, 5, 7, 9, 13, 33, 70))


def _int_mm(d: Draw) -> None:
    m, k, n = _rows(d), d.one_of(1, 3, 4, 17, 64, 131, 1100), d.one_of(1, 5, 16, 47, 64, 65, 200)
    dtype, low = d.one_of(("int8", -128), ("int8", -128), ("uint8", 0))

    def multiply(label: str, *operands: Data) -> None:
        a, b = (d.one_of(x, x, relaid(x, "transposed")) for x in operands)
        d.fact(label, torch._int_mm(d.b.let("a", a), d.b.let("b", b)))

    def end(lowest: int) -> tuple[int, int]:
        return (lowest, lowest + 2) if d.chance() else (lowest + 254, lowest + 256)

    multiply("result", uniform(d, dtype, (m, k), low, low + 256), uniform(d, "int8", (k, n), -128, 128))
    # At the ends of the ranges, a sum of two products no longer fits 16 bits, and a long one not a float32.
    k = d.one_of(2, 64, 1100, 2051)
    multiply("at the ends", uniform(d, dtype, (m, k), *end(low)), uniform(d, "int8", (k, n), *end(-128)))


def _int8_weights(dtype: str, d: Draw) -> None:
    # In 16 bits, PyTorch reads past a row that is no multiple of its vectors.
    k = d.one_of(16, 48, 64, 208, 1104, *(1, 7, 75) * (dtype == "float32"))
    m, n = _rows(d), d.one_of(1, 3, 4, 17, 64, 70, 133)
    x, weight = uniform(d, dtype, (m, k), -2, 2), uniform(d, "int8", (n, k), -128, 128)
    scales = Data.of(d.rng.uniform(0.001, 0.02, n), dtype)
    d.b.observe("result", torch._weight_int8pack_mm(d.b.let("x", x), d.b.let("weight", weight), scales), SUM)


def _int4_weights(dtype: str, d: Draw) -> None:
    group = d.one_of(32, 32, 64, 128, 256)
    m, n, k = _rows(d), 16 * d.one_of(1, 2, 3, 4, 5, 8, 11), group * d.one_of(1, 2, 3, 5)
    # The packed bytes depend on the CPU, so only their shape is compared.
    packed = d.b.let("packed", torch._convert_weight_to_int4pack_for_cpu(uniform(d, "int32", (n, k), 0, 16), 1))
    d.fact("packed", [packed.size(0), packed.size(1), packed.element_size()], "shape")
    pairs = d.b.let("pairs", Data.of(d.rng.uniform((0.01, -0.1), (0.1, 0.1), (k // group, n, 2)), dtype))
    x = d.b.let("x", uniform(d, dtype, (m, k), *d.one_of((-2, 2), (-2, 2), (0, 2))))
    d.b.observe("result", torch._weight_int4pack_mm_for_cpu(x, packed, group, pairs), SUM)


def _linear_dynamic(d: Draw) -> None:
    n, k, reduces = d.one_of(1, 5, 16, 64, 70, 130), d.one_of(1, 3, 8, 33, 130), d.chance()
    # With all 8 bits of the input, PyTorch's sums saturate on a CPU without VNNI unless the weights are small.
    levels = uniform(d, "int8", (n, k), *((-128, 128) if reduces else (-63, 64)))
    zeros, scales = d.rng.integers(-9, 9, n) * d.chance(), d.rng.uniform(0.001, 0.02, n)
    by_row: Any = torch._make_per_channel_quantized_tensor(levels, Data.of(scales), Data.of(zeros), 0)
    weight = d.one_of(by_row, torch._make_per_tensor_quantized_tensor(levels, scales[0], zeros[0]))
    bias = d.one_of(None, Data.of(d.rng.normal(size=n), "float32"))
    ops = torch.ops.quantized
    packed = d.b.let("packed", ops.linear_prepack(weight, bias))
    x = d.b.let("x", activations(d, d.one_of((_rows(d), k), (2, 3, k))))
    d.b.observe("result", d.one_of(*[ops.linear_dynamic] * 3, ops.linear_relu_dynamic)(x, packed, reduces), SUM)
    d.fact("unpacked", ops.linear_unpack(packed)[0].int_repr())


def _refusals(d: Draw) -> None:
    def ones(dtype: str, *shape: int) -> Any:
        return torch.ones(shape, dtype=getattr(torch, dtype))

    x, weight, levels = ones("float32", 2, 64), ones("int8", 16, 64), ones("int32", 16, 64)
    packed = d.b.let("packed", torch._convert_weight_to_int4pack_for_cpu(levels, 1))
    calls = {
        "inner sizes": torch._int_mm(weight, weight),
        "wider integers": torch._int_mm(levels, weight.t()),
        "an unsigned mat2": torch._int_mm(weight, ones("uint8", 64, 3)),
        "too many scales": torch._weight_int8pack_mm(x, weight, ones("float32", 17)),
        "scales of another dtype": torch._weight_int8pack_mm(x, weight, ones("bfloat16", 16)),
        "a batch": torch._weight_int8pack_mm(x[None], weight, ones("float32", 16)),
        "too few rows": torch._convert_weight_to_int4pack_for_cpu(levels[:8], 1),
        "a small group": torch._weight_int4pack_mm_for_cpu(x, packed, 16, ones("float32", 4, 16, 2)),
        "a group too large": torch._weight_int4pack_mm_for_cpu(x, packed, 128, ones("float32", 1, 16, 2)),
        "too few pairs": torch._weight_int4pack_mm_for_cpu(x, packed, 32, ones("float32", 2, 15, 2)),
    }
    for label in d.some(list(calls), 3):
        with d.b.attempt(label):
            d.b.do(calls[label])


WRITERS: dict[str, Writer] = {
    "_int_mm/int8": _int_mm,
    **{f"_weight_int8pack_mm/{dtype}": partial(_int8_weights, dtype) for dtype in _FLOATS},
    **{f"_weight_int4pack_mm_for_cpu/{dtype}": partial(_int4_weights, dtype) for dtype in _FLOATS},
    "ops.quantized.linear_dynamic/qint8": _linear_dynamic,
    "products/errors": _refusals,
}
