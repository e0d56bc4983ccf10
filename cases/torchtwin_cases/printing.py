"""Programs as Python source."""

from __future__ import annotations

import builtins
import keyword
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .program import (
    FULL_SEEDS,
    Assign,
    Attr,
    Call,
    Delete,
    Expr,
    For,
    Function,
    Host,
    Let,
    Lib,
    Observe,
    Operator,
    Probe,
    Step,
    Try,
    Var,
    With,
)
from .tensors import Data, Recipe, dense_strides

INDENT = "    "

_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@",
    "and_": "&", "or_": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=", "is_": "is", "is_not": "is not",
}  # fmt: skip
_PREFIX = {"neg": "-", "pos": "+", "invert": "~", "not_": "not "}
_DEFAULT_DTYPES = ("float32", "int64", "bool", "complex64")

# A probe's source, given that of its arguments, and the modules that it needs.
_PROBES = {
    "version": ('getattr({0}, "_version", None)', ()),
    "attribute": ("getattr({0}, {1}, None)", ()),
    "numpy": ("numpy.array({0}.tolist())", ("numpy",)),
    "identities": ("[a is b is not None for a, b in itertools.combinations({0}.values(), 2)]", ("itertools",)),
    "aliases": (
        "[a == b for a, b in itertools.combinations([t.untyped_storage().data_ptr() for v in {0}.values() "
        "for t in (v if isinstance(v, (list, tuple)) else [v]) if t is not None], 2)]",
        ("itertools",),
    ),
    "live_tensors": ("sum(issubclass(type(o), torch.Tensor) for o in gc.get_objects())", ("gc",)),
    "native_bytes": ("sum(mallinfo().counts[4:8:3])", ("ctypes",)),
}
_MALLINFO = (
    "mallinfo = ctypes.CDLL(None).mallinfo2",
    'mallinfo.restype = type("Info", (ctypes.Structure,), {"_fields_": [("counts", ctypes.c_size_t * 10)]})',
)
_UPSTREAM = (
    "torch.tensor(numpy.resize((((r := numpy.random.RandomState({1})).randint(4, 33, 2042) * r.choice([-1, 1], 2042)"
    "{digits}) / 16).view(complex), {0}.shape).astype(complex if {0}.is_complex() else float)).to({0}.dtype)"
)


