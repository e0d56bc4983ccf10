"""Transforms of functions, built on reverse-mode autograd. They compose; `vmap` is a loop."""

from .._names.lazy import namespace
from ._derivatives import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp
from ._modules import functional_call, stack_module_state
from ._vmap import vmap

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "stack_module_state",
    "vjp",
    "vmap",
]
__getattr__, __dir__ = namespace(__name__)
