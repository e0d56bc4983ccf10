"""A PyTorch optimizer in front of the library's own."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from torchtwin_cases import Unsupported
from torchtwin_cases.observations import Unobserved

from .tensor import Tensor

if TYPE_CHECKING:
    from .translator import Translator


class Optimizer:
    """One group of parameters. Only they are compared: the state is in the library's own form."""

    def __init__(self, adapter: Translator, name: str, params: Any, *args: Any, **options: Any) -> None:
        self._adapter, self._parameters = adapter, [] if isinstance(params, Tensor) else list(params)
        if not self._parameters or not all(isinstance(parameter, Tensor) for parameter in self._parameters):
            raise Unsupported("the library's optimizers take one group of parameters")
        # An option that is off asks for nothing, whether or not the library has it.
        known = inspect.signature(adapter.table[name]).parameters
        asked = {key: value for key, value in options.items() if key in known or value not in (None, 0)}
        self._variables = [parameter.variable for parameter in self._parameters]
        held = adapter.transcript.bind(adapter.holding(self._variables))
        self._native = adapter.transcript.bind(adapter.spell(name, (held, *args), asked))
        self._held = held
        self.state: dict[Tensor, dict[str, Any]] = {parameter: {} for parameter in self._parameters}

    def state_dict(self) -> dict[str, Any]:
        return {"state": Unobserved(), "param_groups": Unobserved()}

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        if [parameter.variable for parameter in self._parameters] != self._variables:
            raise Unsupported("the library's optimizer does not see writes to its parameters")
        if any(self.state.values()):
            raise Unsupported("the library's optimizer cannot take over PyTorch's state")
        if any(parameter.grad is None for parameter in self._parameters):
            raise Unsupported("the library's optimizers need a gradient for every parameter")
        adapter, gradients = self._adapter, [parameter.grad.variable for parameter in self._parameters]
        stepped = adapter.step(self._native, self._held, gradients)
        for parameter, source in zip(self._parameters, stepped):
            adapter.gradients.stale.add(parameter.variable)
            parameter.variable = adapter.transcript.bind(source)
        self._variables = [parameter.variable for parameter in self._parameters]
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self._parameters:
            if parameter.grad is not None:
                parameter.grad = None if set_to_none else self._adapter.apply("zeros_like", parameter.grad.detach())

    def __getattr__(self, name: str) -> Any:
        raise Unsupported(f"the library's optimizers have no {name}")
