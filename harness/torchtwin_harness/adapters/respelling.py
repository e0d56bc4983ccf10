"""For a library with most of PyTorch's API: a program with the other calls put in the library's own words."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from torchtwin_cases import Data, Program, Unmapped
from torchtwin_cases.builder import Sym, lift
from torchtwin_cases.program import Attr, Call, Host, Let, Lib, Operator, Probe, Var, rewrite, walk

#: By PyTorch's names, with spaces between them: a function with PyTorch's parameters that builds the library's call.
#: It gives None where the library documents another meaning and has no way to say PyTorch's. `F.` stands for
#: `nn.functional.`. A function also serves the method of its name, unless that has an entry.
Respellings = Mapping[str, Callable[..., Any]]

#: What a spelling gives for a call that the library takes as it is.
KEPT = object()

#: What other libraries call PyTorch's parameters.
_SYNONYMS = {
    **dict.fromkeys(("input", "A", "x1"), ("x",)),
    **dict.fromkeys(("other", "B", "x2"), ("y",)),
    **dict.fromkeys(("dim", "dims"), ("axis", "axes")),
    **{"dim1": ("axis1",), "dim2": ("axis2",), "start_dim": ("start_axis",), "end_dim": ("stop_axis",)},
    **{"target": ("label",), "eps": ("epsilon",), "ord": ("p",), "lambd": ("threshold",), "var": ("variance",)},
    **{"min_val": ("min",), "max_val": ("max",), "maxnorm": ("max_norm",), "return_indices": ("return_mask",)},
    **{"end": ("stop", "y"), "steps": ("num",), "size": ("shape",), "diagonal": ("offset",), "tau": ("temperature",)},
}


class Operand(Sym):
    """An argument that is no literal. `known` is the tensor, if the program spells it out."""

    __slots__ = ("known",)
    known: Data | None


def respelled(program: Program, spellings: Respellings, parameters: Callable[[str], Collection[str]]) -> Program:
    """`parameters` gives the keywords that one of the library's functions takes, or none if it cannot tell."""
    table = {name.replace("F.", "nn.functional."): each for names, each in spellings.items() for name in names.split()}
    bound = {step.name: step.value for step in walk(program) if type(step) is Let}

    def operand(value: Any) -> Any:
        if not isinstance(value, Var | Data | Call | Attr | Operator | Probe | Lib):
            return value
        made, origin = Operand(value), bound.get(value.name) if type(value) is Var else value
        made.known = origin if type(origin) is Data else None
        return made

    def change(node: Any) -> Any:
        if type(node) is not Call:
            return node
        if type(callee := node.function) is Lib and callee.package == "torch":
            path, args = callee.path, node.args
        elif type(callee) is Attr and not _is_pythons(callee.owner, bound):
            path, args = f"Tensor.{callee.name}", (callee.owner, *node.args)
        else:
            return node
        own = KEPT
        if spelling := table.get(path) or table.get(path.removeprefix("Tensor.")):
            try:
                own = spelling(*map(operand, args), **{key: operand(value) for key, value in node.kwargs.items()})
            except TypeError:
                own = None
        if own is None:
            raise Unmapped(f"{path} has no spelling for these arguments")
        if own is KEPT:
            return replace(node, kwargs=_renamed(node.kwargs, parameters(path))) if node.kwargs else node
        return rewrite(lift(own), lambda part: part._expr if type(part) is Operand else part)

    changed: Program = rewrite(program, change)
    return changed


def _is_pythons(owner: Any, bound: Mapping[str | None, Any]) -> bool:
    """Whether a method is that of a list, a string or a NumPy array, which may have a tensor's name."""
    owner = bound.get(owner.name) if type(owner) is Var else owner
    while type(owner) in (Call, Attr):
        owner = owner.function if type(owner) is Call else owner.owner
    return type(owner) in (Host, list, tuple, dict, str) or (type(owner) is Probe and owner.name == "numpy")


def _renamed(kwargs: dict[str, Any], taken: Collection[str]) -> dict[str, Any]:
    def own(key: str) -> str:
        return next((name for name in (key, *_SYNONYMS.get(key, ())) if name in taken), key)

    return {own(key): value for key, value in kwargs.items()}
