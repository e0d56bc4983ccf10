"""Jacobians, Hessians and their products with vectors, of functions from tensors to tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin.autograd._backward import grad
from torchtwin.autograd.grad_mode import enable_grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Tensors = tuple[Tensor, ...]


def _tensors(value: Any, what: str) -> _Tensors:
    items = value if isinstance(value, tuple) else (value,)
    for item in items:
        if not isinstance(item, Tensor):
            raise TypeError(f"expected {what} to be a tensor or a tuple of tensors, found {type(item).__name__}")
    return items


def _like(model: Any, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(model, tuple) else items[0]


def _has_graph(part: Tensor | None) -> bool:
    return part is not None and part.requires_grad


class _Evaluation:
    """A function's outputs, with a graph that starts at stand-ins for its inputs."""

    def __init__(self, func: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool) -> None:
        self.create_graph, self.strict = create_graph, strict
        self.inputs = tuple(self.stand_in(tensor) for tensor in _tensors(inputs, "the inputs"))
        self.returned = func(*self.inputs)
        self.outputs = _tensors(self.returned, "the function's result")

    def stand_in(self, tensor: Tensor) -> Tensor:
        return tensor.clone() if self.create_graph and tensor.requires_grad else tensor.detach().requires_grad_()

    def result(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [tensor if self.create_graph else tensor.detach() for tensor in tensors]

    def pull_back(self, outputs: _Tensors, inputs: _Tensors, vectors: Sequence[Tensor], create_graph: bool) -> _Tensors:
        live = [(output, vector) for output, vector in zip(outputs, vectors) if output.requires_grad]
        found = (None,) * len(inputs)
        if live:
            roots, seeds = zip(*live)
            found = grad(roots, inputs, seeds, retain_graph=True, create_graph=create_graph, allow_unused=True)
        if self.strict and (len(live) < len(outputs) or any(part is None for part in found)):
            raise RuntimeError("strict=True, but an output, or its derivative, does not depend on an input")
        if self.strict and create_graph and not all(_has_graph(part) for part in found):
            raise RuntimeError("strict=True, but a derivative is constant, so create_graph has no graph to make")
        return tuple(
            torch.zeros_like(tensor, requires_grad=create_graph) if part is None else part
            for part, tensor in zip(found, inputs)
        )

    def push_forward(self, outputs: _Tensors, vectors: Sequence[Tensor]) -> _Tensors:
        """A pull-back is linear in its vectors, so pulling back through it pushes forward."""
        probes = tuple(torch.zeros_like(output, requires_grad=True) for output in outputs)
        return self.pull_back(self.pull_back(outputs, self.inputs, probes, True), probes, vectors, self.create_graph)

    def gradient(self) -> _Tensors:
        if isinstance(self.returned, tuple) or self.returned.numel() != 1:
            raise RuntimeError("a Hessian needs a function that returns one tensor of one element")
        return self.pull_back(self.outputs, self.inputs, [torch.ones_like(self.returned)], True)

    def jacobians(self, outputs: _Tensors, vectorize: bool) -> list[list[Tensor]]:
        if vectorize:
            return [self.batched_rows(output) for output in outputs]
        blocks = []
        for output in outputs:
            rows = []
            for position in range(output.numel()):
                unit = torch.zeros_like(output, memory_format=torch.contiguous_format)
                unit.view(-1)[position] = 1
                rows.append(self.pull_back((output,), self.inputs, (unit,), self.create_graph))
            columns = [torch.stack(parts) for parts in zip(*rows)] or [x.new_zeros(0) for x in self.inputs]
            blocks.append(self.result([c.view(output.shape + x.shape) for c, x in zip(columns, self.inputs)]))
        return blocks

    def batched_rows(self, output: Tensor) -> list[Tensor]:
        units = torch.eye(output.numel(), dtype=output.dtype, device=output.device).view(output.numel(), *output.shape)
        rows = torch.vmap(lambda unit: self.pull_back((output,), self.inputs, (unit,), self.create_graph))(units)
        return self.result([part.reshape(output.shape + x.shape) for part, x in zip(rows, self.inputs)])

    def answer(self, model: Any, product: _Tensors) -> tuple[Any, Any]:
        return _like(self.returned, self.result(self.outputs)), _like(model, self.result(product))


def _vectors(v: Any, models: _Tensors) -> _Tensors:
    if v is None:
        if len(models) != 1 or models[0].numel() != 1:
            raise RuntimeError("'v' may be left out only where it would be one tensor of one element")
        return (torch.ones_like(models[0]),)
    vectors = _tensors(v, "v")
    shapes, wanted = ([tuple(t.shape) for t in group] for group in (vectors, models))
    if shapes != wanted:
        raise RuntimeError(f"'v' must have the shapes {wanted}, got {shapes}")
    return vectors


@enable_grad()
def vjp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """`func(*inputs)`, and `v` times its Jacobian."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.answer(inputs, at.pull_back(at.outputs, at.inputs, _vectors(v, at.outputs), create_graph))


@enable_grad()
def jvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """`func(*inputs)`, and its Jacobian times `v`."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.answer(at.returned, at.push_forward(at.outputs, _vectors(v, at.inputs)))


@enable_grad()
def vhp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The scalar `func(*inputs)`, and `v` times its Hessian."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.answer(inputs, at.pull_back(at.gradient(), at.inputs, _vectors(v, at.inputs), create_graph))


@enable_grad()
def hvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False) -> Any:
    """The scalar `func(*inputs)`, and its Hessian times `v`."""
    at = _Evaluation(func, inputs, create_graph, strict)
    return at.answer(inputs, at.push_forward(at.gradient(), _vectors(v, at.inputs)))


def _check_strategy(strategy: str, vectorize: bool, strict: bool) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise AssertionError(f"the strategy must be 'reverse-mode' or 'forward-mode', got {strategy!r}")
    if strategy == "forward-mode" and not vectorize:
        raise NotImplementedError("the strategy 'forward-mode' needs vectorize=True")
    if vectorize and strict:
        raise RuntimeError("strict=True and vectorize=True cannot be combined")


def _forward_jacobian(func: Callable[..., Any], inputs: Any, create_graph: bool) -> Any:
    if create_graph:
        raise NotImplementedError("the strategy 'forward-mode' cannot be combined with create_graph=True")
    given = _tensors(inputs, "the inputs")
    return torch.func.jacfwd(func, tuple(range(len(given))) if isinstance(inputs, tuple) else 0)(*given)


def jacobian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivative of each output by each input. With `vectorize`, from one pass under vmap for each output."""
    _check_strategy(strategy, vectorize, strict)
    if strategy == "forward-mode":
        return _forward_jacobian(func, inputs, create_graph)
    with enable_grad():
        at = _Evaluation(func, inputs, create_graph, strict)
        return _like(at.returned, [_like(inputs, row) for row in at.jacobians(at.outputs, vectorize)])


def hessian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a scalar function, by each pair of inputs."""
    _check_strategy(outer_jacobian_strategy, vectorize, strict)
    if outer_jacobian_strategy == "forward-mode":
        places = tuple(range(len(inputs))) if isinstance(inputs, tuple) else 0
        return _forward_jacobian(torch.func.grad(lambda *xs: func(*xs).reshape(()), places), inputs, create_graph)
    with enable_grad():
        at = _Evaluation(func, inputs, create_graph, strict)
        return _like(inputs, [_like(inputs, row) for row in at.jacobians(at.gradient(), vectorize)])
