"""The names of nodes, and the paths by which a graph's text refers to functions and types."""

import builtins
import keyword
import re
from typing import Any

from torchtwin import _C

from .._names.module_names import to_pytorch
from .._transforms.operators import OpOverload, OpOverloadPacket

#: What generated code may use without declaring it.
STANDARD_GLOBALS = ("inf", "nan", "NoneType", "torch", "device", "fx_pytree", "pytree")
_RESERVED = {*keyword.kwlist, *vars(builtins), *STANDARD_GLOBALS}
_RENAMED = {"nn.functional.logsigmoid": "log_sigmoid", "nn.functional.threshold": "_threshold"}
_NUMBERED = re.compile(r"(.+?)(?:_(\d+))?")


class Namespace:
    """Hands out identifiers that differ from each other, and from Python's own."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._last_number: dict[str, int] = {}

    def create_name(self, candidate: str, obj: Any = None) -> str:
        name = re.sub(r"[^0-9a-zA-Z_]+", "_", candidate) or "_unnamed"
        name = f"_{name}" if name[0].isdigit() else name
        stem, suffix = _NUMBERED.fullmatch(name).groups()  # type: ignore[union-attr]
        number = self._last_number.get(stem, 0) if suffix is None or name in self._used else int(suffix)
        while name in self._used or name in _RESERVED:
            number += 1
            name = f"{stem}_{number}"
        self.claim(name)
        self._last_number[stem] = number
        return name

    def claim(self, name: str) -> None:
        self._used.add(name)


def default_name(target: Any) -> str:
    """What a node is called after its target, before it is numbered."""
    if isinstance(target, str):
        name = target[2:-2] if target.startswith("__") and target.endswith("__") else target
    elif isinstance(target, _C.Function):
        # PyTorch's own names for these carry their namespace.
        name = _RENAMED.get(target.__qualname__) or target.__qualname__.removeprefix("nn.functional.")
    else:
        name = getattr(target, "__name__", type(target).__name__)
    return re.sub(r"(?<=[a-z])([A-Z])", r"_\1", name).lower()


def qualified_name(target: Any) -> str:
    """The dotted path of a function or class, with `torch` for our package."""
    if isinstance(target, _C.Function | _C.Method):
        return f"torch.{target.__qualname__}"
    if isinstance(target, OpOverload | OpOverloadPacket):
        return f"torch.ops.{target}"
    name = getattr(target, "__name__", type(target).__name__)
    module = getattr(target, "__module__", None) or "builtins"
    if (ours := to_pytorch(module) or module).startswith("torch._stand_ins"):
        return f"torch.{name}"
    return f"{'operator' if ours == '_operator' else ours}.{name}"


def type_name(annotation: Any) -> str:
    """An annotation as a graph prints it."""
    if isinstance(annotation, type) and not hasattr(annotation, "__origin__"):
        return "torch.Tensor" if annotation is _C.Tensor else qualified_name(annotation).removeprefix("builtins.")
    return re.sub(r"\btorchtwin\b", "torch", repr(annotation))
