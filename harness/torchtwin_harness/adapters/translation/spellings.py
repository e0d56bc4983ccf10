"""Tables of spellings, and the spellings that all libraries share."""

from collections.abc import Callable
from typing import Any

from ..facade import BINARY_OPERATORS, COMPARISONS

#: By PyTorch's names, with spaces between them: a function with PyTorch's parameters that gives the library's source.
#: It gives None where the library has no way to say what the arguments ask for. `F.` stands for `nn.functional.`.
#: `torch.add` also serves `Tensor.add`, `add_` and `out=`, unless `Tensor.add` has an entry of its own.
Spellings = dict[str, Callable[..., Any]]


class Named:
    """A named tuple: the source of a tuple and its fields, or the source of each field."""

    def __init__(self, source: str = "", *fields: str, **parts: str) -> None:
        self.source = source or f"({', '.join(parts.values())})"
        self.fields = fields or tuple(parts)


def axes(dim: Any) -> Any:
    """PyTorch's reductions take no dims to mean all of them."""
    return (tuple(dim) or None) if isinstance(dim, list | tuple) else dim


def sizes(given: tuple[Any, ...]) -> tuple[Any, ...]:
    """A shape that may be written as one sequence or as several arguments."""
    return tuple(given[0]) if len(given) == 1 and isinstance(given[0], list | tuple) else given


def _operand(value: Any) -> str:
    return f"({value!r})" if repr(value).startswith("-") else repr(value)


def _infix(sign: str, reflected: bool = False) -> Callable[[Any, Any], str]:
    return lambda a, b: f" {sign} ".join(map(_operand, (b, a) if reflected else (a, b)))


def _index(item: Any) -> str:
    if isinstance(item, slice):
        parts = ("" if part is None else repr(part) for part in (item.start, item.stop, item.step))
        return ":".join(parts).removesuffix(":")
    return "..." if item is ... else repr(item)


def subscript(index: Any) -> str:
    if isinstance(index, tuple) and index:
        return ", ".join(map(_index, index)) + ("," if len(index) == 1 else "")
    return _index(index)


OPERATORS: Spellings = {
    **{f"Tensor.__{name}__": _infix(sign) for name, sign in (BINARY_OPERATORS | COMPARISONS).items()},
    **{f"Tensor.__r{name}__": _infix(sign, reflected=True) for name, sign in BINARY_OPERATORS.items()},
    "Tensor.__neg__": lambda input: f"-{input}",
    "Tensor.__invert__": lambda input: f"~{input}",
    "Tensor.__getitem__": lambda input, index: f"{input}[{subscript(index)}]",
}

#: PyTorch's other names for an op.
ALIASES = {
    **{f"arc{name}": f"a{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh", "tan2")},
    **{f"special.{name}": name for name in ("erf", "erfinv", "exp2", "expm1", "log1p", "round", "logsumexp")},
    **{f"special.{name}": name for name in ("softmax", "log_softmax")},
    **{
        "Tensor.__rdiv__": "Tensor.__rtruediv__",
        "absolute": "abs",
        "negative": "neg",
        "fix": "trunc",
        "clip": "clamp",
        "special.expit": "sigmoid",
    },
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "linalg.matmul": "matmul", "ger": "outer"},
    **{"not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
    **{"concat": "cat", "concatenate": "cat", "swapaxes": "transpose", "swapdims": "transpose", "moveaxis": "movedim"},
    **{"nn.functional.sigmoid": "sigmoid", "nn.functional.tanh": "tanh", "inverse": "linalg.inv", "det": "linalg.det"},
}
