"""Writing a graph as Python."""

from __future__ import annotations

import builtins
import enum
import keyword
import math
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torchtwin
from torchtwin.utils import _pytree as pytree

from .._names.module_names import to_pytorch
from . import _pytree as fx_pytree
from ._naming import Namespace, qualified_name
from .node import Node

#: By the name of its function in `operator`.
BINARY_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@"},
    **{"lshift": "<<", "rshift": ">>", "and_": "&", "or_": "|", "xor": "^"},
}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
UNARY_OPERATORS = {"pos": "+", "neg": "-", "invert": "~"}
_INFIX = {getattr(operator, name): sign for name, sign in (BINARY_OPERATORS | COMPARISONS).items()}
_PREFIX = {getattr(operator, name): sign for name, sign in UNARY_OPERATORS.items()}
_SHORT_DTYPES = {"bfloat": "bf", "float": "f", "complex": "c", "uint": "u", "int": "i", "bool": "b8"}


def standard_globals() -> dict[str, Any]:
    numbers = {"inf": math.inf, "nan": math.nan, "NoneType": type(None)}
    return numbers | {"torch": torchtwin, "device": torchtwin.device, "fx_pytree": fx_pytree, "pytree": pytree}


@dataclass
class PythonCode:
    """The source of a `forward`, and the globals that it needs."""

    src: str
    globals: dict[str, Any]


class CodeGen:
    """The head and the last line of generated code. A subclass can give a graph another calling convention."""

    def __init__(self) -> None:
        self._body_transformer: Callable[[list[str]], list[str]] | None = None
        self._func_name = "forward"

    def gen_fn_def(self, free_vars: list[str], maybe_return_annotation: str) -> str:
        parameters = free_vars if free_vars[:1] == ["self"] else ["self", *free_vars]
        return f"def {self._func_name}({', '.join(parameters)}){maybe_return_annotation}:"

    def generate_output(self, output_args: Any) -> str:
        return f"return {output_args!r}"

    def process_inputs(self, *args: Any) -> Any:
        """The values of the placeholders, given the arguments of `forward`."""
        return args

    def process_outputs(self, outputs: Any) -> Any:
        """The result of `forward`, given the value of the output node."""
        return outputs

    def additional_globals(self) -> list[tuple[str, Any]]:
        return []


class _PyTreeInfo(NamedTuple):
    orig_args: list[str]
    in_spec: pytree.TreeSpec
    out_spec: pytree.TreeSpec | None


class _PyTreeCodeGen(CodeGen):
    """For a graph whose placeholders are the leaves of nested arguments."""

    def __init__(self, pytree_info: _PyTreeInfo) -> None:
        super().__init__()
        self.pytree_info = pytree_info

    def gen_fn_def(self, free_vars: list[str], maybe_return_annotation: str) -> str:
        names = self.pytree_info.orig_args
        leaves = "".join(f"{name.partition(' ')[0]}, " for name in free_vars)
        head = super().gen_fn_def(names, maybe_return_annotation)
        return f"{head}\n    {leaves}= fx_pytree.tree_flatten_spec([{', '.join(names)}], self._in_spec)"

    def generate_output(self, output_args: Any) -> str:
        return f"return pytree.tree_unflatten({output_args!r}, self._out_spec)"

    def process_inputs(self, *args: Any) -> Any:
        return self.pytree_info.in_spec.flatten_up_to(list(args))

    def process_outputs(self, outputs: Any) -> Any:
        spec = self.pytree_info.out_spec
        return outputs if spec is None else spec.unflatten(outputs)


class _Text(str):
    """Source code, which stays as it is when a `CodeGen` takes its `repr`."""

    def __repr__(self) -> str:
        return str(self)


def _attribute(owner: str, path: str) -> str:
    for part in path.split("."):
        owner = f"{owner}.{part}" if _is_name(part) else f'getattr({owner}, "{repr(part)[1:-1]}")'
    return owner


