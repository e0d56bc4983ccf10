"""Write programs in Python's own syntax.

b = Builder()
x = b.let("x", Data.of([1.0, 2.0], requires_grad=True))
b.do((x * x).sum().backward())
b.observe("grad", x.grad)
program = b.program()
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .program import (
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
    Program,
    Rule,
    Step,
    Survey,
    Try,
    Var,
    With,
)
from .symptoms import Symptom
from .tensors import Data


class Sym:
    """An expression under construction: attributes, calls, indexing and operators give larger ones."""

    __slots__ = ("_expr",)
    __array_ufunc__ = None

    def __init__(self, expr: Any) -> None:
        self._expr = lift(expr)

    def __getattr__(self, name: str) -> Any:
        expr = self._expr
        if isinstance(expr, Lib):
            return Sym(Lib(f"{expr.path}.{name}".lstrip("."), expr.package))
        if isinstance(expr, Host):
            return Sym(Host(f"{expr.path}.{name}".lstrip(".")))
        return Sym(Attr(expr, name))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return Sym(Call(self._expr, lift(args), lift(kwargs)))

    def __getitem__(self, key: Any) -> Any:
        return Sym(Operator("getitem", (self._expr, lift(key))))

    def __bool__(self) -> bool:
        raise TypeError("an expression has no value until its program runs")

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("an expression cannot be unpacked: index it, or use Builder.loop")


def _operator(name: str, reflected: bool = False) -> Callable[..., Sym]:
    return lambda *operands: Sym(Operator(name, lift(operands[::-1] if reflected else operands)))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and_", "or_", "xor"):
    setattr(Sym, f"__{_name.rstrip('_')}__", _operator(_name))
    setattr(Sym, f"__r{_name.rstrip('_')}__", _operator(_name, reflected=True))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "invert", "lshift", "rshift"):
    setattr(Sym, f"__{_name}__", _operator(_name))


def lift(value: Any) -> Expr:
    """`value` as an expression. NumPy arrays become tensors, and NumPy scalars Python's."""
    kind = type(value)
    if kind is Sym:
        return value._expr
    if kind is tuple or kind is list:
        return kind([lift(item) for item in value])
    if kind is dict:
        return {key: lift(item) for key, item in value.items()}
    if kind is slice:
        return slice(lift(value.start), lift(value.stop), lift(value.step))
    if kind is np.ndarray:
        return Data.of(value)
    return value.item() if isinstance(value, np.generic) else value


torch: Any = Sym(Lib(""))
host: Any = Sym(Host(""))


def same(first: Any, second: Any) -> Any:
    """`first is second`."""
    return Sym(Operator("is_", lift((first, second))))


def probe(name: str, *args: Any) -> Any:
    """One of the questions in `probes.py`."""
    return Sym(Probe(name, lift(args)))


class Builder:
    """Collects steps. Name variables as a script would, since a finding prints as one."""

    def __init__(self) -> None:
        self._steps: list[Step] = []

    def program(self) -> Program:
        return Program(tuple(self._steps))

    def add(self, *steps: Step) -> None:
        self._steps.extend(steps)

    def let(self, name: str, value: Any) -> Any:
        self.add(Let(name, lift(value)))
        return Sym(Var(name))

    def do(self, value: Any) -> None:
        self.add(Let(None, lift(value)))

    def assign(self, place: Any, value: Any) -> None:
        """`b.assign(x.grad, y)` or `b.assign(x[0], y)`."""
        self.add(Assign(lift(place), lift(value)))

    def delete(self, place: Any) -> None:
        self.add(Delete(lift(place)))

    def collect(self) -> None:
        """Run the cycle collector."""
        self.do(host.gc.collect())

    def observe(self, label: str, value: Any, rule: Rule | None = None) -> None:
        self.add(Observe(label, lift(value), rule))

    def survey(self, without: tuple[Symptom, ...] = ()) -> None:
        """Observe every tensor in scope. Use it at the top level only."""
        self.add(Survey(without))

    @contextmanager
    def attempt(self, label: str, *, warnings: bool = False) -> Iterator[None]:
        """Steps that may be refused; the exception's type is observed."""
        with self._block(lambda body: Try(label, body, warnings)):
            yield

    @contextmanager
    def within(self, context: Any) -> Iterator[None]:
        """Steps under a context manager, such as `torch.no_grad()`."""
        with self._block(lambda body: With(lift(context), body)):
            yield

    @contextmanager
    def loop(self, name: str, iterable: Any) -> Iterator[Any]:
        """Steps for each item of an iterable, or a number of times."""
        items = host.range(iterable) if isinstance(iterable, int) else iterable
        with self._block(lambda body: For(name, lift(items), body)):
            yield Sym(Var(name))

    def function(self, name: str, parameters: tuple[str, ...], write: Callable[..., Any]) -> Any:
        """Define a function. `write` gets its parameters, adds its steps to this builder and returns its result."""
        result = None
        with self._block(lambda body: Let(name, Function(parameters, body, lift(result)))):
            result = write(*[Sym(Var(parameter)) for parameter in parameters])
        return Sym(Var(name))

    @contextmanager
    def _block(self, close: Callable[[tuple[Step, ...]], Step]) -> Iterator[None]:
        outer, self._steps = self._steps, []
        try:
            yield
        finally:
            body, self._steps = tuple(self._steps), outer
        self.add(close(body))
