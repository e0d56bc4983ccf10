"""Which steps of a drawn graph have an answer that every sound library gives.

A graph is run three times: as it is, and with each computed value moved by a few rounding errors one way and then the
other. A step is dropped if it is refused, is not finite, or magnifies those moves, as a step function does at its edge.
"""

from __future__ import annotations

import warnings
from typing import Any

import torch

from torchtwin_cases import Adapter, Program, run
from torchtwin_cases.program import Call, Let, Probe, Var, rewrite, walk

_MOVE = 8  # in units of a dtype's eps
_MAGNIFICATION = 32  # the most by which a result may move, in moves of a value of its size
_LARGEST = 1000.0
_ADAPTER = Adapter(torch)


def vetted(graphs: list[tuple[tuple[Let, ...], list[str]]]) -> list[dict[str, Any]]:
    """The fields of a `Vetted` for each graph, which comes as its steps and the names of those that round."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [_Runs().vet(steps, rounding) for steps, rounding in graphs]


class _Unsound(Exception):
    pass


def _evaluate(expression: Any, scope: dict[str, Any]) -> Any:
    def bound(node: Any) -> Any:
        if type(node) is Var and node.name not in scope:
            raise _Unsound
        return scope[node.name] if type(node) is Var else node

    results: list[Any] = []
    if run(Program((Let(None, Call(results.append, (rewrite(expression, bound),))),)), _ADAPTER).end != "done":
        raise _Unsound
    return results[0]


def _moved(value: Any, sign: int) -> Any:
    if not sign or not _is_inexact(value) or not value.numel():
        return value
    size = value.detach().abs()
    # The same signs in each run, since the adapter has just reseeded.
    signs = torch.randint(2, value.shape) * 2 - 1
    return value + signs * (size + size.max() / 16) * (sign * _MOVE * torch.finfo(value.dtype).eps)


def _is_inexact(value: Any) -> bool:
    return bool(value.is_floating_point() or value.is_complex())


class _Runs:
    def __init__(self) -> None:
        self.scopes: dict[int, dict[str, Any]] = {0: {}, 1: {}, -1: {}}
        self.precision = torch.float64  # the coarsest so far

    def vet(self, steps: tuple[Let, ...], rounding: list[str]) -> dict[str, Any]:
        kept, bounds, used = [], {}, set()
        for index, step in enumerate(steps):
            try:
                results = [_evaluate(step.value, scope) for scope in self.scopes.values()]
                if step.name:
                    if step.name in rounding:
                        results = list(map(_moved, results, self.scopes))
                    bounds[step.name] = self._bound(results)
                    for scope, result in zip(self.scopes.values(), results):
                        scope[step.name] = result
            except _Unsound:
                continue
            kept.append(index)
            used |= {node.name for node in walk(step.value) if type(node) is Var and step.name}
        results, plain = [name for name in bounds if name not in used], self.scopes[0]
        roots = [name for name in results if plain[name].grad_fn is not None]
        return {"kept": kept, "bounds": bounds, "results": results, "roots": roots, "gradients": self._backward(roots)}

    def _bound(self, results: list[Any]) -> tuple[float, str]:
        """The size against which the value's rounding errors are to be judged, and their dtype."""
        plain = results[0]
        if not all(isinstance(result, torch.Tensor) and result.shape == plain.shape for result in results):
            raise _Unsound
        own = plain.dtype.to_real() if _is_inexact(plain) else torch.float64
        precision = max(self.precision, own, key=lambda dtype: torch.finfo(dtype).eps)
        values = torch.stack([result.detach().to(torch.complex128) for result in results]).flatten()
        if not values.numel():
            raise _Unsound
        values = values.view(3, -1)
        size = max(values.abs().max().item(), 1.0)
        moves = (values[1:] - values[0]).abs().max().item() / (_MOVE * torch.finfo(precision).eps)
        if not (size <= _LARGEST and moves <= _MAGNIFICATION * size * _is_inexact(plain)):
            raise _Unsound
        self.precision = precision
        return float(f"{max(size, moves):.2g}"), str(precision).removeprefix("torch.")

    def _backward(self, roots: list[str]) -> dict[str, tuple[float, str]]:
        """The bounds of those leaves' gradients that are sound."""
        gradients = [Probe("upstream", (Var(name), seed)) for seed, name in enumerate(roots)]
        try:
            for scope in self.scopes.values():
                _evaluate(Call(torch.autograd.backward, ([Var(name) for name in roots], gradients)), scope)
            leaves = [name for name, value in self.scopes[0].items() if value.is_leaf and value.grad is not None]
            return {name: self._bound([scope[name].grad for scope in self.scopes.values()]) for name in leaves}
        except _Unsound:
            return {}
