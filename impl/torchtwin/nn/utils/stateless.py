"""Calling a module with other tensors in place of its own."""

from __future__ import annotations

from typing import Any

from torchtwin import Tensor
from torchtwin.nn.modules.module import Module

__all__ = ["functional_call"]


_ABSENT: Any = object()


def _with_ties(members: dict[str, Tensor], given: dict[str, Tensor]) -> dict[str, Tensor]:
    """`given`, with each replacement also under the other names of the tensor that it replaces."""
    by_tensor: dict[int, Tensor] = {}
    for name in given.keys() & members.keys():
        if by_tensor.setdefault(id(members[name]), given[name]) is not given[name]:
            raise ValueError(f"functional_call: {name!r} is tied to a name that is given another value")
    return given | {name: by_tensor[id(tensor)] for name, tensor in members.items() if id(tensor) in by_tensor}


def _swap(root: Module, path: str, tensor: Any) -> Any:
    where, _, name = path.rpartition(".")
    owner = root.get_submodule(where)
    table: Any = next((table for table in (owner._parameters, owner._buffers) if name in table), vars(owner))
    previous = table.get(name, _ABSENT)
    if tensor is _ABSENT:
        del table[name]
    else:
        table[name] = tensor
    return previous


def functional_call(
    module: Module,
    parameters_and_buffers: dict[str, Tensor],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call the module with these tensors under their dotted names, then put its own back."""
    members = dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])
    given = _with_ties(members, parameters_and_buffers) if tie_weights else parameters_and_buffers
    if strict and given.keys() != members.keys():
        raise RuntimeError(f"functional_call: missing or unexpected keys {sorted(given.keys() ^ members.keys())}")
    displaced = []
    try:
        for path, tensor in given.items():
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(f"functional_call: {path!r} must be a tensor, but is a {type(tensor).__name__}")
            displaced.append((path, _swap(module, path, tensor)))
        return module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        for path, tensor in reversed(displaced):
            used = _swap(module, path, tensor)
            # The module may have assigned a new tensor to the name.
            if path in parameters_and_buffers:
                parameters_and_buffers[path] = used
