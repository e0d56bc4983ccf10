"""What the ops of PyTorch's database accept, read from their schemas and their Python signatures."""

from __future__ import annotations

import inspect
import re
from functools import reduce
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db

# The first pattern that is found in a type's text gives its kind.
_KINDS = {
    "tensors": r"(?i)(list|sequence)\[(optional\[)?(torch\.)?tensor",
    "tensor": r"Tensor",
    "dtype": r"ScalarType|(?i:dtype)",
    "memory_format": r"MemoryFormat",
    "ints": r"(?i)(list|tuple|sequence)\[(sym)?int|BroadcastingList",
    "other": r"(?i)list|tuple|callable|layout|device|generator",
    "scalar": r"number|Scalar",
    "float": r"float",
    "int": r"(?i)int\b",
    "bool": r"bool",
    "str": r"str",
}


def signatures() -> dict[str, list[list[tuple[Any, ...]]]]:
    """By public name, the overloads. Each lists the fields of a `Parameter` for each of its parameters."""
    return {op.name: _written_in_python(op.name) or _native(op.name) for op in op_db}


def synonyms() -> dict[str, list[str]]:
    """By public name, the op's other names that its entry does not list. A method's starts with `Tensor.`."""
    found = {}
    for op in op_db:
        aliases = [alias.name for alias in op.aliases or ()]
        lasts = dict.fromkeys(path.rpartition(".")[2] for path in (op.name, *aliases))
        is_layer = op.name.startswith("nn.functional.")
        spaces = ("", "Tensor.", *["nn.functional."] * is_layer) if is_layer or "." not in op.name or aliases else ()
        listed = {op.name, *aliases, f"Tensor.{op.name}", f"Tensor.{op.name}_"}
        ends = ("", "_", "_with_indices")
        names = [f"{space}{last}{end}" for space in spaces for last in lasts for end in ends if last[0] != "_"]
        found[op.name] = [name for name in names if name not in listed and callable(_resolve(name))]
    return found


def sparse_entries(layout: str) -> list[str]:
    """The entries that take a first operand in a sparse layout, but for one that PyTorch refuses all the same."""
    flag = "supports_sparse" if layout == "coo" else f"supports_sparse_{layout}"
    return sorted(op.full_name for op in op_db if getattr(op, flag) and op.name != "randn_like")


def _kind(text: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, text)), "other")


def _resolve(path: str) -> Any:
    return reduce(lambda owner, name: getattr(owner, name, None), path.split("."), torch)


def _written_in_python(path: str) -> list[list[tuple[Any, ...]]]:
    if not inspect.isfunction(function := _resolve(path)):
        return []
    found = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in found):
        return []

    def fields(parameter: inspect.Parameter) -> tuple[Any, ...]:
        default, annotation = parameter.default, parameter.annotation
        text = str(type(default) if annotation is parameter.empty else annotation)
        kind = "dtype" if parameter.name == "dtype" else _kind(text)  # some annotate it as an int
        keyword_only = parameter.kind is parameter.KEYWORD_ONLY
        return parameter.name, kind, default is parameter.empty, default is None, keyword_only

    return [[fields(parameter) for parameter in found if parameter.name != "out"]]


def _native(path: str) -> list[list[tuple[Any, ...]]]:
    packet = getattr(torch.ops.aten, path.removeprefix("nn.functional.").replace(".", "_"), None)
    schemas = getattr(packet, "_schemas", {}).values()

    def fields(argument: Any) -> tuple[Any, ...]:
        text, name = str(argument.real_type), "input" if argument.name == "self" else argument.name
        return name, _kind(text), not argument.has_default_value(), text.startswith("Optional"), argument.kwarg_only

    plain = [schema for schema in schemas if not any(argument.is_out for argument in schema.arguments)]
    return [[fields(argument) for argument in schema.arguments] for schema in plain]
