"""`backward` and `autograd.grad`, spelt with the library's own vector-Jacobian product."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from torchtwin_cases import Unsupported

from .tensor import Tensor

if TYPE_CHECKING:
    from .translator import Translator


class Gradients:
    """Where PyTorch's answer rests on its own bookkeeping, such as a freed graph, the case is `Unsupported`."""

    def __init__(self, adapter: Translator) -> None:
        self._adapter = adapter
        self.enabled = True
        self.leaves: list[Tensor] = []
        self._spent: set[str] = set()
        #: Variables of tensors that were written where no gradient could follow.
        self.stale: set[str] = set()

    @contextmanager
    def mode(self, enabled: bool) -> Iterator[None]:
        before, self.enabled = self.enabled, enabled
        try:
            yield
        finally:
            self.enabled = before

    def backward(
        self, tensors: Any, grad_tensors: Any = None, retain_graph: Any = None, create_graph: Any = False
    ) -> None:
        leaves = list(self.leaves)
        for leaf, gradient in zip(leaves, self.grad(tensors, leaves, grad_tensors, retain_graph, create_graph, True)):
            if gradient is not None:
                with self.mode(create_graph):
                    leaf._grad = gradient if leaf.grad is None else self._adapter.apply("add", leaf.grad, gradient)

    def grad(
        self,
        outputs: Any,
        inputs: Any,
        grad_outputs: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        allow_unused: bool = False,
    ) -> tuple[Tensor | None, ...]:
        outputs, inputs = _listed(outputs), _listed(inputs)
        upstreams = [None] * len(outputs) if grad_outputs is None else _listed(grad_outputs)
        if len(upstreams) != len(outputs) or not all(tensor.requires_grad for tensor in (*outputs, *inputs)):
            raise Unsupported("the library does not know which tensors require a gradient")
        ancestors = [self._adapter.transcript.ancestors(output.variable) for output in outputs]
        reached = set().union(*ancestors)
        if reached & (self._spent | self.stale):
            raise Unsupported("the library neither frees a graph nor notices writes to what it saved")
        totals: list[Tensor | None] = [None] * len(inputs)
        for output, upstream, variables in zip(outputs, upstreams, ancestors):
            for position, input in enumerate(inputs):
                if input.variable in variables:
                    part, total = self._product(output, input, upstream, create_graph), totals[position]
                    with self.mode(create_graph):
                        totals[position] = part if total is None else self._adapter.apply("add", total, part)
        if not allow_unused and any(total is None for total in totals):
            raise Unsupported("the library does not tell an unused input from one whose gradient is zero")
        if not (retain_graph or create_graph):
            self._spent.update({output.variable for output in outputs} - {leaf.variable for leaf in self.leaves})
        return tuple(totals)

    def _product(self, output: Tensor, input: Tensor, upstream: Tensor | None, tracked: bool) -> Tensor:
        adapter = self._adapter
        if upstream is None and output.numel() == 1:
            upstream = adapter.apply("ones_like", output.detach())
        if upstream is None or upstream.shape != output.shape:
            raise Unsupported("the upstream gradient does not have the result's shape")
        if upstream.dtype != output.dtype:
            upstream = adapter.apply("Tensor.to", upstream, output.dtype)
        body = adapter.transcript.replay(output.variable, [input.variable])
        source = adapter.product(body, input.variable, upstream.variable)
        return Tensor(adapter, adapter.transcript.bind(source, tracked), tracked)


def _listed(tensors: Any) -> Sequence[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)
