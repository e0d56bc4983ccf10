"""Derivatives written in Python, for Python ops and native ones alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from torchtwin import _C
from torchtwin._C import Node, Tensor

_F = TypeVar("_F", bound=Callable[..., Any])


class _Rule:
    def __init__(self, function: Callable[..., Any], gives: tuple[str, ...]) -> None:
        self.function = function
        self.gives = gives
        self.asks = function.__code__.co_varnames[: function.__code__.co_argcount]


class _Place(int):
    """Stands for a saved tensor."""


def _holds_tensors(value: object) -> bool:
    return isinstance(value, (tuple, list)) and any(isinstance(item, Tensor) for item in value)


def _spread(value: Any) -> list[Any]:
    return list(value) if _holds_tensors(value) else [value]


def _restored(value: Any, saved: tuple[Tensor, ...]) -> Any:
    if type(value) is list:
        return tuple(_restored(item, saved) for item in value)
    return saved[value] if type(value) is _Place else value


class _RuleNode(Node):
    """`steps` pairs each rule with the edges of each argument that it serves; `values` holds what the rules ask for."""

    steps: list[tuple[_Rule, list[range]]]
    values: dict[str, Any]
    has_several_results: bool

    def _run(self, grads: tuple[Tensor | None, ...], needed: tuple[bool, ...]) -> tuple[Tensor | None, ...]:
        results: list[Tensor | None] = [None] * len(needed)
        saved = self._saved_tensors()
        if all(grad is None for grad in grads):
            return tuple(results)
        values = {name: _restored(value, saved) for name, value in self.values.items()}
        values["grad"] = grads if self.has_several_results else grads[0]
        for rule, edges in self.steps:
            values["needs"] = tuple(any(needed[edge] for edge in span) for span in edges)
            if any(values["needs"]):
                given = rule.function(*(values[name] for name in rule.asks))
                for span, gradient in zip(edges, given if len(edges) > 1 else (given,), strict=True):
                    for edge, part in zip(span, gradient if isinstance(gradient, (tuple, list)) else (gradient,)):
                        results[edge] = part
        return tuple(results)


class _Derivative:
    """The binder calls it with the result of an op that ran unrecorded, and the op's arguments by name."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rules: list[_Rule] = []
        self.node_class: type[_RuleNode] | None = None

    def __call__(self, result: Any, arguments: dict[str, Any]) -> Any:
        if self.node_class is None:
            title = self.name.removeprefix("nn.functional.").replace(".", "_").title().replace("_", "")
            self.node_class = type(f"{title}Backward0", (_RuleNode,), {"__module__": "builtins"})
        node = self.node_class()
        inputs: list[Any] = []
        steps = []
        for rule in self.rules:
            edges = []
            for name in rule.gives or (next(iter(arguments)),):
                start = len(inputs)
                inputs += _spread(arguments[name])
                edges.append(range(start, len(inputs)))
            steps.append((rule, edges))
        wanted = node._link(tuple(inputs))
        node.steps = [(rule, edges) for rule, edges in steps if any(wanted[e] for span in edges for e in span)]
        if not node.steps:
            return result

        node.has_several_results = not isinstance(result, Tensor)
        # The body may have returned a view of a temporary, or one of its arguments.
        outputs = [_C._detach(item) if isinstance(item, Tensor) else item for item in _spread(result)]
        for output in outputs:
            is_tensor = isinstance(output, Tensor)
            has_gradient = is_tensor and (output.dtype.is_floating_point or output.dtype.is_complex)
            node._add_result(output if is_tensor else None, "fresh" if has_gradient else "constant")
        result = tuple(outputs) if node.has_several_results else outputs[0]
        self._save(node, arguments | {"result": result}, outputs)
        return result

    @staticmethod
    def _save(node: _RuleNode, known: dict[str, Any], outputs: list[Any]) -> None:
        def kept(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            output = next((i for i, item in enumerate(outputs) if item is value and value.requires_grad), -1)
            return _Place(node._save(value, output))

        node.values = {}
        for name in {name for rule, _ in node.steps for name in rule.asks} - {"grad", "needs"}:
            if name not in known:
                tensor = known[name.removesuffix("_shape")]
                node.values[name] = None if tensor is None else tensor.shape
            else:
                node.values[name] = list(map(kept, known[name])) if _holds_tensors(known[name]) else kept(known[name])


def derivative(name: str, *arguments: str) -> Callable[[_F], _F]:
    """Gives the op's latest overload a rule for the gradients of these arguments, by default its first."""

    def attach(function: _F) -> _F:
        _C._derivative_of(name, _Derivative(name)).rules.append(_Rule(function, arguments))
        return function

    return attach
