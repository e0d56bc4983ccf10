"""What `help`, `inspect.signature`, `pickle` and the stub writer learn about an op."""

from __future__ import annotations

import importlib
import inspect
import keyword
import operator
from collections.abc import Iterator
from typing import Any

import torchtwin
from torchtwin import _C
from torchtwin._ops.registry import FACTORY, OUT
from torchtwin._ops.signatures import KINDS

_SHOWN = {"Operand": "Tensor | Number", "Ints": "int | Sequence[int]", "Floats": "float | Sequence[float]"}
_SHOWN |= {"Tensors": "Sequence[Tensor]", "DType": "dtype"}
_FACTORY_KEYWORDS = (("layout", "layout | None", None), ("device", "str | int | device | None", None))
_FACTORY_FLAGS = (("requires_grad", "bool", False), ("pin_memory", "bool", False))


class Verbatim(str):
    """An annotation that prints without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _annotation(kind: int, optional: bool) -> Verbatim:
    name = KINDS[kind]
    return Verbatim(_SHOWN.get(name, name) + (" | None" if optional and kind else ""))


def signatures(function: Any) -> Iterator[inspect.Signature]:
    """One for each overload, with the keywords that its forms add."""
    is_method = isinstance(function, _C.Method)
    parameter = inspect.Parameter
    for _, forms, inplace, described, positional, result, fields, body in function._overloads:
        found = [
            parameter(
                f"{name}_" if keyword.iskeyword(name) else name,
                parameter.POSITIONAL_OR_KEYWORD if place < positional else parameter.KEYWORD_ONLY,
                default=default[0] if default else parameter.empty,
                annotation=_annotation(*kind),
            )
            for place, (name, kind, default) in enumerate(described)
        ]
        if body is not None and not described:
            found = [p.replace(annotation=Verbatim("Any")) for p in inspect.signature(body).parameters.values()]
        if is_method and found[0].kind is not parameter.VAR_POSITIONAL:
            found[0] = parameter("self", found[0].kind)
        added: list[tuple[str, str, Any]] = [*_FACTORY_KEYWORDS, *_FACTORY_FLAGS] if forms & FACTORY else []
        if forms & OUT and not inplace and not is_method:
            added.append(("out", "Tensor | Sequence[Tensor] | None", None))
        found += [parameter(n, parameter.KEYWORD_ONLY, default=d, annotation=Verbatim(a)) for n, a, d in added]
        found.sort(key=lambda p: p.kind is parameter.VAR_KEYWORD)
        returned = _annotation(*result) if body is None else Verbatim(body.__annotations__.get("return", "Any"))
        yield inspect.Signature(found, return_annotation=Verbatim("Any") if fields else returned)


def signature(function: Any) -> inspect.Signature:
    """That of the first overload among those with the most parameters."""
    return max(signatures(function), key=lambda found: len(found.parameters))


def keyword_defaults(function: Any) -> dict[str, Any] | None:
    """As a Python function's `__kwdefaults__`, in which packages look for a keyword that older releases lack."""
    keywords = (one for one in signature(function).parameters.values() if one.kind is one.KEYWORD_ONLY)
    return {one.name: one.default for one in keywords if one.default is not one.empty} or None


def doc(function: Any) -> str:
    """Every overload's signature, then the docstrings of those written in Python."""
    heads = [f"{function.__name__}{found}" for found in signatures(function)]
    texts = [inspect.getdoc(overload[-1]) or "" for overload in function._overloads if overload[-1] is not None]
    return "\n".join([*heads, "", *texts]).strip()


def reduce(function: Any) -> tuple[Any, ...]:
    """Ops are pickled by name. While torchtwin stands in for PyTorch, that is one which PyTorch finds too."""
    if torchtwin.__name__ == "torch" and "._" not in f".{function.__qualname__}":
        return importlib.import_module("pkgutil").resolve_name, (f"torch:{function.__qualname__}",)
    return registered, (function.__qualname__,)


def registered(key: str) -> Any:
    """The op that is registered under a key such as "Tensor.add", or the plain function that now has its name."""
    return _C._registry().get(key) or operator.attrgetter(key)(torchtwin)