def _is_name(text: Any) -> bool:
    return isinstance(text, str) and text.isidentifier() and not keyword.iskeyword(text)


def _tensor_annotation(node: Node) -> str:
    meta: Any = node.meta.get("val", node.meta.get("tensor_meta"))
    if not hasattr(meta, "shape") or not hasattr(meta, "dtype"):
        return ""
    dtype = str(meta.dtype).rpartition(".")[2]
    long = next(name for name in _SHORT_DTYPES if dtype.startswith(name))
    return f': "{dtype.replace(long, _SHORT_DTYPES[long])}{list(meta.shape)}"'


class Writer:
    """Writes one function. `verbose` adds the dtypes and shapes that `ShapeProp` found."""

    def __init__(self, nodes: Sequence[Node], codegen: CodeGen, root: str, verbose: bool) -> None:
        self._nodes, self._codegen, self._root, self._verbose = nodes, codegen, root, verbose
        self._globals = standard_globals() | dict(codegen.additional_globals())
        self._global_names: dict[int, str] = {}
        self._wrapped: dict[str, None] = {}
        self._namespace = Namespace()
        self._names = {node: self._namespace.create_name(node.name) for node in nodes}
        for name in (*self._globals, *(node.target.lstrip("*") for node in nodes if node.op == "placeholder")):
            self._namespace.claim(name)

    def write(self) -> PythonCode:
        last_uses = {source: node for node in self._nodes for source in node.all_input_nodes}
        parameters, body, returns = [], [], ""
        for node in self._nodes:
            name = self._names[node]
            if node.op == "placeholder":
                parameters.append(self._parameter(node))
                if name != (parameter := node.target.lstrip("*")) and not isinstance(self._codegen, _PyTreeCodeGen):
                    body.append(f"{name} = {parameter}\n")
            elif node.op == "output":
                returns = "" if node.type is None else f" -> {self._type(node.type)}"
                body.append(self._codegen.generate_output(_Text(self._value(node.args[0]))) + "\n")
            else:
                # A value is dropped after its last use, so that the code holds no more memory than the original.
                done = [self._names[source] for source in node.all_input_nodes if last_uses[source] is node]
                done += [] if node.users else [name]
                dropped = f";  {' = '.join(done)} = None" if done else ""
                body.append(f"{name}{self._annotation(node)} = {self._expression(node)}{dropped}\n")
        if self._codegen._body_transformer:
            body = self._codegen._body_transformer(body)
        marks = "\n".join(f'torch.fx._symbolic_trace.wrap("{name}")' for name in self._wrapped)
        lines = "\n".join(f"    {line}" for line in ("".join(body) or "pass\n").split("\n"))
        return PythonCode(f"\n{marks}\n\n{self._codegen.gen_fn_def(parameters, returns)}\n{lines}", self._globals)

    def _parameter(self, node: Node) -> str:
        if isinstance(self._codegen, _PyTreeCodeGen):
            return self._names[node]
        return node.target + self._annotation(node) + (f" = {self._value(node.args[0])}" if node.args else "")

    def _annotation(self, node: Node) -> str:
        found = _tensor_annotation(node) if self._verbose else ""
        return found or ("" if node.type is None else f" : {self._type(node.type)}")

    def _type(self, annotation: Any) -> str:
        if annotation is torchtwin.Tensor:
            return "torch.Tensor"
        if annotation in (int, float, bool, str):
            return str(annotation.__name__)
        # As a string it needs no global, so it never stands in the way of pickling.
        return repr(str(getattr(annotation, "__name__", annotation)))

    def _global(self, value: Any, hint: str) -> str:
        if id(value) not in self._global_names:
            name = self._global_names[id(value)] = self._namespace.create_name(hint)
            self._globals[name] = value
        return self._global_names[id(value)]

    def _callable(self, target: Any) -> str:
        path = qualified_name(target)
        root, _, rest = path.partition(".")
        if root == "builtins" and getattr(builtins, rest, None) is target:
            return rest
        if root == "torch":
            try:
                if operator.attrgetter(rest)(torchtwin) is target:
                    return path
            except AttributeError:
                pass
        return self._global(target, f"_{path}" if root == "operator" else path)

    def _value(self, value: Any) -> str:
        if isinstance(value, Node):
            return self._names[value]
        if isinstance(value, tuple):
            items = ", ".join(map(self._value, value))
            if hasattr(value, "_make"):
                return f"{self._callable(type(value))}({items})"
            return f"({items},)" if len(value) == 1 else f"({items})"
        if isinstance(value, list):
            return f"[{', '.join(map(self._value, value))}]"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self._value(key)}: {self._value(item)}" for key, item in value.items()) + "}"
        if isinstance(value, slice):
            return f"slice({self._value(value.start)}, {self._value(value.stop)}, {self._value(value.step)})"
        if isinstance(value, enum.Enum):
            return f"{self._callable(type(value))}[{value.name!r}]"
        if isinstance(value, torchtwin.dtype | torchtwin.layout | torchtwin.memory_format):
            return f"torch.{str(value).rpartition('.')[2]}"
        if isinstance(value, float):
            return float.__repr__(value)
        if isinstance(value, complex):
            return f"complex({value.real!r}, {value.imag!r})"
        if value is None or value is ... or isinstance(value, int | str | bytes | range | torchtwin.device):
            return repr(value)
        return self._callable(value) if callable(value) else self._global(value, f"_{type(value).__name__}")

    def _operand(self, value: Any) -> str:
        text = self._value(value)
        return f"({text})" if text.startswith("-") else text

    def _arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        named = (
            f"{key} = {self._value(value)}" if _is_name(key) else f"**{{{key!r}: {self._value(value)}}}"
            for key, value in kwargs.items()
        )
        return ", ".join([*map(self._value, args), *named])

    def _expression(self, node: Node) -> str:
        target, args, kwargs = node.target, node.args, node.kwargs
        if node.op == "get_attr":
            return _attribute(self._root, target)
        if node.op == "call_module":
            return f"{_attribute(self._root, target)}({self._arguments(args, kwargs)})"
        if node.op == "call_method":
            return f"{_attribute(self._operand(args[0]), target)}({self._arguments(args[1:], kwargs)})"
        if target in _INFIX:
            left = self._operand(args[0]) if target is operator.pow else self._value(args[0])
            return f"{left} {_INFIX[target]} {self._value(args[1])}"
        if target in _PREFIX:
            return f"{_PREFIX[target]}{self._value(args[0])}"
        if target is operator.getitem:
            return f"{self._value(args[0])}[{self._value(args[1])}]"
        if target is getattr and len(args) == 2 and _is_name(args[1]):
            return f"{self._value(args[0])}.{args[1]}"
        function = self._callable(target)
        if node.meta.get("is_wrapped") and "." not in function:
            self._wrapped[function] = None
        return f"{function}({self._arguments(args, kwargs)})"


def import_block(names: dict[str, Any]) -> str:
    """Statements that bind the globals of generated code, as PyTorch's pickles of a `GraphModule` hold them."""
    lines = ["NoneType = type(None)", "from math import inf, nan", "import torch", "from torch import device"]
    lines += ["import torch.fx._pytree as fx_pytree", "import torch.utils._pytree as pytree"]
    for name in names.keys() - standard_globals().keys():
        value = names[name]
        module, member = getattr(value, "__module__", None) or "builtins", getattr(value, "__name__", "")
        if getattr(sys.modules.get(module), member, None) is not value:
            raise RuntimeError(f"the graph uses {value!r}, which cannot be saved since no module exports it")
        lines.append(f"from {to_pytorch(module) or module} import {member} as {name}")
    return "\n".join(lines)
