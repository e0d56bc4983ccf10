"""PyTorch's `module_db` as expressions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch.testing._internal.common_modules import module_db

from torchtwin_cases.program import Call, Expr, Lib

from .capture import Uncapturable, capture


def _expression(value: Any) -> Expr:
    if isinstance(value, torch.nn.TransformerEncoderLayer):
        attention = value.self_attn
        sizes = attention.embed_dim, attention.num_heads, value.linear1.out_features, value.dropout.p
        settings = {"activation": capture(value.activation), "layer_norm_eps": value.norm1.eps}
        settings |= {"batch_first": attention.batch_first, "norm_first": value.norm_first}
        return Call(Lib("nn.TransformerEncoderLayer"), sizes, {**settings, "bias": value.linear1.bias is not None})
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        return Call(Lib("nn.utils.rnn.PackedSequence"), tuple(map(capture, value)))
    return capture(value)


def _arguments(given: Any) -> tuple[tuple[Expr, ...], dict[str, Expr]]:
    if given is None:
        return (), {}
    return tuple(map(_expression, given.args)), {name: _expression(value) for name, value in given.kwargs.items()}


def _differentiable(value: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[int, ...]]:
    if isinstance(value, tuple):
        for place, item in enumerate(value):
            yield from _differentiable(item, (*path, place))
    elif isinstance(value, torch.Tensor) and value.requires_grad:
        yield path


def _sample(info: Any, given: Any, runs: bool) -> tuple[Any, ...]:
    built, called = given.constructor_input, given.forward_input
    for name, value in built.kwargs.items() if runs else ():
        # PyTorch's tests cast the finished layer, so a buffer may be given in another dtype.
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            built.kwargs[name] = value.detach().to(torch.get_default_dtype())
    parts = Call(Lib(info.name), *_arguments(built)), *_arguments(called)
    if not runs:
        return parts
    output = info.module_cls(*built.args, **built.kwargs)(*called.args, **called.kwargs)
    return *parts, list(_differentiable(output))


def database() -> dict[str, dict[str, list[tuple[Any, ...]]]]:
    """For each layer, its samples in each dtype and its `errors`, as the fields of a Sample."""
    table: dict[str, dict[str, list[tuple[Any, ...]]]] = {}
    for info in module_db:
        variants = table[info.name] = {}
        for variant in ("float32", "float64", *(["errors"] if info.module_error_inputs_func else [])):
            runs = variant != "errors"
            torch.set_default_dtype(getattr(torch, variant) if runs else torch.float32)
            torch.manual_seed(0)
            source = info.module_inputs_func if runs else info.module_error_inputs_func
            found = source(info, device="cpu", dtype=torch.get_default_dtype(), requires_grad=True, training=True)
            try:
                variants[variant] = [_sample(info, each if runs else each.module_error_input, runs) for each in found]
            except Uncapturable as error:
                raise RuntimeError(f"a sample of {info.name} cannot be captured: {error}") from None
    torch.set_default_dtype(torch.float32)
    return table
