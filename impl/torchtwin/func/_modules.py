"""Modules as functions of their parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import Module
from torchtwin.nn.modules.batchnorm import _BatchNorm
from torchtwin.nn.utils import stateless

_Named = dict[str, Tensor]


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: _Named | Sequence[_Named],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls the module with these tensors, from one dict or several, in place of its own."""
    given = parameter_and_buffer_dicts
    if not isinstance(given, dict):
        if not isinstance(given, Sequence) or not all(isinstance(part, dict) for part in given):
            raise ValueError(f"functional_call: expected a dict or a sequence of dicts, got {type(given).__name__}")
        names = [name for part in given for name in part]
        if len(set(names)) < len(names):
            raise ValueError(f"functional_call: {sorted({n for n in names if names.count(n) > 1})} are given twice")
        given = {name: tensor for part in given for name, tensor in part.items()}
    return stateless.functional_call(module, given, args, kwargs, tie_weights=tie_weights, strict=strict)


def _stacked(members: list[_Named]) -> _Named:
    stacks = {}
    for name, first in members[0].items():
        if any(member[name].requires_grad != first.requires_grad for member in members):
            raise RuntimeError(f"stack_module_state: {name} requires grad in some of the models only")
        stacks[name] = torch.stack([member[name].detach() for member in members]).requires_grad_(first.requires_grad)
    return stacks


def stack_module_state(models: Sequence[Module]) -> tuple[_Named, _Named]:
    """The parameters and the buffers of like models, stacked along a new first dimension for `vmap`."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError("stack_module_state: needs at least one model, all of one class and in one mode")
    return _stacked([dict(m.named_parameters()) for m in models]), _stacked([dict(m.named_buffers()) for m in models])


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Takes the running statistics from every batch norm in the module, since vmap cannot update shared ones."""
    for module in root.modules():
        if isinstance(module, _BatchNorm) and module.track_running_stats:
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
