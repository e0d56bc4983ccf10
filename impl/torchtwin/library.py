"""Custom ops that are written in Python. They appear in `torch.ops`, and every transform sees them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from torchtwin._names.gaps import gap
from torchtwin._names.lazy import namespace
from torchtwin._transforms import aten
from torchtwin._transforms.custom_ops import Definition
from torchtwin._transforms.operators import OpOverload, OpOverloadPacket
from torchtwin._transforms.schemas import infer_schema, read_schema

__all__ = [
    "CustomOpDef",
    "Library",
    "custom_op",
    "define",
    "impl",
    "infer_schema",
    "register_autograd",
    "register_fake",
    "register_kernel",
    "register_torch_dispatch",
    "register_vmap",
]
__getattr__, __dir__ = namespace(__name__)

_Function = Callable[..., Any]
_Devices = str | Iterable[str] | None
# A dispatch key that is not here names a device, whose kernel is kept and never reached.
_KERNEL_KEYS = {
    "": "composite",
    "compositeimplicitautograd": "composite",
    "compositeexplicitautograd": None,
    "default": None,
    "autograd": "autograd",
    "autogradcpu": "autograd",
}


class CustomOpDef:
    """What `custom_op` makes. Autograd does not look inside it."""

    def __init__(self, definition: Definition) -> None:
        self._definition, self._qualname = definition, definition.name
        self.default = self._opoverload = definition.overload

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._definition(*args, **kwargs)

    def register_kernel(self, device_types: _Devices, fn: _Function | None = None, /) -> Any:
        """Gives the op a body for some types of device, or with None for all."""
        if fn is None:
            return functools.partial(self.register_kernel, device_types)
        kinds = [device_types] if device_types is None or isinstance(device_types, str) else device_types
        self._definition.kernels.update(dict.fromkeys(kinds, fn))
        return fn

    def register_fake(self, fn: _Function, /) -> Any:
        """Gives the op a body for tensors on the `meta` device."""
        return self.register_kernel("meta", fn)

    def register_autograd(self, backward: _Function, /, *, setup_context: _Function | None = None) -> None:
        """Gives the op a derivative, in the two parts that an `autograd.Function` has."""
        self._definition.backward, self._definition.setup_context = backward, setup_context

    def register_vmap(self, func: _Function | None = None) -> Any:
        """Gives the op a rule like a Function's `vmap`. Without one, vmap calls it for each sample."""
        if func is None:
            return self.register_vmap
        self._definition.vmap = func
        return func

    def register_torch_dispatch(self, torch_dispatch_class: type, fn: _Function | None = None, /) -> Any:
        """Gives the op a handler that takes the place of the `__torch_dispatch__` of a subclass or a mode."""
        if fn is None:
            return functools.partial(self.register_torch_dispatch, torch_dispatch_class)
        self._opoverload.rules[torch_dispatch_class] = fn
        return fn


def custom_op(
    name: str,
    fn: _Function | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: _Devices = None,
    schema: str | None = None,
    tags: Any = None,
) -> Any:
    """Defines `torch.ops.SPACE.OP` from the name "SPACE::OP".

    Autograd is told of the writes that `mutates_args` names. A `schema` gives the parameters in place of the function's
    own, and must mark the same ones as written. `tags` are for compilers.
    """
    if fn is None:
        return functools.partial(custom_op, name, mutates_args=mutates_args, device_types=device_types, schema=schema)
    _, signature, marked = (name, inspect.signature(fn), None) if schema is None else read_schema(schema)
    parameters = signature.parameters
    mutated = {*parameters} if mutates_args == "unknown" else {*mutates_args}
    if (isinstance(mutates_args, str) and mutates_args != "unknown") or not mutated <= parameters.keys():
        raise ValueError(f"custom_op: mutates_args is 'unknown' or some of {[*parameters]}, not {mutates_args!r}")
    if marked is not None and mutates_args != "unknown" and mutated != {*marked}:
        raise ValueError(f"custom_op: the schema marks {marked} as written, and mutates_args names {sorted(mutated)}")
    op = CustomOpDef(Definition(name, signature, mutated))
    op.__doc__ = fn.__doc__
    op.register_kernel(device_types, fn)
    return op


def _overload(name: str) -> OpOverload | None:
    space, _, rest = name.partition("::")
    short, _, overload = rest.partition(".")
    packet = aten.packets.get((space, short))
    return None if packet is None else packet._overloads.get(overload or "default")


