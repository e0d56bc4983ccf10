"""`backward` and `grad`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import _C
from torchtwin._C import Node, Tensor
from torchtwin.overrides import handle_torch_function, has_torch_function


def _several(value: Any) -> tuple[Any, ...]:
    """One tensor or edge, or an iterable or a dict of them, as a tuple."""
    if isinstance(value, Tensor) or (isinstance(value, tuple) and value and isinstance(value[0], Node)):
        return (value,)
    return tuple(value.values() if isinstance(value, Mapping) else value)


def _seeds(given: Any, count: int) -> tuple[Any, ...]:
    seeds = (None,) * count if given is None else _several(given)
    if len(seeds) != count:
        raise RuntimeError(f"got {len(seeds)} gradients for {count} outputs")
    return seeds


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Any = None,
    inputs: Any = None,
) -> None:
    """Adds the gradient of `tensors` with respect to each leaf, or each of `inputs`, into that one's `.grad`."""
    if grad_variables is not None:
        if grad_tensors is not None:
            raise RuntimeError("backward: give grad_tensors or its old name grad_variables, not both")
        warnings.warn("backward: grad_variables is the old name of grad_tensors", FutureWarning, stacklevel=2)
        grad_tensors = grad_variables
    targets = () if inputs is None else _several(inputs)
    if inputs is not None and not targets:
        raise RuntimeError("backward: 'inputs' is empty; leave it out to reach every leaf")
    outputs = _several(tensors)
    retain = create_graph if retain_graph is None else retain_graph
    _C._run_backward(outputs, _seeds(grad_tensors, len(outputs)), targets, bool(retain), bool(create_graph), True)


def _batched(outputs: Sequence[Any], seeds: Sequence[Any], targets: Sequence[Any], retain: bool, create: bool) -> Any:
    """One pass under vmap, over the first dimension of the gradients."""
    from torchtwin._transforms.batched import BatchLevel

    sizes = {len(seed) if seed is not None and seed.ndim else None for seed in seeds}
    count = sizes.pop()
    if sizes or count is None:
        raise RuntimeError("grad: with is_grads_batched, all gradients need one and the same leading dimension")
    with BatchLevel(count) as level:
        found = _C._run_backward(outputs, [level.wrap(seed) for seed in seeds], targets, retain, create, False)
        return [None if part is None else level.samples(part) for part in found]


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """The gradients of `outputs` with respect to `inputs`, as a tuple, or as a dict if `inputs` is one."""
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True contradicts allow_unused=False")
    if not only_inputs:
        warnings.warn("grad: only_inputs=False has no effect; use backward() instead", FutureWarning, stacklevel=2)
    roots, targets = _several(outputs), _several(inputs)
    if has_torch_function(roots + targets):
        asked = inputs if isinstance(inputs, Mapping) else targets
        options = {"retain_graph": retain_graph, "create_graph": create_graph, "allow_unused": allow_unused}
        options |= {"is_grads_batched": is_grads_batched, "materialize_grads": materialize_grads}
        return handle_torch_function(grad, roots + targets, roots, asked, grad_outputs=grad_outputs, **options)
    if not targets:
        raise RuntimeError("grad: 'inputs' is empty")
    seeds = _seeds(grad_outputs, len(roots))
    retain = bool(create_graph if retain_graph is None else retain_graph)
    if is_grads_batched:
        found = list(_batched(roots, seeds, targets, retain, bool(create_graph)))
    else:
        found = list(_C._run_backward(roots, seeds, targets, retain, bool(create_graph), False))
    for place, target in enumerate(targets):
        if found[place] is not None or (allow_unused and not materialize_grads):
            continue
        if not materialize_grads:
            raise RuntimeError(f"grad: input {place} was not used to compute the outputs; pass allow_unused=True")
        if not isinstance(target, Tensor):
            raise RuntimeError("grad: materialize_grads needs tensors as inputs, not edges")
        found[place] = torch.zeros_like(target, requires_grad=bool(create_graph))
    return dict(zip(inputs, found)) if isinstance(inputs, Mapping) else tuple(found)
