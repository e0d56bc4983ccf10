"""Writes the type stubs of the registry's ops: `python -m torchtwin._api._stubs`."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torchtwin import _api
from torchtwin._ops.introspection import signatures
from torchtwin._ops.registry import exported

_NAMESPACES = {"top": "", "functional": "nn.functional", "windows": "signal.windows"}
_HEAD = """\
# Written by `make stubs` from the registry of ops.
# mypy: ignore-errors
# ruff: noqa
# fmt: off
from builtins import bool as _bool, float as _float, int as _int
from collections.abc import Sequence
from typing import Any, overload
from torchtwin._C import Tensor
from torchtwin._core.devices import device as _device
from torchtwin._core.dtypes import dtype as _dtype
from torchtwin._core.layouts import layout as _layout, memory_format as _memory_format

"""
# These are names of ops too.
_SHADOWED = {name: f"_{name}" for name in ("bool", "float", "int", "device", "dtype", "layout", "memory_format")}
_WORDS = _SHADOWED | {"Number": "complex | Tensor", "DType": "_dtype"}
_WORDS |= {word: word for word in ("Tensor", "None", "Any", "Sequence", "tuple", "list", "str")}
_RESULTS = {"Sequence[Tensor]": "tuple[Tensor, ...]", "int | Sequence[int]": "tuple[int, ...]", "Number": "Any"}


def _type(annotation: str) -> str:
    if not all(word in _WORDS for word in re.findall(r"\w+", annotation)):
        return "Any"
    return re.sub(r"\w+", lambda word: _WORDS[word[0]], annotation)


def _line(name: str, parameters: list[inspect.Parameter], returned: str) -> str:
    parts: list[str] = []
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")  # type: ignore[call-overload]
        annotation = "" if parameter.annotation is parameter.empty else f": {_type(parameter.annotation)}"
        parts.append(f"{stars}{parameter.name}{annotation}{'' if parameter.default is parameter.empty else ' = ...'}")
    return f"def {name}({', '.join(parts)}) -> {_type(_RESULTS.get(returned, returned))}: ..."


def _lines(name: str, function: Any, is_method: bool) -> Iterator[str]:
    for signature in signatures(function):
        parameters = list(signature.parameters.values())
        yield _line(name, parameters, signature.return_annotation)
        positional = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        if len(positional) == 1 + is_method and str(positional[-1].annotation).startswith("int | Sequence[int]"):
            parameters[is_method] = inspect.Parameter(
                positional[-1].name, inspect.Parameter.VAR_POSITIONAL, annotation="int"
            )
            yield _line(name, parameters, signature.return_annotation)


def _definitions(namespace: str, indent: str = "") -> str:
    text = []
    for name, function in sorted(exported(namespace).items()):
        lines = [] if keyword.iskeyword(name) else list(dict.fromkeys(_lines(name, function, namespace == "Tensor")))
        text += [f"{indent}@overload\n" * (len(lines) > 1) + f"{indent}{line}\n" for line in lines]
    return "".join(text)


def stubs() -> dict[Path, str]:
    """Each stub file, with the text that it should have."""
    folder = Path(_api.__file__).parent
    texts = {folder / "methods.pyi": f"{_HEAD}class OpMethods:\n{_definitions('Tensor', '    ')}"}
    for module in sorted(folder.glob("[a-z]*.py")):
        namespace = _NAMESPACES.get(module.stem, module.stem)
        texts[module.with_suffix(".pyi")] = (
            f"{_HEAD}__all__ = {sorted(exported(namespace))}\n\n{_definitions(namespace)}"
        )
    return texts


if __name__ == "__main__":
    for path, content in stubs().items():
        if not path.exists() or path.read_text() != content:
            path.write_text(content)
