"""How a call of one of our ops is written as a node, so that passes find it where they do in PyTorch's graphs."""

import inspect
from typing import Any

from torchtwin import _C

# The functions of `nn.functional` that PyTorch has in C++. Their nodes have the arguments as they were given.
_NATIVE = """
    conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d conv_tbc avg_pool1d avg_pool2d
    avg_pool3d adaptive_avg_pool1d threshold_ relu_ selu_ celu_ rrelu_ hardtanh_ elu_ leaky_relu_ prelu hardshrink
    softshrink logsigmoid gelu softplus linear bilinear pixel_shuffle pixel_unshuffle channel_shuffle
    native_channel_shuffle pairwise_distance pdist cosine_similarity one_hot scaled_dot_product_attention
""".split()  # noqa: SIM905
# The top-level functions that it has in Python.
_IN_PYTHON = frozenset(["split", "norm", "cdist", "tensordot", "stft", "istft", "unique", "unique_consecutive"])
# What a tensor's operator is recorded as, when the other operand is a proxy.
_METHODS = {"floor_divide": "__floordiv__", **{f"bitwise_{name}": f"__{name}__" for name in ("and", "or", "xor")}}


def as_node(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, Any, Any, Any]:
    """The op, target, args and kwargs of the node for a call."""
    name = getattr(function, "__name__", "")
    if getattr(_C.Tensor, name, None) is function:
        return "call_method", _METHODS.get(name, name), args, kwargs
    if isinstance(function, _C.Function):
        is_functional = function.__qualname__ == f"nn.functional.{name}"
        if is_functional and name in ("sigmoid", "tanh"):
            return "call_method", name, (*args, *kwargs.values()), {}
        if (is_functional and name not in _NATIVE) or function.__qualname__ in _IN_PYTHON:
            args, kwargs = _spelled_out(function, args, kwargs)
    return "call_function", function, args, kwargs


def _spelled_out(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Required arguments by position, and all the others by name, defaults too."""
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError:  # It may fit another overload.
        return args, kwargs
    parameters = signature.parameters.values()
    if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
        return args, kwargs
    required = [p.name for p in parameters if p.default is p.empty and p.kind is not p.KEYWORD_ONLY]
    named = {p.name: bound.arguments.get(p.name, _as_written(p.default)) for p in parameters}
    return tuple(named.pop(name) for name in required), named


def _as_written(default: Any) -> Any:
    """The binder keeps a default such as `padding=0` as a tuple."""
    return default[0] if isinstance(default, tuple) and len(default) == 1 else default
