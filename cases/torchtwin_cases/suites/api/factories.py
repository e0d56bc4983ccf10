"""The options that all factories share, and a gradient that reaches what they made."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ... import Rule, torch
from ...tensors import DTYPES
from .draw import GRADIENT, Draw, Writer

Shape = tuple[int, ...]

#: The arguments before the options, for a shape and a tensor that has it.
_ARGUMENTS: dict[str, Callable[[Draw, Shape, Any], tuple[Any, ...]]] = {
    **dict.fromkeys(
        ("zeros", "ones", "empty", "rand", "randn"), lambda d, shape, x: d.one_of(shape, (shape,)) or ((),)
    ),
    **{f"{name}_like": lambda d, shape, x: (x,) for name in ("zeros", "ones", "empty", "rand", "randn")},
    **dict.fromkeys(("linspace", "logspace"), lambda d, shape, x: (0, 2, d.one_of(0, 1, 3))),
    "full": lambda d, shape, x: (shape, d.one_of(1, 2.0, True)),
    "full_like": lambda d, shape, x: (x, d.one_of(1, 2.0, True)),
    "randint": lambda d, shape, x: (2, shape),
    "randint_like": lambda d, shape, x: (x, 2),
    "randperm": lambda d, shape, x: (d.one_of(0, 1, 5),),
    "arange": lambda d, shape, x: d.one_of((3,), (1, 4.0), (6, 0, -2), (0,)),
    "eye": lambda d, shape, x: d.one_of((3,), (2, 3), (0,)),
    "tensor": lambda d, shape, x: (d.one_of(x.tolist(), 2.0, 1, [[1.0], [2.0]]),),
    "scalar_tensor": lambda d, shape, x: (d.one_of(1, 2.0),),
    "empty_strided": lambda d, shape, x: ((2, 3), (1, 2)),
    "Tensor.new_tensor": lambda d, shape, x: ([1, 0],),
    "Tensor.new_full": lambda d, shape, x: (shape, 1),
    **{f"Tensor.new_{name}": lambda d, shape, x: (shape,) for name in ("zeros", "ones", "empty")},
}


def _made(name: str, d: Draw) -> None:
    b, shape, d.is_guess = d.b, d.shape(), True
    like = b.let("like", d.dense(shape, d.one_of("float32", "float32", "float64", "float16", "int64")))
    dtype = getattr(torch, d.one_of("float32", "float64", d.one_of(*DTYPES)))
    every = {"dtype": dtype, "requires_grad": d.chance(0.8), "layout": torch.strided, "pin_memory": False}
    options = {key: value for key, value in every.items() if d.chance(0.6 if key[0] in "dr" else 0.15)}
    factory = getattr(like, name.removeprefix("Tensor.")) if "." in name else getattr(torch, name)
    x = b.let("x", factory(*_ARGUMENTS[name](d, shape, like), **options))
    # What is drawn from a seed is the `random` suite's business.
    b.observe("x", x, Rule("metadata" if "empty" in name or "rand" in name else "elementwise"))
    d.fact("is a leaf", x.is_leaf, "requires_grad")
    if options.get("requires_grad"):
        b.do((x * 3).sum().backward())
        b.observe("x.grad", x.grad, GRADIENT)


WRITERS: dict[str, Writer] = {f"{name}/options": partial(_made, name) for name in _ARGUMENTS}
