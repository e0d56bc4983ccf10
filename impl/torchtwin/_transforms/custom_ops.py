"""The ops that `torch.library` defines. Each is an entry of the one registry, so every transform sees it."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor
from torchtwin._ops.registry import FUNCTION
from torchtwin._transforms import aten, batching, functions
from torchtwin._transforms.batched import BatchLevel
from torchtwin._transforms.described import Args, Op, needs_grad, tensors_in
from torchtwin._transforms.operators import OpOverload, OpOverloadPacket

_Function = Callable[..., Any]
_serial = itertools.count()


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


def _function(op: Definition) -> Any:
    """The op's `autograd.Function`. Its last argument is the record of one call, which has run already."""

    def forward(ctx: Any, *leaves: Any) -> Any:
        ctx._call = call = leaves[-1]
        inputs, needs = call.inputs.nest(leaves), ctx.needs_input_grad
        keywords, output = vars(call).pop("keywords"), vars(call).pop("output")
        if op.setup_context is not None:
            extra = {"keyword_only_inputs": keywords} if keywords else {}
            ctx.needs_input_grad = call.inputs.nest(needs)
            op.setup_context(ctx=ctx, inputs=inputs, output=output, **extra)
            ctx.needs_input_grad = needs
        call.is_tuple = isinstance(output, tuple)
        outputs = output if call.is_tuple else (output,)
        call.outputs = _Flattened(outputs)
        return call.outputs.flatten(outputs)

    def backward(ctx: Any, *grads: Any) -> Any:
        if op.backward is None:
            raise RuntimeError(f"backward: {op.name} has no derivative; give it one with register_autograd")
        inputs, needs = ctx._call.inputs, ctx.needs_input_grad
        ctx.needs_input_grad = inputs.nest(needs)
        try:
            given = op.backward(ctx, *ctx._call.outputs.nest(grads))
        finally:
            ctx.needs_input_grad = needs
        given = given if isinstance(given, tuple) else (given,)
        lists = [(value, n) for value, n in zip(given, inputs.lengths) if n is not None]
        if len(given) < len(inputs.lengths) or any(not isinstance(v, (list, tuple)) or len(v) != n for v, n in lists):
            raise RuntimeError(
                f"backward: {op.name} must give a gradient for each argument, and a list of them for a list"
            )
        flat = inputs.flatten(given)  # a list that stays whole held no tensor, so it has no gradient
        return *(None if isinstance(grad, list) else grad for grad in flat), None, *given[len(inputs.lengths) :]

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(op.name.replace("::", "_"), (torch.autograd.Function,), members)


class Definition:
    """One overload, with its kernels by device type. Autograd does not look inside those.

    The key None is for every device, "composite" for a kernel that all transforms do look inside, "autograd" for
    one that records the op itself, and "autocastcpu" for one that casts the arguments and calls the op again.
    """

    def __init__(self, name: str, signature: inspect.Signature, mutated: Iterable[str]) -> None:
        """`name` is "SPACE::OP" or "SPACE::OP.OVERLOAD". An earlier definition of that name is replaced."""
        space, _, rest = name.partition("::")
        short, _, overload = rest.partition(".")
        if not (space.isidentifier() and short.isidentifier()) or space in ("aten", "torchtwin"):
            raise ValueError(f"library: expected a name of the form 'namespace::name', got {name!r}")
        self.name, self.signature = name, signature
        self._written = [place for place, parameter in enumerate(signature.parameters) if parameter in set(mutated)]
        self.kernels: dict[str | None, _Function] = {}
        self.backward: _Function | None = None
        self.setup_context: _Function | None = None
        self.vmap: _Function | None = None
        self._function = _function(self)

        # The binder reads an op's parameters from its code. The registry never forgets, so each key is a new one.
        key, places = (
            f"ops.{space}.{short}#{next(_serial)}",
            ", ".join(f"p{i}" for i in range(len(signature.parameters))),
        )
        body = eval(f"lambda {places}: run([{places}])", {"run": self._run})
        self._entry = _C._declare(key, body, body, FUNCTION, "", (), "custom")
        _C._derivative_of(key, self._record)
        packet = aten.packets.setdefault((space, short), OpOverloadPacket(space, short))
        self.overload = OpOverload(packet, overload or "default", self, bool(self._written))
        packet._overloads[overload or "default"] = self.overload
        (described,) = _C._described(self._entry)
        described.name, described.batching, described.face = name, self._batch, self._face

    def forget(self) -> None:
        packet = self.overload.overloadpacket
        if packet._overloads.get(self.overload._overloadname) is self.overload:
            del packet._overloads[self.overload._overloadname]
        if not packet._overloads:
            aten.packets.pop((packet.namespace, packet.__name__), None)

    def accepts(self, args: Args, kwargs: dict[str, Any]) -> bool:
        """Whether the arguments fit, with tensors just where the schema has them, and no string for a number."""
        try:
            given = self.signature.bind(*args, **kwargs).arguments
        except TypeError:
            return False
        kinds = ((self.signature.parameters[name].annotation, value) for name, value in given.items())
        return all(
            value is None
            or (
                (kind == "Tensor") == isinstance(value, Tensor)
                and (kind in ("str", "Device") or type(value) is not str)
            )
            for kind, value in kinds
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = list(bound.arguments.values())
        if "autocastcpu" in self.kernels and torch.is_autocast_enabled("cpu"):
            return self.kernels["autocastcpu"](*bound.args, **bound.kwargs)
        if "autograd" in self.kernels and needs_grad(values):
            return self.kernels["autograd"](*bound.args, **bound.kwargs)
        if "composite" in self.kernels and self._kernel(values) is None:
            return self.kernels["composite"](*bound.args, **bound.kwargs)
        return self._entry(*values)

    def _split(self, values: Args) -> tuple[Args, dict[str, Any]]:
        bound = inspect.BoundArguments(self.signature, dict(zip(self.signature.parameters, values)))
        return bound.args, bound.kwargs

    def _face(self, values: Args) -> aten.Call:
        return self.overload, *self._split(values)

    def _kernel(self, values: Args) -> _Function | None:
        is_meta = any(tensor.is_meta for tensor in tensors_in(values))
        return self.kernels.get("meta") if is_meta else self.kernels.get("cpu", self.kernels.get(None))

    def _run(self, values: Args) -> Any:
        if (kernel := self._kernel(values)) is None:
            raise NotImplementedError(f"{self.name}: it has no kernel for the device of these tensors")
        torch.autograd.graph.increment_version(tensors_in([values[place] for place in self._written]))
        args, keywords = self._split(values)
        with torch.no_grad():
            return kernel(*args, **keywords)

    def _record(self, output: Any, named: dict[str, Any]) -> Any:
        args, keywords = self._split(list(named.values()))
        call = SimpleNamespace(inputs=_Flattened(args), keywords=keywords, output=output)
        leaves = self._function._record((*call.inputs.flatten(args), call), {})[1]
        outputs = call.outputs.nest(leaves)
        return outputs if call.is_tuple else outputs[0]

    def _batch(self, level: BatchLevel, op: Op, values: Args) -> Any:
        for tensor in tensors_in([values[place] for place in self._written]):
            batching.require_batched_target(level, op, tensor)
        if self.vmap is not None:
            return functions.call_rule(level, self.name, self.vmap, *self._split(values))
        return batching.over_samples(level, self.name, op.call, values, bool(self._written))
