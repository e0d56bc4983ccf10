"""Runs TorchScript. On its first call a function's syntax tree becomes a tree of closures over a dict of variables.

Python's own attribute lookup is never applied to a value on the code's behalf: an attribute is a declared field of a
script object, and a call goes to the archive's own functions or through the tables of `_operators`.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from torchtwin import Tensor, int64

from . import _operators
from ._source import Class, EnumMember, Function, Program, dotted, split_type, unknown

Variables: TypeAlias = dict[str, Any]
Evaluate: TypeAlias = Callable[[Variables], Any]

_LITERALS = {"inf": math.inf, "nan": math.nan, "infj": complex(0, math.inf), "nanj": complex(0, math.nan)}
_ARITHMETIC = {f"torch.{name}" for name in ("add", "sub", "rsub", "mul", "div", "floor_divide", "remainder")}
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "int": int,
    "float": float,
    "bool": bool,
    "complex": complex,
    "str": str,
}
_PYTHON_TYPES: dict[str, Any] = {
    **_CONVERSIONS,
    **{"Tensor": Tensor, "NoneType": type(None), "number": int | float | complex, "Any": object},
    **{"List": list, "list": list, "Tuple": tuple, "tuple": tuple, "Dict": dict, "dict": dict},
}


class Instance:
    """An object of one of the archive's classes."""

    _program: Program
    _class: Class
    _values: dict[str, Any]

    def __init__(self, program: Program, cls: Class) -> None:
        vars(self).update(_program=program, _class=cls, _values={})

    def _read(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        if name in self._class.constants:
            return evaluate(self._program, self._class.constants[name])
        raise RuntimeError(f"TorchScript: {self._class.name} has no attribute {name!r}")

    def _write(self, name: str, value: Any) -> None:
        self._values[name] = value

    def _run(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if method not in self._class.methods:
            raise RuntimeError(f"TorchScript: {self._class.name} has no method {method!r}")
        return call(self._program, self._class.methods[method], self, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        cls = vars(self).get("_class")
        if cls is not None and name in cls.fields:
            return self._read(name)
        if cls is not None and name in cls.methods and not name.startswith("__"):
            return functools.partial(self._run, name)
        raise AttributeError(f"the script object has no attribute {name!r}")


def call(program: Program, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    if function.compiled is None:
        function.compiled = _Translator(program).function(function)
    return function.compiled(*args, **kwargs)


def evaluate(program: Program, expression: ast.expr) -> Any:
    return _Translator(program).expression(expression)({})


def has_type(value: Any, annotation: ast.expr | None) -> bool:
    """Whether a value is of a TorchScript type."""
    if isinstance(annotation, ast.Tuple):
        return any(has_type(value, option) for option in annotation.elts)
    head, inner = split_type(annotation)
    if head in ("Optional", "Union"):
        return (head == "Optional" and value is None) or any(has_type(value, option) for option in inner)
    if head.startswith("__torch__."):
        if isinstance(value, tuple):
            return type(value).__name__ == head.rpartition(".")[2]
        return head == (value._class.name if isinstance(value, Instance) else getattr(value, "owner", None))
    if not isinstance(value, _PYTHON_TYPES.get(head, ())) or (head == "int" and isinstance(value, bool)):
        return False
    if head == "Tuple":
        return len(value) == len(inner) and all(map(has_type, value, inner))
    if head == "Dict":
        return all(has_type(key, inner[0]) and has_type(item, inner[1]) for key, item in value.items())
    return head != "List" or all(has_type(item, inner[0]) for item in value)


def _attribute(value: Any, name: str) -> Any:
    if isinstance(value, Instance):
        return value._read(name)
    if isinstance(value, EnumMember) and name in ("name", "value"):
        return getattr(value, name)
    if isinstance(value, tuple) and name in (fields := getattr(value, "_fields", ())):
        return value[fields.index(name)]
    raise RuntimeError(f"TorchScript: code may not read {name!r} of a {type(value).__name__}")


def _set_attribute(target: Any, name: str, value: Any) -> None:
    if not (isinstance(target, Instance) and name in target._class.fields):
        raise RuntimeError(f"TorchScript: code may not set {name!r} of a {type(target).__name__}")
    target._write(name, value)


def _call_method(target: Any, name: str, args: Sequence[Any], kwargs: Variables) -> Any:
    if isinstance(target, Instance):
        return target._run(name, *args, **kwargs)
    return _operators.find(f"torch.{name}")(target, *args, **kwargs)


def _text(literal: str) -> str:
    """Strings are written as escaped UTF-8 bytes, which Python's parser takes for Latin-1."""
    try:
        return literal.encode("latin-1").decode()
    except UnicodeError:
        return literal


class _Translator:
    """Turns syntax into closures. A statement's closure gives None, or a 1-tuple of the value to return."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def function(self, function: Function) -> Callable[..., Any]:
        signature = function.tree.args
        if signature.vararg or signature.kwarg or signature.posonlyargs or function.tree.decorator_list:
            raise unknown(function.tree)
        positional = [parameter.arg for parameter in signature.args]
        names = positional + [parameter.arg for parameter in signature.kwonlyargs]
        given = (
            *zip(reversed(signature.args), reversed(signature.defaults)),
            *zip(signature.kwonlyargs, signature.kw_defaults),
        )
        defaults = {parameter.arg: self.expression(value) for parameter, value in given if value is not None}
        body = self._block(function.tree.body)

        def run(*args: Any, **kwargs: Any) -> Any:
            variables = dict(zip(positional, args))
            if len(args) > len(positional):
                raise RuntimeError(f"{function.name}: takes at most {len(positional)} arguments, but got {len(args)}")
            for name in names[len(args) :]:
                if name not in kwargs and name not in defaults:
                    raise RuntimeError(f"{function.name}: the argument {name!r} is missing")
                variables[name] = kwargs.pop(name) if name in kwargs else defaults[name]({})
            if kwargs:
                raise RuntimeError(f"{function.name}: the argument {next(iter(kwargs))!r} is unknown or given twice")
            returned = body(variables)
            return returned[0] if returned else None

        return run

    def _block(self, nodes: list[ast.stmt]) -> Evaluate:
        statements = [self._statement(node) for node in nodes if not isinstance(node, ast.Pass)]

        def block(variables: Variables) -> Any:
            for statement in statements:
                if returned := statement(variables):
                    return returned
            return None

        return block

    def _statement(self, node: ast.stmt) -> Evaluate:
        match node:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                store, compute = self._target(target), self.expression(value)
                return lambda variables: store(variables, compute(variables))
            case ast.Expr(value):
                return self._statement(ast.Assign([ast.Name("")], value))
            case ast.Return(result):
                compute = self.expression(result or ast.Constant(None))
                return lambda variables: (compute(variables),)
            case ast.If(test, body, orelse):
                holds, then, otherwise = self.expression(test), self._block(body), self._block(orelse)
                return lambda variables: then(variables) if holds(variables) else otherwise(variables)
            case ast.For(target, items, body, []):
                return self._loop(self._target(target), self.expression(items), self._block(body))
            case ast.While(test, body, []):
                holds = self.expression(test)
                return self._loop(
                    self._target(ast.Name("")),
                    lambda variables: iter(lambda: bool(holds(variables)), False),
                    self._block(body),
                )
            case ast.With(managers, body):
                return self._with(managers, self._block(body))
        raise unknown(node)

    def _loop(self, store: Callable[[Variables, Any], None], items: Evaluate, body: Evaluate) -> Evaluate:
        def loop(variables: Variables) -> Any:
            for item in items(variables):
                store(variables, item)
                if returned := body(variables):
                    return returned
            return None

        return loop

    def _with(self, items: list[ast.withitem], body: Evaluate) -> Evaluate:
        managers = [(self.expression(i.context_expr), self._target(i.optional_vars or ast.Name(""))) for i in items]

        def within(variables: Variables) -> Any:
            with contextlib.ExitStack() as exits:
                for compute, store in managers:
                    manager = compute(variables)
                    store(variables, _call_method(manager, "__enter__", (), {}))
                    exits.callback(_call_method, manager, "__exit__", (None, None, None), {})
                return body(variables)

        return within

    def _target(self, node: ast.expr) -> Callable[[Variables, Any], None]:
        match node:
            case ast.Name(name):
                return lambda variables, value: variables.__setitem__(name, value)
            case ast.Attribute(owner, name):
                compute = self.expression(owner)
                return lambda variables, value: _set_attribute(compute(variables), name, value)
            case ast.Tuple(targets):
                stores = [self._target(target) for target in targets]

                def unpack(variables: Variables, values: Any) -> None:
                    if len(values) != len(stores):
                        raise RuntimeError(f"TorchScript: expected {len(stores)} values, but got {len(values)}")
                    for store, value in zip(stores, values):
                        store(variables, value)

                return unpack
        raise unknown(node)

    def expression(self, node: ast.expr) -> Evaluate:
        match node:
            case ast.Constant(value):
                literal = _text(value) if isinstance(value, str) else value
                return lambda variables: literal
            case ast.Name(name):
                return lambda variables: variables[name] if name in variables else self._global(name)
            case ast.Attribute() if dotted(node).startswith(("__torch__.", "CONSTANTS.")):
                path = dotted(node)
                return lambda variables: self._global(path)
            case ast.Attribute(owner, name):
                compute = self.expression(owner)
                return lambda variables: _attribute(compute(variables), name)
            case ast.List(items):
                return self._each(items)
            case ast.Tuple(items):
                each = self._each(items)
                return lambda variables: tuple(each(variables))
            case ast.Dict(keys, values) if all(keys):
                each, each_value = self._each([key for key in keys if key]), self._each(values)
                return lambda variables: dict(zip(each(variables), each_value(variables)))
            case ast.Subscript(owner, index):
                return self._apply(_operators.find("torch.__getitem__"), [owner, index])
            case ast.UnaryOp(_, operand):
                return self._apply(_operators.find("torch.neg"), [operand])
            case ast.BinOp(left, sign, right):  # Only complex literals are written so.
                return self._apply(
                    _operators.find("torch.add" if isinstance(sign, ast.Add) else "torch.sub"), [left, right]
                )
            case ast.Call():
                return self._call(node)
        raise unknown(node)

    def _each(self, nodes: Sequence[ast.expr]) -> Callable[[Variables], list[Any]]:
        parts = [self.expression(node) for node in nodes]
        return lambda variables: [part(variables) for part in parts]

    def _apply(
        self, function: Callable[..., Any], args: Sequence[ast.expr], keywords: Sequence[ast.keyword] = ()
    ) -> Evaluate:
        each = self._each(args)
        if not keywords:
            return lambda variables: function(*each(variables))
        named = {keyword.arg or "": self.expression(keyword.value) for keyword in keywords}
        return lambda variables: function(*each(variables), **{name: part(variables) for name, part in named.items()})

    def _call(self, node: ast.Call) -> Evaluate:
        path = dotted(node.func)
        match path, node.args:
            case "uninitialized", _:
                return lambda variables: None
            case "unchecked_cast", [_, value]:
                return self.expression(value)
            case "annotate", [annotation, value]:
                # Traced code turns tensors into numbers this way.
                convert = _CONVERSIONS.get(dotted(annotation), Tensor.item if dotted(annotation) == "number" else None)
                if convert is None:
                    return self.expression(value)
                return self._apply(lambda item: convert(item) if isinstance(item, Tensor) else item, [value])
            case "isinstance", [value, annotation]:
                return self._apply(lambda item: has_type(item, annotation), [value])
            case "getattr", [owner, ast.Constant(str(name))]:
                return self.expression(ast.Attribute(owner, _text(name)))
            case "setattr", [_, ast.Constant(str()), _]:
                return self._apply(_set_attribute, node.args)
            case "range", _:
                return self._apply(range, node.args)
            case "fork", _:  # The work is done at once, so a future is just its value.
                return self._apply(self._invoke, node.args, node.keywords)
        if path in _ARITHMETIC:
            parts = [self._as_new_scalar(arg) for arg in node.args]
            return self._apply(_operators.find(path), parts, node.keywords)
        if path in _CONVERSIONS:
            return self._apply(_CONVERSIONS[path], node.args)
        if path.startswith(("torch.", "ops.")) or path in ("print", "sorted"):
            return self._apply(_operators.find(path), node.args, node.keywords)
        if path.startswith("__torch__.") and path.endswith(".__new__"):
            return self._apply(self._new, node.args)
        if isinstance(node.func, ast.Attribute) and not path.startswith("__torch__."):
            method = node.func.attr
            return self._apply(
                lambda target, /, *args, **kwargs: _call_method(target, method, args, kwargs),
                [node.func.value, *node.args],
                node.keywords,
            )
        return self._apply(self._invoke, [node.func, *node.args], node.keywords)

    def _as_new_scalar(self, node: ast.expr) -> ast.expr:
        """Traced code computes sizes with 0-dim constants. Made by the call itself, they are known to be fixed."""
        constant = self._global(path) if (path := dotted(node)).startswith("CONSTANTS.") else None
        if not (isinstance(constant, Tensor) and constant.ndim == 0 and constant.dtype is int64):
            return node
        return ast.parse(f"ops.prim.NumToTensor({constant.item()})", mode="eval").body

    def _new(self, cls: Any) -> Instance:
        if not isinstance(cls, Class):
            raise RuntimeError(f"TorchScript: code may not instantiate a {type(cls).__name__}")
        return Instance(self._program, cls)

    def _invoke(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(callee, Function):
            return call(self._program, callee, *args, **kwargs)
        if isinstance(callee, Class) and callee.tuple_type is not None:
            return callee.tuple_type(*args, **kwargs)
        raise RuntimeError(f"TorchScript: code may not call a {type(callee).__name__}")

    def _global(self, path: str) -> Any:
        program = self._program
        if path in program.definitions:
            return program.definitions[path]
        if path in _LITERALS:
            return _LITERALS[path]
        owner, _, name = path.rpartition(".")
        if owner == "CONSTANTS" and name[1:].isdecimal() and int(name[1:]) < len(program.constants):
            return program.constants[int(name[1:])]
        cls = program.definitions.get(owner)
        if isinstance(cls, Class) and cls.base == "Enum" and name in cls.constants:
            return cls.members()[name]
        raise RuntimeError(f"TorchScript: the archive does not define {path!r}")
