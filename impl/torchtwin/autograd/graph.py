"""The graph from outside: nodes, edges, and hooks on saved tensors and on groups of gradients."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from torchtwin import _C
from torchtwin._C import Node, Tensor
from torchtwin.autograd._mutation import allow_mutation_on_saved_tensors
from torchtwin.utils.hooks import RemovableHandle

__all__ = [
    "GradientEdge",
    "Node",
    "allow_mutation_on_saved_tensors",
    "disable_saved_tensors_hooks",
    "get_gradient_edge",
    "increment_version",
    "register_multi_grad_hook",
    "save_on_cpu",
    "saved_tensors_hooks",
]


class GradientEdge(NamedTuple):
    """A place in the graph, which `backward` and `grad` take instead of a tensor."""

    node: Node
    output_nr: int


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """Where this tensor's gradient arrives."""
    if not tensor.requires_grad:
        raise RuntimeError("get_gradient_edge: the tensor does not require grad")
    return GradientEdge(*_C._gradient_edge(tensor))


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tells autograd of a write that it could not see, such as one through NumPy."""
    for written in (tensor,) if isinstance(tensor, Tensor) else tensor:
        if not written.is_inference():
            _C._bump_version(written)


class _Packing(threading.local):
    def __init__(self) -> None:
        self.stack: list[saved_tensors_hooks] = []
        self.refusal: str | None = None


_packing = _Packing()


class saved_tensors_hooks:
    """A context in which each tensor that is saved for backward goes through `pack_hook`, and later `unpack_hook`."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook = pack_hook
        self.unpack_hook = unpack_hook

    def __enter__(self) -> None:
        if _packing.refusal is not None:
            raise RuntimeError(_packing.refusal)
        _packing.stack.append(self)
        _C._set_saved_hooks_depth(len(_packing.stack))

    def __exit__(self, *_: object) -> None:
        _packing.stack.pop()
        _C._set_saved_hooks_depth(len(_packing.stack))


def _pack(tensor: Tensor) -> tuple[Any, Callable[[Any], Tensor]]:
    hooks = _packing.stack[-1]
    before = tensor._version
    packed = hooks.pack_hook(tensor)
    if tensor._version != before:
        raise RuntimeError("a pack hook must not modify its tensor in place")
    return packed, hooks.unpack_hook


class save_on_cpu(saved_tensors_hooks):
    """Keeps saved tensors on the CPU, where they already are. Memory is pinned only beside an accelerator."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda tensor: tensor.detach().clone() if pin_memory else tensor.detach(), lambda kept: kept)


@contextlib.contextmanager
def disable_saved_tensors_hooks(error_message: str) -> Iterator[None]:
    """A context in which `saved_tensors_hooks` raises this message."""
    if _packing.stack:
        raise RuntimeError(error_message)
    before, _packing.refusal = _packing.refusal, error_message
    try:
        yield
    finally:
        _packing.refusal = before


class _Handles(RemovableHandle):
    def __init__(self, handles: Iterable[RemovableHandle]) -> None:
        self.handles = tuple(handles)

    def remove(self) -> None:
        for handle in self.handles:
            handle.remove()


def register_multi_grad_hook(
    tensors: Sequence[Tensor], fn: Callable[[Any], None], *, mode: str = "all"
) -> RemovableHandle:
    """Calls `fn` once a pass: with a list of the tensors' gradients that it computes, or with the first ("any")."""
    if mode not in ("all", "any"):
        raise ValueError(f"register_multi_grad_hook: the mode must be 'all' or 'any', got {mode!r}")
    watched = [(place, tensor) for place, tensor in enumerate(tensors) if mode == "all" or tensor.requires_grad]
    nodes = [get_gradient_edge(tensor).node for _, tensor in watched]
    count = len(tensors)
    passes: dict[int, dict[int, Tensor]] = {}

    def arrive(place: int, grad: Tensor) -> None:
        number = _C._backward_id()
        arrived = passes.setdefault(number, {})
        arrived[place] = grad
        is_last = len(arrived) == sum(map(_C._backward_will_run, nodes))
        if is_last:
            del passes[number]
        if mode == "any" and len(arrived) == 1:
            fn(grad)
        elif mode == "all" and is_last:
            fn([arrived.get(i) for i in range(count)])

    def hook_for(place: int) -> Callable[[Tensor], None]:
        return lambda grad: arrive(place, grad)

    return _Handles(tensor.register_hook(hook_for(place)) for place, tensor in watched)
