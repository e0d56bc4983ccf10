"""Runs a program against a library."""

from __future__ import annotations

import gc
import warnings
from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np

from ..observations import End, Fields, Observation, Outcome, Raised, Unobserved
from ..program import (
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
from ..tensors import Data, TensorValue
from .adapter import Adapter, Unsupported
from .probes import PROBES
from .survey import Surveyor

Scope = MutableMapping[str, Any]

_LITERALS = frozenset({type(None), bool, int, float, complex, str, bytes})


class UnboundVariable(Exception):
    """A program used a variable that it had not bound."""


def run(program: Program, adapter: Adapter) -> Outcome:
    """Run `program`. What the library raises is part of the outcome."""
    return adapter.run(program, _Interpreter(adapter).run)


class _Interpreter:
    """It keeps no reference to a value but the program's own variables, so that lifetimes are the library's."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.observations: list[Observation] = []
        self.step = 0
        self.surveyor = Surveyor(adapter)

    def run(self, program: Program) -> Outcome:
        scope: Scope = {}
        self.observations = []
        try:
            for self.step, step in enumerate(program.steps):
                _STEPS[type(step)](self, step, scope)
        except Exception as error:
            end: End = "unsupported" if isinstance(error, Unsupported) else "raised"
            return Outcome(tuple(self.observations), end, Raised.of(error), self.step)
        finally:
            scope.clear()
            gc.enable()
        return Outcome(tuple(self.observations))

    def block(self, steps: tuple[Step, ...], scope: Scope) -> None:
        for step in steps:
            _STEPS[type(step)](self, step, scope)

    def evaluate(self, expr: Expr, scope: Scope) -> Any:
        evaluator = _EXPRESSIONS.get(type(expr))
        return expr if evaluator is None else evaluator(self, expr, scope)

    def each(self, exprs: Any, scope: Scope) -> list[Any]:
        return [self.evaluate(expr, scope) for expr in exprs]

    def variable(self, expr: Var, scope: Scope) -> Any:
        if expr.name not in scope:
            raise UnboundVariable(expr.name)
        return scope[expr.name]

    def mapping(self, expr: dict[Any, Expr], scope: Scope) -> dict[Any, Any]:
        return {key: self.evaluate(value, scope) for key, value in expr.items()}

    def call(self, expr: Call, scope: Scope) -> Any:
        function = self.evaluate(expr.function, scope)
        return self.adapter.call(function, self.each(expr.args, scope), self.mapping(expr.kwargs, scope))

    def operate(self, expr: Operator, scope: Scope) -> Any:
        operands = self.each(expr.operands, scope)
        if self.adapter.unobservable and any(type(operand) is Unobserved for operand in operands):
            return Unobserved()
        return self.adapter.operate(expr.name, operands)

    def probe(self, expr: Probe, scope: Scope) -> Any:
        if expr.name in self.adapter.unobservable:
            return Unobserved()
        return PROBES[expr.name](self.adapter, *self.each(expr.args, scope))

    def function(self, expr: Function, scope: Scope) -> Callable[..., Any]:
        def nested(*args: Any) -> Any:
            if len(args) != len(expr.parameters):
                raise TypeError(f"a function of {len(expr.parameters)} parameters got {len(args)} arguments")
            inner = ChainMap(dict(zip(expr.parameters, args)), scope)
            self.block(expr.body, inner)
            return self.evaluate(expr.result, inner)

        return nested

    def let(self, step: Let, scope: Scope) -> None:
        value = self.evaluate(step.value, scope)
        if step.name is not None:
            scope[step.name] = value

    def assign(self, step: Assign, scope: Scope) -> None:
        value, place = self.evaluate(step.value, scope), step.place
        if isinstance(place, Attr):
            self.adapter.set_attribute(self.evaluate(place.owner, scope), place.name, value)
        else:
            self.adapter.operate("setitem", [*self.each(place.operands, scope), value])

    def delete(self, step: Delete, scope: Scope) -> None:
        place = step.place
        if isinstance(place, Var):
            self.variable(place, scope)
            del scope[place.name]
        elif isinstance(place, Attr):
            delattr(self.evaluate(place.owner, scope), place.name)
        else:
            self.adapter.operate("delitem", self.each(place.operands, scope))

    def observe(self, step: Observe, scope: Scope) -> None:
        rule = step.rule
        if rule is not None and rule.symptom in self.adapter.unobservable:
            self.record(step.label, Unobserved(), rule)
        else:
            values = rule is None or rule.kind != "metadata"
            self.record(step.label, self.snapshot(self.evaluate(step.value, scope), values), rule)

    def survey(self, step: Survey, scope: Scope) -> None:
        for label, answers, rule in self.surveyor.survey(scope, step.without):
            self.record(label, answers, rule)

    def record(self, label: str, value: Any, rule: Rule | None = None) -> None:
        self.observations.append(Observation(label, value, self.step, rule))

    def attempt(self, step: Try, scope: Scope) -> None:
        raised = None
        with warnings.catch_warnings(record=True) as given:
            warnings.simplefilter("always")
            try:
                self.block(step.body, scope)
            except (Unsupported, UnboundVariable):
                raise
            except Exception as error:
                raised = Raised.of(error)
        self.record(step.label, raised)
        if step.warnings:
            categories = sorted({warning.category.__name__ for warning in given})
            seen = Unobserved() if "warning" in self.adapter.unobservable else categories
            self.record(f"{step.label} warnings", seen, Rule("exact", "warning"))

    def within(self, step: With, scope: Scope) -> None:
        with self.evaluate(step.context, scope):
            self.block(step.body, scope)

    def loop(self, step: For, scope: Scope) -> None:
        for item in self.evaluate(step.iterable, scope):
            scope[step.name] = item
            del item
            self.block(step.body, scope)

    def snapshot(self, value: Any, values: bool) -> Any:
        value = self.adapter.contents(value)
        if type(value) in _LITERALS or type(value) is Unobserved:
            return value
        if self.adapter.is_tensor(value):
            return self.adapter.read(value, values)
        if isinstance(value, list | tuple | range):
            items = [self.snapshot(item, values) for item in value]
            names = getattr(value, "_fields", None) or getattr(value, "__match_args__", None)
            return Fields(tuple(names), items) if names else items
        if isinstance(value, Mapping):
            # A key that is an object, as in an optimizer's state, goes by its position.
            return {
                key if type(key) in _LITERALS else f"#{position}": self.snapshot(item, values)
                for position, (key, item) in enumerate(value.items())
            }
        if isinstance(value, set | frozenset):
            return sorted((self.snapshot(item, values) for item in value), key=repr)
        if isinstance(value, np.ndarray):
            return TensorValue(value.dtype.name, value.shape, value.tobytes(), layout="numpy")
        if isinstance(value, np.generic):
            return value.item()
        return self.adapter.describe(value)


_EXPRESSIONS: dict[type, Callable[[_Interpreter, Any, Scope], Any]] = {
    Var: _Interpreter.variable,
    Lib: lambda self, expr, scope: self.adapter.lookup(expr.path, expr.package),
    Host: lambda self, expr, scope: self.adapter.host(expr.path),
    Data: lambda self, expr, scope: self.adapter.make(expr),
    Attr: lambda self, expr, scope: self.adapter.get_attribute(self.evaluate(expr.owner, scope), expr.name),
    Call: _Interpreter.call,
    Operator: _Interpreter.operate,
    Probe: _Interpreter.probe,
    Function: _Interpreter.function,
    list: _Interpreter.each,
    tuple: lambda self, expr, scope: tuple(self.each(expr, scope)),
    dict: _Interpreter.mapping,
    slice: lambda self, expr, scope: slice(*self.each((expr.start, expr.stop, expr.step), scope)),
}

_STEPS: dict[type, Callable[[_Interpreter, Any, Scope], None]] = {
    Let: _Interpreter.let,
    Assign: _Interpreter.assign,
    Delete: _Interpreter.delete,
    Observe: _Interpreter.observe,
    Survey: _Interpreter.survey,
    Try: _Interpreter.attempt,
    With: _Interpreter.within,
    For: _Interpreter.loop,
}