class Printer:
    """Prints steps in which the library is called `torch`, and gathers the modules that they need.

    `report(label, source)` gives the lines that stand for an observation.
    """

    def __init__(self, report: Callable[[str, str], list[str]]) -> None:
        self.imports: set[str] = set()
        self.definitions: tuple[str, ...] = ()  # lines that must come before the steps
        self.report = report
        self.explicit_dtypes = False  # for a program that changes the default
        self._hoisted: list[str] = []
        self._functions = 0

    def block(self, steps: tuple[Step, ...]) -> list[str]:
        """The indented lines of a block."""
        outer, lines = self._hoisted, []
        for step in steps:
            self._hoisted = []
            own = self._step(step)
            lines += self._hoisted + own
        self._hoisted = outer
        return [INDENT + line for line in lines or ["pass"]]

    def _step(self, step: Step) -> list[str]:
        match step:
            case Let(str(name), Function() as function):
                return self._define(name, function)
            case Let(name, value):
                return [(f"{name} = " if name is not None else "") + self.expression(value)]
            case Assign(place, value):
                return [f"{self.expression(place)} = {self.expression(value)}"]
            case Delete(place):
                return [f"del {self.expression(place)}"]
            case Observe(label, value):
                return self.report(label, self.operand(value))
            case With(context, body):
                return [f"with {self.expression(context)}:", *self.block(body)]
            case For(name, iterable, body):
                return [f"for {name} in {self.expression(iterable)}:", *self.block(body)]
            case Try():
                return self._attempt(step)
        return []

    def _attempt(self, step: Try) -> list[str]:
        body = self.block(step.body)
        if raised := self.report(step.label, "type(error).__name__"):
            lines = ["try:", *body, "except Exception as error:", *(INDENT + line for line in raised)]
            if (fine := self.report(step.label, "None")) != ["return None"]:
                lines += ["else:", *(INDENT + line for line in fine)]
        else:
            self.imports.add("contextlib")
            lines = ["with contextlib.suppress(Exception):", *body]
        if step.warnings and (warned := self.report(f"{step.label} warnings", "[w.category.__name__ for w in given]")):
            self.imports.add("warnings")
            inner = ['warnings.simplefilter("always")', *lines]
            lines = ["with warnings.catch_warnings(record=True) as given:", *(INDENT + x for x in inner), *warned]
        return lines

    def _define(self, name: str, function: Function) -> list[str]:
        body = self.block(function.body) if function.body else []
        return [
            f"def {name}({', '.join(function.parameters)}):",
            *body,
            f"{INDENT}return {self.expression(function.result)}",
        ]

    def operand(self, expr: Expr) -> str:
        """The source of an expression, in parentheses unless it binds as tightly as a call."""
        text = self.expression(expr)
        loose = type(expr) is Operator and (expr.name in _INFIX or expr.name in _PREFIX)
        return (
            f"({text})"
            if loose or text.startswith(("-", "lambda")) or (type(expr) is Probe and " == " in text)
            else text
        )

    def expression(self, expr: Expr) -> str:
        match expr:
            case Var(name):
                return name
            case Lib(path, package):
                return f"{package}.{path}".rstrip(".")
            case Host(path):
                if not hasattr(builtins, module := path.partition(".")[0]):
                    self.imports.add(module)
                return path
            case Data():
                return self._tensor(expr)
            case Attr(owner, name):
                return f"{self.operand(owner)}.{name}"
            case Call(function, args, kwargs):
                return f"{self.operand(function)}({', '.join([*map(self.expression, args), *self._keywords(kwargs)])})"
            case Operator():
                return self._operator(expr)
            case Probe():
                return self._probe(expr)
            case Function(parameters, (), result):
                return f"lambda {', '.join(parameters)}".rstrip() + f": {self.expression(result)}"
            case Function():
                self._functions += 1
                self._hoisted += self._define(name := f"function{self._functions}", expr)
                return name
        return self._literal(expr)

    def _keywords(self, kwargs: dict[str, Expr]) -> list[str]:
        return [
            f"**{self.expression({name: value})}" if keyword.iskeyword(name) else f"{name}={self.expression(value)}"
            for name, value in kwargs.items()
        ]

    def _operator(self, expr: Operator) -> str:
        if expr.name == "getitem":
            owner, key = expr.operands
            keys = key if type(key) is tuple and len(key) > 1 else (key,)
            return f"{self.operand(owner)}[{', '.join(map(self._key, keys))}]"
        if expr.name in _INFIX:
            return f" {_INFIX[expr.name]} ".join(map(self.operand, expr.operands))
        if expr.name in _PREFIX:
            return _PREFIX[expr.name] + self.operand(expr.operands[0])
        return self.expression(Call(Host(f"operator.{expr.name}"), expr.operands))

    def _key(self, key: Expr) -> str:
        if type(key) is not slice:
            return self.expression(key)
        bounds = ["" if bound is None else self.expression(bound) for bound in (key.start, key.stop, key.step)]
        return ":".join(bounds if bounds[2] else bounds[:2])

    def _probe(self, expr: Probe) -> str:
        if expr.name == "aliases" and len(expr.args[0]) == 2 and None not in expr.args[0].values():
            return " == ".join(f"{self.operand(one)}.untyped_storage().data_ptr()" for one in expr.args[0].values())
        arguments = [self.operand(argument) for argument in expr.args]
        if expr.name == "upstream" and expr.args[2:] in ((), (None,)):
            self.imports.add("numpy")
            is_full = any(expr.args[1] in seeds for seeds in FULL_SEEDS.values())
            return _UPSTREAM.format(*arguments, digits=" + r.random(2042)" if is_full else "")
        if expr.name not in _PROBES:
            self.imports.add("torchtwin_cases.probes")
            return f"torchtwin_cases.probes.{expr.name}({', '.join(['torchtwin_cases.Adapter(torch)', *arguments])})"
        template, modules = _PROBES[expr.name]
        self.imports.update(modules)
        self.definitions = _MALLINFO if expr.name == "native_bytes" else self.definitions
        return template.format(*arguments)

    def _literal(self, value: Any) -> str:
        kind = type(value)
        if kind is list:
            return f"[{', '.join(map(self.expression, value))}]"
        if kind is tuple:
            return f"({', '.join(map(self.expression, value))}{',' * (len(value) == 1)})"
        if kind is dict:
            return "{" + ", ".join(f"{key!r}: {self.expression(item)}" for key, item in value.items()) + "}"
        if kind is slice:
            return f"slice{self.expression((value.start, value.stop, value.step))}"
        if kind is float and not math.isfinite(value):
            self.imports.add("math")
            return repr(value).replace("inf", "math.inf").replace("nan", "math.nan")
        if kind is complex:
            return f"complex{self.expression((value.real, value.imag))}"
        return "..." if value is ... else repr(value)

    def _tensor(self, data: Data) -> str:
        dtype = f", dtype=torch.{data.dtype}" * (self.explicit_dtypes or data.dtype not in _DEFAULT_DTYPES)
        if isinstance(data.storage, Recipe):
            text = f"torch.tensor({self._recipe(data.storage, data.dtype)}, dtype=torch.{data.dtype})"
            text += f".reshape{data.shape}" * (data.strides is None and len(data.shape) != 1)
        elif data.strides is not None:
            text = f"torch.tensor({self._elements(data.flat())}{dtype})"
        elif data.numel:
            text = f"torch.tensor({self._elements(data.array())}{dtype}"
            return text + ", requires_grad=True" * data.requires_grad + ")"
        else:
            text = f"torch.empty({data.shape}, dtype=torch.{data.dtype})"
        if data.offset and data.numel and data.strides == dense_strides(data.shape):
            # Ports agree on a slice, and not on whether the offset of `as_strided` counts bytes.
            text += f"[{data.offset}:{data.offset + data.numel}].reshape({data.shape})"
        elif data.strides is not None:
            text += f".as_strided({data.shape}, {data.strides}, {data.offset})"
        text += ".detach()" * (data.requires_grad and data.strides is not None)
        return text + ".requires_grad_()" * data.requires_grad

    def _recipe(self, recipe: Recipe, dtype: str) -> str:
        self.imports.add("numpy")
        count = recipe.count * (2 if "complex" in dtype else 1)
        draws = f"numpy.random.RandomState({recipe.seed}).uniform({recipe.low}, {recipe.high}, {count})"
        if "complex" in dtype:
            return f"{draws}.view(complex)"
        if dtype == "float16":  # PyTorch would round twice, by way of float32
            return f'{draws}.astype("float16")'
        return draws if "float" in dtype else f"numpy.floor({draws})"

    def _elements(self, array: np.ndarray) -> str:
        if array.dtype.kind in "fc":  # the shortest digits that give the same value in the array's own precision
            kind = complex if array.dtype.kind == "c" else float
            array = np.array([kind(str(item)) for item in array.flat]).reshape(array.shape)
        return self.expression(array.tolist())