def _find(op: Any) -> CustomOpDef:
    """From an op, or its name."""
    if isinstance(op, CustomOpDef):
        return op
    name = (
        op.name() if isinstance(op, OpOverload) else op._qualified_op_name if isinstance(op, OpOverloadPacket) else op
    )
    if name.startswith("aten::"):
        raise gap(f"changing the built-in op {name}", "A TorchDispatchMode can stand in for it.")
    if (overload := _overload(name)) is None:
        raise RuntimeError(f"library: there is no custom op {name}; define it first")
    return CustomOpDef(overload.function)  # type: ignore[arg-type]


class Library:
    """Defines the ops of one namespace by their schemas, and gives them kernels by dispatch key."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "IMPL", "FRAGMENT"):
            raise ValueError(f"Library: kind is 'DEF', 'IMPL' or 'FRAGMENT', not {kind!r}")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key
        self._defined: list[Definition] = []

    def _qualified(self, name: str) -> str:
        return name if "::" in name else f"{self.ns}::{name}"

    def define(self, schema: str, alias_analysis: str = "", *, tags: Any = ()) -> str:
        """Gives the op's name. `alias_analysis` and `tags` are for compilers."""
        name, signature, mutated = read_schema(schema)
        if self.kind == "IMPL" or _overload(self._qualified(name)) is not None:
            raise RuntimeError(f"Library: {self._qualified(name)} is defined already, or this library is of kind IMPL")
        self._defined.append(Definition(self._qualified(name), signature, mutated))
        return name

    def impl(self, op_name: Any, fn: _Function, dispatch_key: str = "", *, allow_override: bool = True) -> None:
        key = (dispatch_key or self.dispatch_key).lower()
        op = _find(self._qualified(op_name) if isinstance(op_name, str) else op_name)
        if _KERNEL_KEYS.get(key, key) in op._definition.kernels and not allow_override:
            raise RuntimeError(
                f"Library: {op._qualname} has a kernel for {dispatch_key or self.dispatch_key!r} already"
            )
        op.register_kernel(_KERNEL_KEYS.get(key, key), fn)

    def _destroy(self) -> None:
        while self._defined:
            self._defined.pop().forget()


def define(qualname: str, schema: str, *, lib: Library | None = None, tags: Any = ()) -> None:
    """Defines "SPACE::OP" by a schema without a name, such as "(Tensor x) -> Tensor"."""
    (lib or Library(qualname.partition("::")[0], "FRAGMENT")).define(qualname + schema)


def impl(qualname: Any, types: Any, func: Any = None, *, lib: Library | None = None) -> Any:
    """Gives a defined op a kernel for some device types or dispatch keys. The older form takes a library first."""
    if isinstance(qualname, Library):
        return functools.partial(impl, qualname._qualified(types), func or qualname.dispatch_key)
    if func is None:
        return functools.partial(impl, qualname, types)
    keys = [key.lower() for key in ([types] if isinstance(types, str) else types)]
    return _find(qualname).register_kernel([_KERNEL_KEYS.get(key, key) for key in keys], func)  # type: ignore[misc]


# `lib` only bounds a registration's life in PyTorch. Here it lasts as long as its op.


def register_kernel(op: Any, device_types: _Devices, func: _Function | None = None, /, *, lib: Any = None) -> Any:
    """`CustomOpDef.register_kernel`, for an op or its name."""
    return _find(op).register_kernel(None if device_types == "default" else device_types, func)


def register_fake(op: Any, func: _Function | None = None, /, *, lib: Any = None) -> Any:
    """`CustomOpDef.register_fake`, for an op or its name."""
    return _find(op).register_kernel("meta", func)


def register_autograd(op: Any, backward: _Function, /, *, setup_context: Any = None, lib: Any = None) -> None:
    """`CustomOpDef.register_autograd`, for an op or its name."""
    _find(op).register_autograd(backward, setup_context=setup_context)


def register_vmap(op: Any, func: _Function | None = None, /, *, lib: Any = None) -> Any:
    """`CustomOpDef.register_vmap`, for an op or its name."""
    return _find(op).register_vmap(func)


def register_torch_dispatch(op: Any, torch_dispatch_class: type, func: Any = None, /, *, lib: Any = None) -> Any:
    """`CustomOpDef.register_torch_dispatch`, for an op or its name."""
    return _find(op).register_torch_dispatch(torch_dispatch_class, func)
