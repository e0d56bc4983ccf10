"""An op's schema, such as "name(Tensor(a!) x, *, int n=1) -> Tensor": read from text, or written for a function."""

from __future__ import annotations

import ast
import collections.abc
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

import torchtwin as torch
from torchtwin import Tensor

_TYPE_NAMES: dict[Any, str] = {Tensor: "Tensor", int: "SymInt", float: "float", bool: "bool", str: "str"}
_TYPE_NAMES |= {torch.dtype: "ScalarType", torch.device: "Device"}
_RESULTS = {"Tensor", "Tensor[]", "SymInt", "float", "bool", "Scalar"}


def _default(text: str) -> Any:
    """A literal, or a dtype, layout or memory format by its name."""
    return getattr(torch, text) if text.isidentifier() and text.islower() else ast.literal_eval(text)


def read_schema(schema: str) -> tuple[str, inspect.Signature, list[str]]:
    """The name, the parameters and those that are written."""
    found = re.fullmatch(r"\s*([\w:.]*)\s*\((.*?)\)\s*->.+", schema, re.DOTALL)
    if found is None:
        raise ValueError(f"library: expected a schema such as 'name(Tensor x) -> Tensor', got {schema!r}")
    parameters, mutated = [], []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for part in map(str.strip, re.findall(r"(?:\[[^]]*]|\([^)]*\)|\"[^\"]*\"|'[^']*'|[^,])+", found[2])):
        if part == "*":
            kind = inspect.Parameter.KEYWORD_ONLY
            continue
        pieces = re.fullmatch(r"(.+?)\s+(\w+)\s*(?:=\s*(.+))?", part, re.DOTALL)
        if pieces is None:
            raise ValueError(f"library: expected a type and a name in a schema, got {part!r}")
        default = inspect.Parameter.empty if pieces[3] is None else _default(pieces[3])
        parameters.append(
            inspect.Parameter(pieces[2], kind, default=default, annotation=re.sub(r"\(.*\)|\?", "", pieces[1]))
        )
        if "!" in pieces[1]:
            mutated.append(pieces[2])
    return found[1], inspect.Signature(parameters), mutated


def _type_name(annotation: Any) -> str:
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation in _TYPE_NAMES:
        return _TYPE_NAMES[annotation]
    if origin in (list, collections.abc.Sequence):
        return f"{_type_name(members[0])}[]"
    if origin in (typing.Union, types.UnionType):
        kinds = set(members) - {type(None)}
        if len(kinds) == 1 or kinds == {int, float, bool}:
            return (_type_name(*kinds) if len(kinds) == 1 else "Scalar") + "?" * (type(None) in members)
    raise ValueError(f"infer_schema: a schema has no type for {annotation}")


def infer_schema(
    prototype_function: Callable[..., Any], /, *, mutates_args: str | Iterable[str], op_name: str | None = None
) -> str:
    """The schema that a function's annotations describe."""
    signature = inspect.signature(prototype_function)
    hints = typing.get_type_hints(prototype_function, localns={**vars(typing), "Tensor": Tensor, "torch": torch})
    if unannotated := {*signature.parameters, "return"} - hints.keys():
        raise ValueError(f"infer_schema: {sorted(unannotated)} must be annotated")
    written = set() if mutates_args == "unknown" else set(mutates_args)
    if unknown := written - signature.parameters.keys():
        raise ValueError(f"infer_schema: mutates_args has {sorted(unknown)}, which are not parameters")
    parts: list[str] = []
    for place, (name, parameter) in enumerate(signature.parameters.items()):
        kind, default = _type_name(hints[name]), parameter.default
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ValueError(
                f"infer_schema: {name!r} is {parameter.kind.description}, but a schema names each argument"
            )
        if name in written and "Tensor" not in kind:
            raise ValueError(f"infer_schema: only tensors can be written, but {name!r} is a {kind}")
        if mutates_args == "unknown" or name in written:
            kind = kind.replace("Tensor", f"Tensor(a{place}!)")
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        shown = f'"{default}"' if isinstance(default, str | torch.device) else str(default).removeprefix("torch.")
        parts.append(f"{kind} {name}" + ("" if default is parameter.empty else f"={shown}"))
    returned = hints["return"]
    if returned is type(None) or typing.get_origin(returned) is tuple:
        results = f"({', '.join(map(_type_name, typing.get_args(returned)))})"
    else:
        results = _type_name(returned)
    if not {*re.findall(r"[^(), ]+", results)} <= _RESULTS:
        raise ValueError(f"infer_schema: each result must be one of {sorted(_RESULTS)}, but they are {results}")
    return f"{op_name or ''}({', '.join(parts)}) -> {results}"
