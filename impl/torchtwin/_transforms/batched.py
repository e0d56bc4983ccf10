"""The tensors that a function sees under vmap: each looks like one sample, and holds them all."""

from __future__ import annotations

from typing import Any, NoReturn

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._transforms.stack import RANDOM_OPS, Level

_hollow = _C._hollow


class Batched(Tensor):
    """`value` has the samples along its first dimension, and the history. It may be batched by an outer level."""

    __slots__ = ("level", "value")
    __torch_function__ = _C._disabled_torch_function_impl

    level: BatchLevel
    value: Tensor

    def _refuse_change(self, value: object) -> NoReturn:
        raise RuntimeError("vmap: requires_grad and data cannot be set inside the mapped function; use func.grad")

    requires_grad: Any = property(lambda self: self.value.requires_grad, _refuse_change)
    data: Any = property(lambda self: self.detach(), _refuse_change)
    grad_fn: Any = property(lambda self: self.value.grad_fn)
    is_leaf: Any = property(lambda self: self.value.is_leaf)

    def register_hook(self, hook: Any) -> NoReturn:
        raise RuntimeError("vmap: a hook cannot be registered inside the mapped function")

    def __repr__(self) -> str:
        return f"BatchedTensor(shape={tuple(self.shape)}, samples={self.value!r})"

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise RuntimeError("vmap: a tensor cannot be pickled inside the mapped function")


class BatchLevel(Level):
    watches = RANDOM_OPS
    is_looping = False  # an op is running on one sample at a time

    def __init__(self, size: int, randomness: str = "error") -> None:
        self.size, self.randomness = size, randomness

    def owns(self, value: object) -> bool:
        return type(value) is Batched and value.level is self

    def wrap(self, value: Tensor) -> Tensor:
        """The batch of the tensor's slices."""
        wrapper: Batched = _hollow(Batched, value, True)
        wrapper.value = value
        wrapper.level = self
        return wrapper

    def wrap_all(self, result: Any) -> Any:
        if isinstance(result, Tensor):
            return self.wrap(result)
        return tuple([self.wrap(item) if isinstance(item, Tensor) else item for item in result])

    def samples(self, tensor: Any) -> Tensor:
        """The samples along a first dimension. A tensor that is not batched here is the same in each."""
        if type(tensor) is Batched:
            if tensor.level is self:
                return tensor.value
            if tensor.level.rank > self.rank:
                return tensor.level.wrap(self.samples(tensor.value).transpose(0, 1))
        if self.tapes and tensor.requires_grad:
            return torch._lift(tensor, 0, self.size, self.rank)
        repeated: Tensor = tensor.expand(self.size, *tensor.shape)
        return repeated

    def batch_of(self, tensor: Tensor) -> Tensor:
        """The inverse of `samples`: as `wrap`, for a tensor that inner levels may have wrapped already."""
        if type(tensor) is Batched and tensor.level.rank > self.rank:
            return tensor.level.wrap(self.batch_of(tensor.value.transpose(0, 1)))
        return self.wrap(tensor)


def unwrapped(tensor: Tensor) -> tuple[Tensor, list[BatchLevel]]:
    """The tensor inside all wrappers, and their levels from the innermost."""
    levels = []
    while type(tensor) is Batched:
        levels.append(tensor.level)
        tensor = tensor.value
    return tensor, levels
