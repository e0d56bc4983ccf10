"""A traced module as the classes and code of a TorchScript archive."""

from __future__ import annotations

import itertools
import keyword
import operator
import re
from collections.abc import Container
from typing import Any

from torchtwin import Tensor
from torchtwin.fx import Node
from torchtwin.fx.node import map_aggregate
from torchtwin.nn import Module

from ._module import ScriptModule
from ._recording import unpack
from ._source import Class, Program
from ._spelling import spell
from ._terms import Term, literal, op, quoted, unsaveable
from ._traces import Trace, type_name

# The operators' version. PyTorch would give an archive with an older one the old meanings of `div`, `full` and more.
_VERSION = b"10\n"
_ON_INTS = {operator.add: "add", operator.sub: "sub", operator.mul: "mul", operator.neg: "neg"}
_ON_INTS |= {operator.floordiv: "floordiv", operator.mod: "remainder"}


def _is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


class _Method:
    """Writes one trace. Tensors that are no members, or none that is `kept`, are added to `constants`."""

    def __init__(self, module: Module | None, constants: list[Tensor], kept: Container[str] | None) -> None:
        self._module, self._constants, self._kept = module, constants, kept
        self._terms: dict[Node, Any] = {}
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def source(self, trace: Trace, name: str, own: list[str]) -> str:
        output = trace.graph.output_node().args[0]
        for node in trace.graph.nodes:
            if node.op != "output":
                self._terms[node] = self._statement(node)
        parameters = [*own, *(f"{self._parameter(key)}: {type_name(nesting)}" for key, nesting in trace.inputs.items())]
        head = f"def {name}({', '.join(parameters)}) -> {type_name(output)}:"
        return "\n  ".join([head, *self._lines, f"return {self._result(output)}"]) + "\n"

    @staticmethod
    def _parameter(name: str) -> str:
        is_free = _is_name(name) and not re.fullmatch(r"_\d+|torch|ops|CONSTANTS|int|float|annotate|getattr", name)
        return name if is_free else f"argument_{name.encode().hex()}"

    def _result(self, value: Any) -> str:
        if isinstance(value, tuple):
            return f"({''.join(f'{self._result(item)}, ' for item in value)})"
        if isinstance(value, list):
            return f"annotate({type_name(value)}, [{', '.join(map(self._result, value))}])"
        if isinstance(value, dict):
            items = ", ".join(f"{literal(key)}: {self._result(item)}" for key, item in value.items())
            return f"annotate({type_name(value)}, {{{items}}})"
        return str(self._terms[value])

    def _variable(self) -> str:
        return f"_{next(self._numbers)}"

    def _statement(self, node: Node) -> Any:
        example = node.meta.get("example")
        look = example if isinstance(example, tuple) else ()
        if node.op == "placeholder":
            return Term.of(self._parameter(node.target), *look)
        if node.target is unpack:
            names = [self._variable() for _ in range(node.args[1])]
            if names:
                self._lines.append(f"{', '.join(names)}, = {self._terms[node.args[0]]}")
            return names
        if node.target is operator.getitem and isinstance(names := self._terms[node.args[0]], list):
            return Term.of(names[node.args[1]], *look)
        name = self._variable()
        self._lines.append(f"{name} = {self._expression(node)}")
        return Term.of(name, *look)

    def _expression(self, node: Node) -> str:
        if node.op == "get_attr":
            return self._member(node.target)
        args, kwargs = self._with_terms((node.args, node.kwargs))
        if node.op == "call_method":
            return op(node.target, *args)
        if node.target is operator.getitem:
            return f"{args[0]}[{literal(args[1])}]"
        if node.target in _ON_INTS:
            return op(_ON_INTS[node.target], *args)
        if "call" not in node.meta:
            owner = getattr(node.target, "__self__", node.target)
            raise unsaveable(f"a call of the Python code of {getattr(owner, '__name__', owner)}")
        return spell(node.meta["call"], self._with_terms(node.meta["call"].arguments), args, kwargs)

    def _member(self, path: str) -> str:
        if self._kept is not None and path.partition(".")[0] not in self._kept:
            return self._constant(operator.attrgetter(path)(self._module))
        text = "self"
        for part in path.split("."):
            text = f"{text}.{part}" if _is_name(part) else f"getattr({text}, {quoted(part)})"
        return text

    def _constant(self, tensor: Tensor) -> Term:
        place = next((place for place, known in enumerate(self._constants) if known is tensor), len(self._constants))
        self._constants[place : place + 1] = [tensor]
        return Term.of(f"CONSTANTS.c{place}", tensor.dtype, tensor.ndim)

    def _with_terms(self, value: Any) -> Any:
        def term(leaf: Any) -> Any:
            return (
                self._terms[leaf]
                if isinstance(leaf, Node)
                else self._constant(leaf)
                if isinstance(leaf, Tensor)
                else leaf
            )

        return map_aggregate(value, term)


