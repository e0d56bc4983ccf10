"""A PyTorch tensor in front of a variable of the transcript."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from torchtwin_cases import Unsupported

from ..facade import BINARY_OPERATORS, Readable
from .transcript import Code

if TYPE_CHECKING:
    from .translator import Translator

_IN_PLACE_OPERATORS = {f"__i{name}__": f"__{name}__" for name in BINARY_OPERATORS}


class Tensor(Readable):
    """A write in place is spelt `x = f(x)`: the tensor goes on under a new variable."""

    _adapter: Translator

    def __init__(self, adapter: Translator, variable: Code, requires_grad: bool = False) -> None:
        self._adapter, self.variable, self._requires_grad = adapter, variable, requires_grad
        #: In PyTorch it might share memory with another, which a write would have to reach.
        self.shared = False
        self._grad: Tensor | None = None

    @property
    def requires_grad(self) -> bool:
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.requires_grad_(value)

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        if requires_grad != self._requires_grad:
            if self._requires_grad or not (self.is_floating_point() or self.is_complex()):
                raise Unsupported("the library has no requires_grad to change")
            self._requires_grad = True
            self._adapter.gradients.leaves.append(self)
        return self

    @property
    def grad(self) -> Tensor | None:
        return self._grad

    @grad.setter
    def grad(self, value: Any) -> None:
        fits = (
            isinstance(value, Tensor) and value is not self and (value.shape, value.dtype) == (self.shape, self.dtype)
        )
        if value is not None and not fits:
            raise Unsupported("the library does not check what is assigned as a gradient")
        self._grad = value

    def detach(self) -> Tensor:
        detached = Tensor(
            self._adapter, self._adapter.detached(self.variable) if self._requires_grad else self.variable
        )
        self.shared = detached.shared = True
        return detached

    def backward(self, gradient: Any = None, retain_graph: bool | None = None, create_graph: bool = False) -> None:
        self._adapter.gradients.backward(self, gradient, retain_graph, create_graph)

    def become(self, result: Any, resizable: bool = False) -> Tensor:
        """Go on as `result`, which was meant to be written into this tensor."""
        if (
            not isinstance(result, Tensor)
            or result.dtype != self.dtype
            or not (resizable or result.shape == self.shape)
        ):
            raise Unsupported("the library cannot write a result into a tensor of another shape or dtype")
        gradients = self._adapter.gradients
        if self.shared:
            raise Unsupported("the library has no views that a write shows through")
        if gradients.enabled and any(leaf is self for leaf in gradients.leaves):
            raise Unsupported("the library does not guard leaves against writes")
        if gradients.enabled:
            self._requires_grad = result.requires_grad
        else:
            gradients.stale.add(self.variable)
        self.variable = result.variable
        return self

    def _method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        plain = _IN_PLACE_OPERATORS.get(name) or (name if name.endswith("__") else name.removesuffix("_"))
        result = self._adapter.apply(self._adapter.method_name(plain), self, *args, **kwargs)
        return result if plain == name else self.become(result)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array"):  # NumPy probes for these, and must hear Python's own refusal
            raise AttributeError(name)
        if name in ("T", "mT", "real", "imag"):
            return self._method(name)
        self._adapter.method_name(name if name.endswith("__") else name.removesuffix("_"))
        return partial(self._method, name)
