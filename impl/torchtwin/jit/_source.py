"""An archive's code, parsed into classes and functions. Nothing here is ever given to `exec`."""

from __future__ import annotations

import ast
import warnings
from collections import namedtuple
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._names.gaps import gap
from ..serialization import _limits

_CONSTRUCTS = (
    *(ast.Module, ast.ClassDef, ast.FunctionDef, ast.arguments, ast.arg, ast.keyword, ast.withitem),
    *(ast.Assign, ast.AnnAssign, ast.Expr, ast.For, ast.If, ast.Pass, ast.Return, ast.While, ast.With),
    *(ast.Attribute, ast.Call, ast.Constant, ast.Dict, ast.List, ast.Name, ast.Subscript, ast.Tuple),
    *(ast.UnaryOp, ast.USub, ast.BinOp, ast.Add, ast.Sub, ast.Load, ast.Store),
)


def unknown(node: ast.AST) -> NotImplementedError:
    text = ast.unparse(node).partition("\n")[0][:80]
    return gap(f"the TorchScript construct {type(node).__name__}" + (f" in `{text}`" if text else ""))


def dotted(node: ast.expr | None) -> str:
    """`a.b.c` for that expression, and nothing for any other kind."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def split_type(annotation: ast.expr | None) -> tuple[str, list[ast.expr]]:
    """The head and the arguments of a type: `Dict[str, int]` gives "Dict" and two."""
    if not isinstance(annotation, ast.Subscript):
        return dotted(annotation), []
    inner = annotation.slice
    return dotted(annotation.value), inner.elts if isinstance(inner, ast.Tuple) else [inner]


@dataclass(eq=False)
class Function:
    name: str
    tree: ast.FunctionDef
    compiled: Callable[..., Any] | None = None


@dataclass(frozen=True)
class EnumMember:
    owner: str
    name: str
    value: Any


@dataclass(eq=False)
class Class:
    name: str
    base: str
    fields: dict[str, ast.expr] = field(default_factory=dict)
    constants: dict[str, ast.expr] = field(default_factory=dict)
    methods: dict[str, Function] = field(default_factory=dict)
    tuple_type: Any = None

    def listed(self, name: str) -> list[str]:
        """One of the lists of names that a module's class holds, such as `__parameters__`."""
        return ast.literal_eval(self.constants[name]) if name in self.constants else []

    def members(self) -> dict[str, EnumMember]:
        return {name: EnumMember(self.name, name, ast.literal_eval(value)) for name, value in self.constants.items()}


class Program:
    """All that an archive defines, by qualified name. It never changes once read, so copies of a module share it."""

    def __init__(self, records: Mapping[str, bytes]) -> None:
        self.records = records
        self.constants: tuple[Any, ...] = ()
        self.constant_storages: dict[str, Any] = {}
        self.definitions: dict[str, Class | Function] = {}
        sources = {name: text for name, text in records.items() if name.startswith("code/") and name.endswith(".py")}
        if (size := sum(map(len, sources.values()))) > _limits.CODE_BYTES:
            raise RuntimeError(f"jit.load: the archive has {size} bytes of code; the limit is {_limits.CODE_BYTES}")
        for path, text in sources.items():
            prefix = path.removeprefix("code/").removesuffix(".py").replace("/", ".")
            for node in _parse(path, text).body:
                if isinstance(node, ast.ClassDef):
                    self.definitions[f"{prefix}.{node.name}"] = _read_class(f"{prefix}.{node.name}", node)
                elif isinstance(node, ast.FunctionDef):
                    self.definitions[f"{prefix}.{node.name}"] = Function(node.name, node)
                elif not (isinstance(node, ast.Assign) and dotted(node.targets[0]) == "op_version_set"):
                    raise unknown(node)

    def __deepcopy__(self, memo: dict[int, Any]) -> Program:
        return self


def _parse(path: str, text: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text, path)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise RuntimeError(f"jit.load: {path} is damaged or nested too deeply to parse ({error})") from None
    level: list[ast.AST] = [tree]
    nodes = []
    for _ in range(_limits.CODE_DEPTH):
        nodes += level
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise RuntimeError(f"jit.load: {path} is nested too deeply; the limit is {_limits.CODE_DEPTH} levels")
    for node in nodes:
        if not isinstance(node, _CONSTRUCTS):
            raise unknown(node)
    return tree


def _read_class(name: str, tree: ast.ClassDef) -> Class:
    cls = Class(name, dotted(tree.bases[0]) if tree.bases else "")
    for node in tree.body:
        match node:
            case ast.FunctionDef():
                cls.methods[node.name] = Function(f"{tree.name}.{node.name}", node)
            case ast.AnnAssign(ast.Name(key), annotation, value) if value is None or cls.base == "NamedTuple":
                cls.fields[key] = annotation
            case ast.AnnAssign(ast.Name(key), _, ast.expr() as value) | ast.Assign([ast.Name(key)], value):
                cls.constants[key] = value
            # A name that is no identifier, such as a Sequential's "0".
            case ast.Assign([ast.Subscript(ast.Name("__annotations__"), ast.Constant(str(key)))], annotation):
                cls.fields[key] = annotation
            case ast.Pass():
                pass
            case _:
                raise unknown(node)
    if cls.base == "NamedTuple":
        cls.tuple_type = namedtuple(tree.name, list(cls.fields), rename=True)  # type: ignore[misc]
    return cls
