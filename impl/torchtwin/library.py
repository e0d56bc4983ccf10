"""Custom ops that are written in Python. They run eagerly, and appear in `torch.ops`."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import torchtwin as torch
from torchtwin import Tensor, ops
from torchtwin._names.lazy import namespace
from torchtwin.utils._pytree import tree_leaves

__all__ = ["CustomOpDef", "custom_op", "register_autograd", "register_fake", "register_kernel"]
__getattr__, __dir__ = namespace(__name__)

_Function = Callable[..., Any]
_Devices = str | Iterable[str] | None
_defined: dict[str, CustomOpDef] = {}


def _is_leaf(value: Any) -> bool:
    """Of the lists among an op's arguments and results, only one of tensors has a gradient for each item."""
    return not isinstance(value, (list, tuple)) or not any(isinstance(item, Tensor) for item in value)


class _Flattened:
    """Arguments or results, with each list of tensors spread out, since autograd sees only bare tensors."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.lengths = [None if _is_leaf(value) else len(value) for value in values]

    def flatten(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(item for value, n in zip(values, self.lengths) for item in ([value] if n is None else value))

    def nest(self, leaves: Iterable[Any]) -> tuple[Any, ...]:
        rest = iter(leaves)
        return tuple(next(rest) if n is None else [*itertools.islice(rest, n)] for n in self.lengths)


def _function(op: CustomOpDef) -> Any:
    """The op's `autograd.Function`. Its last argument is the record of one call, in which forward notes the results."""

    def forward(ctx: Any, *leaves: Any) -> Any:
        ctx._call = call = leaves[-1]
        inputs, needs = call.inputs.nest(leaves), ctx.needs_input_grad
        keywords = vars(call).pop("keywords")
        output = op._run(inputs, keywords)
        if op._setup_context is not None:
            extra = {"keyword_only_inputs": keywords} if keywords else {}
            ctx.needs_input_grad = call.inputs.nest(needs)
            op._setup_context(ctx=ctx, inputs=inputs, output=output, **extra)
            ctx.needs_input_grad = needs
        call.is_tuple = isinstance(output, tuple)
        outputs = output if call.is_tuple else (output,)
        call.outputs = _Flattened(outputs)
        return call.outputs.flatten(outputs)

    def backward(ctx: Any, *grads: Any) -> Any:
        if op._backward is None:
            raise RuntimeError(f"backward: {op._qualname} has no derivative; give it one with register_autograd")
        inputs, needs = ctx._call.inputs, ctx.needs_input_grad
        ctx.needs_input_grad = inputs.nest(needs)
        try:
            given = op._backward(ctx, *ctx._call.outputs.nest(grads))
        finally:
            ctx.needs_input_grad = needs
        given = given if isinstance(given, tuple) else (given,)
        lists = [(value, n) for value, n in zip(given, inputs.lengths) if n is not None]
        if len(given) < len(inputs.lengths) or any(not isinstance(v, (list, tuple)) or len(v) != n for v, n in lists):
            raise RuntimeError(
                f"backward: {op._qualname} must give a gradient for each argument, and a list of them for a list"
            )
        flat = inputs.flatten(given)  # a list that stays whole held no tensor, so it has no gradient
        return *(None if isinstance(grad, list) else grad for grad in flat), None, *given[len(inputs.lengths) :]

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(op._qualname.replace("::", "_"), (torch.autograd.Function,), members)


class CustomOpDef:
    """What `custom_op` makes. Autograd does not look inside it."""

    def __init__(self, name: str, fn: _Function, mutates_args: str | Iterable[str], /) -> None:
        self._qualname, self._signature, self.__doc__ = name, inspect.signature(fn), fn.__doc__
        parameters = self._signature.parameters
        self._mutated = {*parameters} if mutates_args == "unknown" else {*mutates_args}
        if (isinstance(mutates_args, str) and mutates_args != "unknown") or not self._mutated <= parameters.keys():
            raise ValueError(f"custom_op: mutates_args is 'unknown' or some of {[*parameters]}, not {mutates_args!r}")
        self._kernels: dict[str | None, _Function] = {}
        self._backward: _Function | None = None
        self._setup_context: _Function | None = None
        self._function = _function(self)
        self.default = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        written = tree_leaves([bound.arguments[name] for name in self._mutated])
        torch.autograd.graph.increment_version(value for value in written if isinstance(value, Tensor))
        tracked = [value for value in tree_leaves(bound.args) if isinstance(value, Tensor) and value.requires_grad]
        if not (tracked and torch.is_grad_enabled()):
            with torch.no_grad():
                return self._run(bound.args, bound.kwargs)
        call = SimpleNamespace(inputs=_Flattened(bound.args), keywords=bound.kwargs)
        leaves = self._function.apply(*call.inputs.flatten(bound.args), call)
        outputs = call.outputs.nest(leaves)
        return outputs if call.is_tuple else outputs[0]

    def _run(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        is_meta = any(isinstance(value, Tensor) and value.is_meta for value in tree_leaves(args))
        kernel = self._kernels.get("meta") if is_meta else self._kernels.get("cpu", self._kernels.get(None))
        if kernel is None:
            raise NotImplementedError(f"{self._qualname}: has no kernel for {'meta' if is_meta else 'cpu'} tensors")
        return kernel(*args, **keywords)

    def register_kernel(self, device_types: _Devices, fn: _Function | None = None, /) -> Any:
        """Gives the op a body for some types of device, or with None for all."""
        if fn is None:
            return functools.partial(self.register_kernel, device_types)
        kinds = [device_types] if device_types is None or isinstance(device_types, str) else device_types
        self._kernels.update(dict.fromkeys(kinds, fn))
        return fn

    def register_fake(self, fn: _Function, /) -> Any:
        """Gives the op a body for tensors on the `meta` device."""
        return self.register_kernel("meta", fn)

    def register_autograd(self, backward: _Function, /, *, setup_context: _Function | None = None) -> None:
        """Gives the op a derivative, in the two parts that an `autograd.Function` has."""
        self._backward, self._setup_context = backward, setup_context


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

    Autograd is told of the writes that `mutates_args` names. `schema` and `tags` are for compilers.
    """
    if fn is None:
        return functools.partial(custom_op, name, mutates_args=mutates_args, device_types=device_types)
    space, _, short = name.partition("::")
    if not (space.isidentifier() and short.isidentifier()):
        raise ValueError(f"custom_op: expected a name of the form 'namespace::name', got {name!r}")
    op = _defined[name] = CustomOpDef(name, fn, mutates_args)
    op.register_kernel(device_types, fn)
    setattr(vars(ops).setdefault(space, SimpleNamespace()), short, op)
    return op


def _find(op: str | CustomOpDef) -> CustomOpDef:
    if isinstance(op, str) and op not in _defined:
        raise RuntimeError(f"library: there is no custom op {op}; define it with custom_op")
    return _defined[op] if isinstance(op, str) else op


def register_kernel(op: str | CustomOpDef, device_types: _Devices, func: _Function | None = None, /) -> Any:
    """`CustomOpDef.register_kernel`, for an op or its name."""
    return _find(op).register_kernel(device_types, func)


def register_fake(op: str | CustomOpDef, func: _Function | None = None, /) -> Any:
    """`CustomOpDef.register_fake`, for an op or its name."""
    return _find(op).register_kernel("meta", func)


def register_autograd(op: str | CustomOpDef, backward: _Function, /, *, setup_context: _Function | None = None) -> None:
    """`CustomOpDef.register_autograd`, for an op or its name."""
    _find(op).register_autograd(backward, setup_context=setup_context)