def method_source(
    trace: Trace, module: Module | None, name: str = "forward", kept: Container[str] | None = None
) -> str:
    """A method of the module in TorchScript, or without one a function."""
    return _Method(module, [], kept).source(trace, name, [] if module is None else ["self"])


class _Classes:
    """Each module gets a class of its own, since that declares its members."""

    def __init__(self, root: Module, kept: Container[str] | None) -> None:
        self.records: dict[str, bytes] = {"version": _VERSION}
        self.constants: list[Tensor] = []
        self._root, self._kept = root, kept
        self._names: dict[Module, str] = {}

    def members(self, module: Module) -> tuple[dict[str, Any], ...]:
        is_whole = self._kept is None or module is not self._root
        return tuple(
            {name: value for name, value in table.items() if value is not None and (is_whole or name in self._kept)}  # type: ignore[operator]
            for table in (module._parameters, module._buffers, module._modules)
        )

    def declare(self, module: Module, traces: dict[str, Trace]) -> str:
        """Writes the class, unless that is done, and gives its name."""
        if module in self._names:
            return self._names[module]
        short = re.sub(r"\W|^(?=\d)", "_", getattr(module, "original_name", module._get_name()), flags=re.ASCII)
        package = f"__torch__.___torch_mangle_{len(self._names)}"
        name = self._names[module] = f"{package}.{short}"
        parameters, buffers, children = self.members(module)
        types = {**dict.fromkeys((*parameters, *buffers), "Tensor"), "training": "bool"}
        types |= {key: self.declare(child, {}) for key, child in children.items()}
        lines = [f"class {short}(Module):"]
        for key, table in (("__parameters__", parameters), ("__buffers__", buffers)):
            lines.append(f"{key} = [{''.join(f'{quoted(member)}, ' for member in table)}]")
        lines += [f"{k} : {t}" if _is_name(k) else f"__annotations__[{quoted(k)}] = {t}" for k, t in types.items()]
        for method, trace in traces.items():
            lines += _Method(module, self.constants, self._kept).source(trace, method, [f"self: {name}"]).splitlines()
        self.records[f"code/{package.replace('.', '/')}.py"] = ("\n  ".join(lines) + "\n").encode()
        return name

    def instance(self, module: Module, program: Program, made: dict[Module, ScriptModule]) -> ScriptModule:
        if module not in made:
            cls = program.definitions[self._names[module]]
            assert isinstance(cls, Class)
            twin = made[module] = ScriptModule._empty(program, cls)
            parameters, buffers, children = self.members(module)
            twin._write("training", module.training)
            for name, value in (parameters | buffers).items():
                twin._write(name, value)
            for name, child in children.items():
                twin._write(name, self.instance(child, program, made))
        return made[module]


def as_archive(module: Module, traces: dict[str, Trace], kept: Container[str] | None = None) -> ScriptModule:
    """The module as `jit.load` would give it, on the same tensors. With `kept`, other members become constants."""
    classes = _Classes(module, kept)
    classes.declare(module, traces)
    program = Program(classes.records)
    program.constants = tuple(classes.constants)
    return classes.instance(module, program, {})
