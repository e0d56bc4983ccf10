"""The functions behind the layers. Each is declared in its family's file in `torchtwin._ops`, or natively."""

from torchtwin._api.functional import *  # noqa: F403
from torchtwin._names import lazy as _lazy

__getattr__, __dir__ = _lazy.namespace(
    __name__,
    {
        "overrides": "handle_torch_function has_torch_function has_torch_function_unary has_torch_function_variadic",
        "_C": "Tensor",
        "nn": "grad",
    },
)
