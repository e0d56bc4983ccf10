"""Gathers the transcript of a program while a port runs it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from torchtwin_cases import Data
from torchtwin_cases.program import Call, For, Let, Observe, Survey, Try, With

from .proxies import METHOD, Remote
from .transcript import Dialect, Function, Loop, Node, Statement

LONGEST = 100_000  # characters of a script that anyone would still paste into a tracker
_COUNTS = ("live_tensors", "native_bytes")
_UNKNOWN = "?"  # the text of a call that the worker did not announce


def source_of(proxy: Remote) -> str:
    return str(vars(proxy)["_source"])


def _proxies(value: Any) -> list[Remote]:
    if isinstance(value, dict | list | tuple):
        return [proxy for item in (value.values() if isinstance(value, dict) else value) for proxy in _proxies(item)]
    return [value] if isinstance(value, Remote) else []


class Record:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.scopes: list[list[Node]] = [[]]
        self.pending: list[Statement] = []  # the requests that await their answers
        self.names: dict[str, str] = {}
        self.latest: dict[int, str] = {}  # the source by which each of the worker's numbers was last reached
        self.made: Data | None = None
        self.is_whole, self.counts = True, False
        self._results = (f"${number}" for number in count(1))
        self._functions: dict[int, Function] = {}
        self._label = ""
        self._last: str | None = None  # the result of the last request, unless it has been shown

    def watched(self, node: Any, unobservable: frozenset[str]) -> Any:
        """A step that tells this record where it stands in the program."""
        match node:
            case Survey():
                return Let(None, None)
            case Observe(label, value, rule):
                hidden = rule is not None and rule.symptom in unobservable
                return Let(None, None if hidden else Call(self._observed, (Call(self._observing, (label,)), value)))
            case Let(str(name), value):
                return Let(name, Call(self._named, (name, value)))
            case Try(label, body):
                return Try(label, (*body, Let(None, Call(self.show, (json.dumps("no error"), label)))))
            case For(name, items, body):
                return With(Call(self._loop), (For(name, items, (With(Call(self._pass), body),)),))
        return node

    @contextmanager
    def request(self, kind: str) -> Iterator[Callable[[Any], Any]]:
        statement = Statement(_UNKNOWN, next(self._results), refused=True)
        if kind == "make" and self.made:
            statement.text = self.dialect.tensor(self.made) if self.made.numel < LONGEST else _UNKNOWN

        def answered(value: Any) -> Any:
            statement.refused = False
            if value is METHOD:
                statement.text = ""
            elif value is None and kind != "get":
                statement.result = ""
            elif isinstance(value, int | float | complex):
                statement.text, statement.result = self._shown(statement.text, self._label or kind), ""
            self._last = (statement.result or None) if statement.text else self._last
            return value

        self.counts |= kind in _COUNTS
        self.pending.append(statement)
        try:
            yield answered
        except SystemExit:
            statement.refused = False
            raise
        finally:
            self.is_whole &= self.pending.pop().text != _UNKNOWN
            self.scopes[-1].append(statement)

    def define(self, number: int) -> str:
        function = self._functions[number] = Function(next(self._results))
        self.names[function.result] = "function"
        self.scopes[-1].append(function)
        return function.result

    @contextmanager
    def callback(self, call: dict[str, Any]) -> Iterator[Callable[[Any], Any]]:
        """A function's body is what it did when it was first called."""
        function, body = self._functions[call["callback"]], list[Node]()
        for argument in call["args"]:
            argument["source"] = next(self._results)
        if function.parameters is None:
            function.parameters, function.body = [argument["source"] for argument in call["args"]], body

        def answered(answer: dict[str, Any]) -> dict[str, Any]:
            source = (answer.get("value") or {}).get("source", self.dialect.nothing)
            body[:] = [
                node
                for node in body
                if not (isinstance(node, Statement) and node.frees and node.text == self._release(source))
            ]
            body.append(Statement(f"return {source}"))
            return answer

        with self._scope(body):
            yield answered

    def free(self, number: int) -> None:
        if number in self.latest:
            self.scopes[-1].append(Statement(self._release(self.latest.pop(number)), frees=True))

    def _release(self, source: str) -> str:
        return (self.dialect.release or "").format(source)

    def show(self, source: str, label: str = "") -> None:
        self._last = None
        self.scopes[-1].append(Statement(self._shown(source, label or self._label)))

    def _shown(self, source: str, label: str) -> str:
        return self.dialect.show.format(label=json.dumps(label), value=source)

    def _observing(self, label: str) -> None:
        self._label, self._last = label, None

    def _observed(self, _: None, value: Any) -> None:
        proxies = _proxies(value)
        if self._last and not proxies:  # the program has only asked whether it is None, or how long
            self.show(self._last)
        for index, proxy in enumerate(proxies):
            self.show(source_of(proxy), self._label + (f"[{index}]" if len(proxies) > 1 else ""))
        self._label = ""

    def _named(self, name: str, value: Any) -> Any:
        if self._last and isinstance(value, Remote) and source_of(value) == self._last:
            self.names.setdefault(self._last, name)
        self._last = None
        return value

    @contextmanager
    def _loop(self) -> Iterator[None]:
        self.scopes[-1].append(Loop())
        yield

    def _pass(self) -> Any:
        loop = next(node for node in reversed(self.scopes[-1]) if isinstance(node, Loop))
        loop.passes.append([])
        return self._scope(loop.passes[-1])

    @contextmanager
    def _scope(self, nodes: list[Node]) -> Iterator[None]:
        self.scopes.append(nodes)
        try:
            yield
        finally:
            self.scopes.pop()
