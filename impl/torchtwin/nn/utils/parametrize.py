"""Replace a module's parameter or buffer by a function of others, computed whenever it is read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, NoReturn, TypeVar

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn.modules.container import ModuleDict, ModuleList
from torchtwin.nn.modules.module import Module
from torchtwin.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]


_M = TypeVar("_M", bound=Module)

# One entry for each open `cached()`, all the same dict. A value keeps its module, so that the id stays taken.
_caches: list[dict[tuple[int, str], tuple[Module, Tensor]]] = []


@contextmanager
def cached() -> Iterator[None]:
    """Compute each parametrized tensor at most once inside this context."""
    _caches.append(_caches[0] if _caches else {})
    try:
        yield
    finally:
        _caches.pop()


def _register(owner: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        owner.register_parameter(name, tensor)
    else:
        owner.register_buffer(name, tensor)


def _need_alike(source: str, result: object, model: Tensor, shape: bool = True) -> None:
    if not isinstance(result, Tensor):
        raise ValueError(f"{source} must give a tensor, but gave a {type(result).__name__}")
    if result.dtype != model.dtype or (shape and result.shape != model.shape):
        raise ValueError(
            f"{source} must keep {model.dtype} of shape {tuple(model.shape)}, "
            f"but gave {result.dtype} of shape {tuple(result.shape)}"
        )


def _preimage(step: Module, value: Any) -> Any:
    """What `step` maps to `value`. A step without an inverse counts as the identity."""
    try:
        return step.right_inverse(value) if hasattr(step, "right_inverse") else value
    except NotImplementedError:
        return value


class ParametrizationList(ModuleList):
    """The chain of functions for one tensor, and what they start from: `original`, or `original0`, `original1`, ..."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("a ParametrizationList needs at least one module")
        super().__init__(modules)
        before, start = original.detach(), original
        with torch.no_grad():
            for step in reversed(modules):
                start = _preimage(step, start)
        parts = start if isinstance(start, Sequence) else [start]
        if not all(isinstance(part, Tensor) for part in parts):
            raise ValueError(f"right_inverse must give a tensor or a sequence of them, but gave {start!r}")
        self.unsafe, self.is_tensor, self.ntensors = unsafe, isinstance(start, Tensor), len(parts)
        if self.is_tensor:
            _register(self, "original", original)
            self._store(parts)
        else:
            for name, part in zip(self._names(), parts):
                kept = Parameter(part) if isinstance(original, Parameter) else part
                _register(self, name, kept.requires_grad_(original.requires_grad))
        if not unsafe:
            _need_alike("a parametrization not marked unsafe", self(), before)

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{number}" for number in range(self.ntensors)]

    def _originals(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._names()]

    def _store(self, parts: Sequence[Tensor]) -> None:
        """Give the originals new values. They stay the same objects, so that an optimizer still holds them."""
        if len(parts) != self.ntensors:
            raise ValueError(f"right_inverse must give {self.ntensors} tensors, but gave {len(parts)}")
        for original, part in zip(self._originals(), parts):
            _need_alike("right_inverse", part, original, shape=False)
        with torch.no_grad():
            for original, part in zip(self._originals(), parts):
                original.set_(part)

    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that the chain gives `value`."""
        start: Any = value
        with torch.no_grad():
            for step in reversed(list(self)):
                if not hasattr(step, "right_inverse"):
                    raise RuntimeError(f"cannot assign through {type(step).__name__}, which has no right_inverse")
                start = step.right_inverse(start)
        self._store(start if isinstance(start, Sequence) and not self.is_tensor else [start])

    def forward(self) -> Tensor:
        values = self._originals()
        for step in self:
            values = [step(*values)]
        return values[0]


def _refuse_pickling(module: Module) -> NoReturn:
    raise RuntimeError("a parametrized module cannot be pickled whole: save its state_dict()")


def _copy_deeply(module: Module, memo: dict[int, Any]) -> Module:
    # The copy gets a class of its own, or removing a parametrization from one would break the other.
    kind: Any = type(module)
    twin = memo[id(module)] = object.__new__(type(kind)(kind.__name__, kind.__bases__, dict(vars(kind))))
    vars(twin).update(deepcopy(vars(module), memo))
    return twin


def _computed(name: str) -> property:
    def read(module: Module) -> Tensor:
        if not _caches:
            return module.parametrizations[name]()
        if (id(module), name) not in _caches[0]:
            _caches[0][id(module), name] = module, module.parametrizations[name]()
        return _caches[0][id(module), name][1]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def register_parametrization(module: _M, tensor_name: str, parametrization: Module, *, unsafe: bool = False) -> _M:
    """Make `module.tensor_name` the result of `parametrization`, after any that it has already.

    Unless `unsafe`, the result must have the tensor's shape and dtype. The module moves to a subclass of its own.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            so_far = getattr(module, tensor_name)
            image = parametrization(so_far)
            _need_alike("a parametrization not marked unsafe", image, so_far)
            _need_alike("right_inverse", _preimage(parametrization, image), so_far)
        module.parametrizations[tensor_name].append(parametrization).unsafe |= unsafe
        return module
    if tensor_name not in module._parameters and tensor_name not in module._buffers:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r} to parametrize")
    chain = ParametrizationList([parametrization], getattr(module, tensor_name), unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        kind: Any = type(module)
        methods = {"__getstate__": _refuse_pickling, "__deepcopy__": getattr(kind, "__deepcopy__", _copy_deeply)}
        module.__class__ = type(kind)(f"Parametrized{kind.__name__}", (kind,), methods)
        module.add_module("parametrizations", ModuleDict())
    setattr(type(module), tensor_name, _computed(tensor_name))
    module.parametrizations[tensor_name] = chain
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module, or with None any, is parametrized."""
    chains = getattr(module, "parametrizations", None)
    return isinstance(chains, ModuleDict) and (len(chains) > 0 if tensor_name is None else tensor_name in chains)


def type_before_parametrizations(module: Module) -> type:
    """The class that the module was built as."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def remove_parametrizations(module: _M, tensor_name: str, leave_parametrized: bool = True) -> _M:
    """Make the tensor an ordinary member again: with its computed value, or else with the original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{tensor_name!r} of this {type(module).__name__} is not parametrized")
    chain, plain_class = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if chain.is_tensor:
        member = chain.original
        if leave_parametrized:
            with torch.no_grad():
                member.set_(getattr(module, tensor_name))
    elif leave_parametrized:
        value = getattr(module, tensor_name)
        member = Parameter(value) if value.requires_grad else value
    else:
        raise ValueError(f"{tensor_name!r} has several originals, so it can only be left parametrized")
    delattr(type(module), tensor_name)
    del module.parametrizations[tensor_name]
    _register(module, tensor_name, member)
    if not module.parametrizations:
        del module.parametrizations
        module.__class__ = plain_class
    return module


def transfer_parametrizations_and_params(from_module: Module, to_module: _M, tensor_name: str | None = None) -> _M:
    """Give `to_module` the same functions and originals, for one tensor or for all."""
    chains = from_module.parametrizations if is_parametrized(from_module) else {}
    for name in chains if tensor_name is None or not chains else [tensor_name]:
        if not hasattr(to_module, name):
            to_module.register_parameter(name, Parameter(getattr(from_module, name)))
        for step in chains[name]:
            register_parametrization(to_module, name, step)
        for label, original in zip(chains[name]._names(), chains[name]._originals()):
            setattr(to_module.parametrizations[name], label, original)
    return to_module
