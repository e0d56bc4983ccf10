"""Pruning: a parameter becomes NAME_orig times the buffer NAME_mask, computed before each call."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from numbers import Integral, Real
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn.modules.module import Module
from torchtwin.nn.utils import _derived

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]


class BasePruningMethod(ABC):
    """A pre-hook that masks one tensor. Subclasses define `compute_mask` and `PRUNING_TYPE`.

    When it follows earlier pruning, an "unstructured" method sees the elements that are left, a "structured" one the
    slices along its `dim` that are left, and a "global" one everything.
    """

    PRUNING_TYPE: str
    _tensor_name: str

    @abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` with further zeros, chosen by the scores `t`."""

    def apply_mask(self, module: Module) -> Tensor:
        original = getattr(module, f"{self._tensor_name}_orig")
        return getattr(module, f"{self._tensor_name}_mask").to(original.dtype) * original

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> BasePruningMethod:
        """Prune `module.name` with a method built from the other arguments."""
        method: BasePruningMethod = cls(*args, **kwargs)
        method._tensor_name = name
        tensor: Any = getattr(module, name)
        earlier = _derived.find_hook(module, BasePruningMethod, name, "_tensor_name")
        if earlier:
            steps = earlier[1] if isinstance(earlier[1], PruningContainer) else [earlier[1]]
            method = PruningContainer(*steps, method)
        so_far = getattr(module, f"{name}_mask").clone() if earlier else torch.ones_like(tensor)
        mask = method.compute_mask(_scores(tensor, importance_scores), so_far)
        if earlier:
            del module._forward_pre_hooks[earlier[0]]
        else:
            delattr(module, name)
            module.register_parameter(f"{name}_orig", tensor)
        module.register_buffer(f"{name}_mask", mask)
        method(module, None)
        module.register_forward_pre_hook(method)
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """A pruned copy of `t`."""
        return t * self.compute_mask(
            _scores(t, importance_scores), torch.ones_like(t) if default_mask is None else default_mask
        )

    def remove(self, module: Module) -> None:
        name = self._tensor_name
        original = getattr(module, f"{name}_orig")
        original.data = self.apply_mask(module).data
        for suffix in ("", "_orig", "_mask"):
            delattr(module, name + suffix)
        module.register_parameter(name, original)


def _scores(tensor: Tensor, given: Tensor | None) -> Tensor:
    if given is not None and given.shape != tensor.shape:
        raise AssertionError(f"prune: got shape {tuple(given.shape)} for a tensor of shape {tuple(tensor.shape)}")
    return tensor if given is None else given


class PruningContainer(BasePruningMethod):
    """The methods that were applied to one tensor, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"a {type(method).__name__} is not a pruning method")
        if vars(self).setdefault("_tensor_name", method._tensor_name) != method._tensor_name:
            raise ValueError(f"a method for {method._tensor_name!r} cannot join those for {self._tensor_name!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        newest: Any = self[-1]
        mask = default_mask.to(t.dtype)
        left: Any = ...
        if newest.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif newest.PRUNING_TYPE == "structured":
            left = (*[slice(None)] * (newest.dim % t.dim()), _slices(mask, newest.dim).sum(1) != 0)
        elif newest.PRUNING_TYPE != "global":
            raise ValueError(f"PRUNING_TYPE must be unstructured, structured or global, not {newest.PRUNING_TYPE!r}")
        mask[left] = newest.compute_mask(t[left], mask[left]).to(mask.dtype)
        return mask


def _slices(tensor: Tensor, dim: int) -> Tensor:
    """A row for each slice along `dim`."""
    if tensor.dim() < 2:
        raise ValueError(f"structured pruning needs at least 2 dimensions, but the shape is {tuple(tensor.shape)}")
    return tensor.movedim(dim, 0).flatten(1)


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * _scores(default_mask, self.mask).to(default_mask.dtype)


class _ByAmount(BasePruningMethod):
    """`amount` is a number of units if it is an int, and a share of them if it is a float."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        if not isinstance(amount, Real):
            raise TypeError(f"prune: amount must be an int or a float, but is {amount!r}")
        if amount < 0 or (amount > 1 and not isinstance(amount, Integral)):
            raise ValueError(f"prune: amount must be a count or a share in [0, 1], but is {amount}")
        self.amount: Any = amount

    def _count(self, units: int) -> int:
        count = int(self.amount) if isinstance(self.amount, Integral) else round(self.amount * units)
        if count > units:
            raise ValueError(f"prune: cannot take {count} of {units} units")
        return count


