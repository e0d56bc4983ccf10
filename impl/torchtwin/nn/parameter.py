"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, ClassVar

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn._types import Device, DType

__all__ = [
    "Buffer",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "UninitializedTensorMixin",
    "is_lazy",
]


class _Marked(type(Tensor)):  # type: ignore[misc]
    """Lets a tensor of any class count as a Parameter or a Buffer by carrying a mark."""

    def __instancecheck__(cls, instance: object) -> bool:
        if super().__instancecheck__(instance):
            return True
        mark = "_is_param" if cls is Parameter else "_is_buffer" if cls is Buffer else None
        return mark is not None and isinstance(instance, Tensor) and getattr(instance, mark, False)


class Parameter(Tensor, metaclass=_Marked):
    """A leaf that shares `data`'s memory and that modules list among their parameters. Ops on it give plain tensors."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Any:
        if data is None:
            data = torch.empty(0)
        if type(data) in (Tensor, Parameter):
            return Tensor._make_subclass(cls, data, requires_grad)
        # Any other subclass has behaviour of its own to keep, so it is marked and not converted.
        marked: Any = data.detach().requires_grad_(requires_grad)
        if type(marked) is not type(data):
            raise RuntimeError(
                f"Parameter: detach() of a {type(data).__name__} must keep its class, "
                f"but gave a {type(marked).__name__}"
            )
        marked._is_param = True
        return marked

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if id(self) not in memo:
            memo[id(self)] = type(self)(self.data.clone(), self.requires_grad)
        return memo[id(self)]

    def __reduce_ex__(self, protocol: Any) -> Any:
        from torchtwin import _utils

        arguments = (self.data, self.requires_grad, OrderedDict[int, Any]())
        if vars(self):
            return _utils._rebuild_parameter_with_state, (*arguments, vars(self))
        return _utils._rebuild_parameter, arguments

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor, metaclass=_Marked):
    """Marks a tensor so that assigning it to a module registers a buffer."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        marked: Any = torch.empty(0) if data is None else data.detach().requires_grad_(data.requires_grad)
        marked.persistent = persistent
        marked._is_buffer = True
        return marked


class UninitializedTensorMixin:
    """A tensor whose shape is not known yet. It can be converted and queried for its type, and nothing else."""

    cls_to_become: ClassVar[type]
    _ALLOWED = frozenset(
        {"__get__", "__set__", "__hash__", "size", "copy_", "is_complex", "is_floating_point", "get_device"}
        | {"to", "cpu", "cuda", "half", "bfloat16", "float", "double", "char", "short", "int", "long"}
    )

    def materialize(self: Any, shape: Sequence[int], device: Device = None, dtype: DType = None) -> None:
        """Give this very object memory of the given shape, and turn it into an ordinary tensor or parameter."""
        self.data = torch.empty(shape, device=self.device if device is None else device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become

    @property
    def shape(self) -> Any:
        raise RuntimeError(f"an {type(self).__name__} has no shape until its module has been called once")

    def share_memory_(self) -> Any:
        raise RuntimeError(f"an {type(self).__name__} has no memory to share until its module has been called once")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        return type(self), (self.requires_grad,)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        if id(self) not in memo:
            memo[id(self)] = type(self)(self.requires_grad, self.device, self.dtype)
            vars(memo[id(self)]).update(deepcopy(vars(self), memo))
        return memo[id(self)]

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = getattr(func, "__name__", repr(func))
        if name not in cls._ALLOWED:
            raise ValueError(f"{name}: an {cls.__name__} has no values until its module has been called once")
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


class UninitializedParameter(UninitializedTensorMixin, Parameter):  # type: ignore[override]
    """A parameter of a lazy module."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Device = None, dtype: DType = None) -> Any:
        return Tensor._make_subclass(cls, torch.empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin, Tensor):  # type: ignore[override]
    """A buffer of a lazy module."""

    cls_to_become = Tensor

    def __new__(
        cls, requires_grad: bool = False, device: Device = None, dtype: DType = None, persistent: bool = True
    ) -> Any:
        buffer: Any = Tensor._make_subclass(cls, torch.empty(0, device=device, dtype=dtype), requires_grad)
        vars(buffer).update(persistent=persistent, _is_buffer=True)
        return buffer


def is_lazy(param: object) -> bool:
    """Whether this parameter or buffer still waits for its shape."""
    return isinstance(param, UninitializedTensorMixin)
