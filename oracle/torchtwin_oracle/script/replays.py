"""One call, or one step of an optimizer, as a case with its real inputs."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch as pytorch

from torchtwin_cases import Builder, Case, Data, Recipe, Rule, Sym, torch
from torchtwin_cases.builder import lift
from torchtwin_cases.program import Attr, Kind, Lib, Program

from ..capture import Uncapturable, capture

#: The most that the inputs of one case may hold.
CASE_BYTES = 32 << 20


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, pytorch.Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def name_case(name: str) -> Case:
    """A case that asks only whether the target has the name."""
    b = Builder()
    owner, _, attribute = name.partition(".")
    b.do(Attr(Data.of([1.0], requires_grad=True), attribute) if owner == "Tensor" and attribute else Lib(name))
    return Case(b.program(), ("script",), generated=False, expect="tentative")


class Replay:
    """Made before the call, which may write to its inputs, and finished after it."""

    def __init__(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._name = name
        self._inputs = list({id(tensor): tensor for tensor in tensors_in((args, kwargs))}.values())
        if (size := sum(map(_bytes, self._inputs))) > CASE_BYTES:
            raise Uncapturable(f"its inputs hold {size >> 20} MB, and a case at most {CASE_BYTES >> 20}")
        self._data = [_compact(tensor) for tensor in self._inputs]
        self._names = {id(tensor): f"x{number or ''}" for number, tensor in enumerate(self._inputs)}
        self._args, self._kwargs = args, kwargs
        self._autocast = pytorch.get_autocast_dtype("cpu") if pytorch.is_autocast_enabled("cpu") else None
        self._differentiable = [t.requires_grad and pytorch.is_grad_enabled() for t in self._inputs]

    def case(self, result: Any, rule: Rule) -> Case:
        if (size := sum(map(_bytes, tensors_in(result)))) > 4 * CASE_BYTES:
            raise Uncapturable(f"its result holds {size >> 20} MB")
        b = Builder()
        variables, leaves, written = {}, {}, []
        for tensor, data, differentiable in zip(self._inputs, self._data, self._differentiable):
            name, changed = self._names[id(tensor)], _compact(tensor) != data
            variable = b.let(name, _requiring_grad(data) if differentiable else data)
            if differentiable:
                leaves[name] = variable
                if changed or self._name.endswith(("_", "__setitem__")) or self._kwargs.get("inplace"):
                    variable = b.let(f"{name}_copy", variable.clone())  # a leaf cannot be written in place
            variables[id(tensor)] = variable
            if changed and tensor is not result:
                written.append((name, variable))
        with ExitStack() as contexts:
            if self._autocast:
                contexts.enter_context(b.within(torch.autocast("cpu", dtype=capture(self._autocast))))
            output = b.let("result", self._call(variables))
        b.observe("result", output)
        for name, variable in written:
            b.observe(name, variable, replace(rule, symptom="mutation"))
        if leaves and (first := _first_differentiable(result, output)):
            _observe_gradients(b, *first, leaves, rule)
        return Case(b.program(), ("script",), rule, generated=False)

    def _call(self, variables: dict[int, Any]) -> Any:
        def spell(value: Any) -> Any:
            if isinstance(value, pytorch.Tensor):
                return variables[id(value)]
            if isinstance(value, pytorch.Generator):
                return torch.Generator().manual_seed(0)
            if isinstance(value, list | tuple):
                return (list if isinstance(value, list) else tuple)(map(spell, value))
            return capture(value)

        args = list(spell(self._args))
        owner, _, method = self._name.partition(".")
        function = _method(args.pop(0), method) if owner == "Tensor" else Sym(Lib(self._name))
        return function(*args, **{key: spell(value) for key, value in self._kwargs.items()})


def step_case(optimizer: Any, group: dict[str, Any]) -> Case:
    """The step that one group is about to take, on as many of its parameters as a case holds."""
    room, chosen = CASE_BYTES, []
    for parameter in group["params"]:
        size = sum(map(_bytes, tensors_in([parameter, parameter.grad, optimizer.state.get(parameter)])))
        if parameter.grad is not None and size <= room:
            chosen.append(parameter)
            room -= size
    if not chosen:
        raise Uncapturable(f"no parameter that has a gradient fits in {CASE_BYTES >> 20} MB")
    accepted = inspect.signature(type(optimizer)).parameters
    options = {
        key: capture(value)
        for key, value in group.items()
        if key != "params" and key in accepted and (key == "lr" or value != accepted[key].default)
    }
    data = [(_compact(p), _compact(p.grad), capture(optimizer.state.get(p, {}))) for p in chosen]

    def program(settings: dict[str, Any]) -> Program:
        b = Builder()
        parameters = [b.let(f"p{number}", _requiring_grad(value)) for number, (value, _, _) in enumerate(data)]
        stepper = b.let("optimizer", getattr(torch.optim, type(optimizer).__name__)(parameters, **settings))
        for parameter, (_, gradient, state) in zip(parameters, data):
            b.assign(parameter.grad, gradient)
            if state:
                b.assign(stepper.state[parameter], state)
        b.do(stepper.step())
        for number, parameter in enumerate(parameters):
            b.observe(f"p{number}", parameter)
        return b.program()

    # PyTorch's fused steps have faults of their own, so its plain rule is the judge.
    plain = {key: value for key, value in options.items() if key not in ("foreach", "fused")}
    reference = program(plain) if len(plain) < len(options) else None
    return Case(program(options), ("script",), Rule("trajectory"), generated=False, reference=reference)


def _method(owner: Sym, name: str) -> Callable[..., Any]:
    return Sym(Attr(lift(owner), name))


def _bytes(tensor: Any) -> int:
    return int(tensor.numel() * max(tensor.element_size(), 4))


def _compact(tensor: Any) -> Any:
    """The tensor's expression, without the rest of a far larger storage, such as the data set behind a batch."""
    plain = tensor.detach()
    if plain.layout == pytorch.strided and plain.untyped_storage().nbytes() > 4 * plain.nbytes:
        plain = plain.clone()
    return capture(plain)


def _requiring_grad(data: Any) -> Any:
    return replace(data, requires_grad=True) if isinstance(data, Data) else Sym(data).requires_grad_()


def _first_differentiable(result: Any, output: Any) -> tuple[Any, Any] | None:
    pairs = (
        [(item, output[i]) for i, item in enumerate(result)] if isinstance(result, list | tuple) else [(result, output)]
    )
    return next((pair for pair in pairs if getattr(pair[0], "requires_grad", False) and not pair[0].is_sparse), None)


def _observe_gradients(b: Builder, tensor: Any, output: Any, leaves: dict[str, Any], rule: Rule) -> None:
    dtype = str(tensor.dtype).removeprefix("torch.")
    b.do(output.backward(Data(dtype, tuple(tensor.shape), Recipe(0, tensor.numel(), -1.0, 1.0))))
    kind: Kind = rule.kind if rule.kind in ("solver", "special", "sum") else "reduction"
    for name, leaf in leaves.items():
        b.observe(f"{name}.grad", leaf.grad, Rule(kind, "gradient"))
