"""`functorch`, the package that comes with PyTorch and has the older names of `torch.func`."""

from torchtwin.func import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap

__all__ = ["grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "vjp", "vmap"]
