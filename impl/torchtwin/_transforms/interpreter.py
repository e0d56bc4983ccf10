"""Where the binder hands a call over: to the innermost level that it concerns, and last to the dispatch modes."""

from __future__ import annotations

from typing import Any

from torchtwin._transforms import batching, sampling
from torchtwin._transforms.batched import Batched, BatchLevel
from torchtwin._transforms.described import Args, Op, tensors_in
from torchtwin._transforms.dispatch import through_handlers
from torchtwin._transforms.forward import ForwardLevel
from torchtwin._transforms.stack import state
from torchtwin._transforms.tangents import push_forward


def interpret(op: Op, args: Args, inplace: bool) -> Any:
    """Runs the op. A level does so by calling ops on what it has unwrapped, which brings them here again."""
    top: Any = None
    for value in tensors_in(args) if op.takes_lists else args:
        if type(value) is Batched and (top is None or value.level.rank > top.rank):
            top = value.level
    for level in reversed(state.levels):
        if level is top:
            return sampling.draw(level, op, args) if op.is_random else batching.batch(level, op, args, inplace)
        if not level.is_active:
            continue
        if type(level) is ForwardLevel:
            return push_forward(level, op, args, inplace)
        if op.is_random and type(level) is BatchLevel:
            return sampling.draw(level, op, args)
    if top is not None:
        raise RuntimeError(f"{op.name}: this tensor escaped from a vmap; return it from the mapped function instead")
    return through_handlers(op, args, inplace)