def _without(mask: Tensor, positions: Tensor) -> Tensor:
    return mask.flatten().index_fill(0, positions, 0).view(mask.shape)


class RandomUnstructured(_ByAmount):
    """Prunes elements at random."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        count = self._count(t.numel())
        return _without(default_mask, torch.rand_like(t).flatten().topk(count).indices) if count else default_mask


class L1Unstructured(_ByAmount):
    """Prunes the elements of least magnitude."""

    @classmethod
    def apply(cls, module: Module, name: str, amount: float, importance_scores: Tensor | None = None) -> Any:  # type: ignore[override]
        return super().apply(module, name, amount, importance_scores=importance_scores)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return _without(default_mask, t.abs().flatten().topk(self._count(t.numel()), largest=False).indices)


class RandomStructured(_ByAmount):
    """Prunes slices along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        count = self._count(len(_slices(t, self.dim)))
        if not count:
            return default_mask
        return default_mask.index_fill(self.dim, torch.rand(t.size(self.dim)).topk(count, largest=False).indices, 0)


class LnStructured(_ByAmount):
    """Prunes the slices along `dim` of least `n`-norm."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    @classmethod
    def apply(  # type: ignore[override]
        cls, module: Module, name: str, amount: float, n: Any, dim: int, importance_scores: Tensor | None = None
    ) -> Any:
        return super().apply(module, name, amount, n, dim, importance_scores=importance_scores)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        count = self._count(len(_slices(t, self.dim)))
        norms = t.norm(self.n, [dim for dim in range(t.dim()) if dim != self.dim % t.dim()])
        return default_mask.index_fill(self.dim, norms.topk(count, largest=False).indices, 0)


def identity(module: Module, name: str) -> Module:
    """Add a mask of ones."""
    Identity.apply(module, name)
    return module


def custom_from_mask(module: Module, name: str, mask: Tensor) -> Module:
    """Prune where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def random_unstructured(module: Module, name: str, amount: float) -> Module:
    """Prune elements at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: Module, name: str, amount: float, importance_scores: Tensor | None = None) -> Module:
    """Prune the elements of least magnitude, or of least score."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: Module, name: str, amount: float, dim: int) -> Module:
    """Prune slices along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: Module, name: str, amount: float, n: Any, dim: int, importance_scores: Tensor | None = None
) -> Module:
    """Prune the slices along `dim` of least `n`-norm."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: dict[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several tensors as though they were one."""
    places, method = list(parameters), pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: {pruning_method.__name__} is {method.PRUNING_TYPE}")
    method._tensor_name = ""
    scores = [(importance_scores or {}).get(place, getattr(*place)) for place in places]
    masks = [getattr(module, f"{name}_mask", torch.ones_like(getattr(module, name))) for module, name in places]
    joint = PruningContainer(method).compute_mask(*(torch.cat([t.flatten() for t in ts]) for ts in (scores, masks)))
    for (module, name), mask, part in zip(places, masks, joint.split([mask.numel() for mask in masks])):
        custom_from_mask(module, name, part.view(mask.shape))


def remove(module: Module, name: str) -> Module:
    """Make the pruning permanent: the tensor is an ordinary parameter again, with its zeros."""
    _derived.release(module, BasePruningMethod, name, "_tensor_name")
    return module


def is_pruned(module: Module) -> bool:
    """Whether any tensor of the module or below it is pruned."""
    hooks = (hook for part in module.modules() for hook in part._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
