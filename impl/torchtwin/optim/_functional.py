"""An optimizer's step over tensors that the caller keeps, for the functions `sgd`, `adam` and `adamw`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchtwin
from torchtwin import Tensor

from ._options import Options
from ._rule import State


def step_once(
    kind: Any,
    params: Sequence[Tensor],
    grads: Sequence[Tensor],
    states: Sequence[State],
    options: Options,
    unsupported: dict[str, Any],
) -> None:
    """Update `params` and `states` in place. An argument among `unsupported` must be None or False."""
    for name, value in unsupported.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{kind.__name__.lower()}: {name} is not supported here; use {kind.__name__}")
    if not params:
        return
    # Stand-ins share the parameters' memory and versions, and leave their own `.grad` alone.
    stand_ins = [param.detach() for param in params]
    optimizer = kind(stand_ins, **options)
    for stand_in, grad, state in zip(stand_ins, grads, states, strict=True):
        stand_in.grad, optimizer.state[stand_in] = grad, state
    with torchtwin.no_grad():
        optimizer._step_group(optimizer.param_groups[0], differentiable=False)
