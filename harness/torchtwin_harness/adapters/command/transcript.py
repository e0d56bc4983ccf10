"""The calls that a worker made for one program, and the script in its own language that they come to.

Until the script is written, the result of the n-th call goes by the name `$n`.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from torchtwin_cases import Data

_NAME = re.compile(r"\$\d+")
_INDENT = "    "
#: Names that a program may use, and that C++, C# or the script itself has taken.
_RESERVED = ("out", "base", "params", "new", "default", "ref", "fixed", "checked", "double", "long", "error", "args")


class Dialect:
    """How a language of C's family writes what surrounds the calls."""

    suffix: str
    head: str
    tail: str = ""
    helpers: Sequence[str] = ()  # definitions, each of which a script has if it calls it
    declare: str  # of `name` and `value`
    attempt: str  # of a `statement` that is refused
    show: str  # of a quoted `label` and a `value`
    same: str  # whether two tensors are one object
    function: str  # the first line of a function, of `name` and `parameters`
    parameter: str
    nothing: str  # what a function returns for None
    release: str | None = None  # where a tensor has to be freed by hand

    def tensor(self, data: Data) -> str:
        raise NotImplementedError

    def file(self, content: bytes) -> str:
        raise NotImplementedError

    def discard(self, expression: str) -> str:
        """An expression in a form that may stand as a statement."""
        return expression


def numbers(values: np.ndarray, nan: str, infinity: str) -> str:
    """Each with the fewest digits that give it back in its own precision."""
    texts = map(str, values if values.dtype.kind == "f" else values.astype(np.int64))
    return ", ".join(texts).replace("inf", infinity).replace("nan", nan)


@dataclass
class Statement:
    text: str
    result: str = ""  # `$n`, if later statements may use its value
    refused: bool = False
    frees: bool = False


@dataclass
class Function:
    result: str
    parameters: list[str] | None = None  # None until it is first called
    body: list[Node] = field(default_factory=list)


@dataclass
class Loop:
    passes: list[list[Node]] = field(default_factory=list)


Node = Statement | Function | Loop


class OutOfScope(Exception):
    """A value is used outside the function that made it, as a hook's log is."""


def script(nodes: list[Node], dialect: Dialect, names: dict[str, str], frees: bool) -> str:
    """`names` are the program's own for some results. With `frees`, each tensor is freed where the worker did so."""
    writer = _Writer(dialect, names, frees and dialect.release is not None, nodes)
    lines = writer.block(nodes, set())
    taken = Counter(_RESERVED)
    final: dict[str, str] = {}

    def rename(match: re.Match[str]) -> str:
        if match[0] not in final:
            stem = names.get(match[0], "t")
            taken[stem] += 1
            final[match[0]] = (
                f"t{taken[stem]}" if stem == "t" else stem + (f"_{taken[stem]}" if taken[stem] > 1 else "")
            )
        return final[match[0]]

    margin = dialect.head.rpartition("\n")[2]
    body = _NAME.sub(rename, f"\n{margin}".join(lines))
    helpers = [text for text in dialect.helpers if (found := re.search(r"(\w+)\(", text)) and f"{found[1]}(" in body]
    return "\n\n".join([dialect.head + body + dialect.tail, *helpers]) + "\n"


def _all(nodes: list[Node]) -> Iterator[Statement | Function]:
    for node in nodes:
        if isinstance(node, Loop):
            for each in node.passes:
                yield from _all(each)
        else:
            yield node
            if isinstance(node, Function):
                yield from _all(node.body)


class _Writer:
    def __init__(self, dialect: Dialect, names: dict[str, str], frees: bool, nodes: list[Node]) -> None:
        self.dialect, self.names, self.frees = dialect, names, frees
        self.uses = self.uses_in(nodes)

    def uses_in(self, nodes: list[Node]) -> Counter[str]:
        statements = [node for node in _all(nodes) if isinstance(node, Statement) and (self.frees or not node.frees)]
        return Counter(name for statement in statements for name in _NAME.findall(statement.text))

    def block(self, nodes: list[Node], scope: set[str]) -> list[str]:
        lines = []
        for node in self.nested(nodes):
            if isinstance(node, Loop):
                lines += self.loop(node, scope)
            elif isinstance(node, Function):
                lines += self.function(node, scope)
            elif scope.issuperset(_NAME.findall(node.text)):
                lines.append(self.statement(node))
                scope.add(node.result)
            elif not node.frees:
                raise OutOfScope
        return lines

    def nested(self, nodes: list[Node]) -> list[Node]:
        """Each result that only the next statement uses goes into that statement."""
        kept: list[Node] = []
        for node in nodes:
            if isinstance(node, Statement):
                if not node.text or (node.frees and not self.frees):
                    continue
                text = node.text
                while not node.frees and kept and isinstance(last := kept[-1], Statement) and self.fits(last, text):
                    text = _NAME.sub(lambda name: last.text if name[0] == last.result else name[0], text)
                    kept.pop()
                node = Statement(text, node.result, node.refused, node.frees)
            kept.append(node)
        return kept

    def fits(self, last: Statement, text: str) -> bool:
        return self.uses[last.result] == 1 and last.result not in self.names and last.result in _NAME.findall(text)

    def statement(self, node: Statement) -> str:
        if self.uses[node.result]:
            return self.dialect.declare.format(name=node.result, value=node.text)
        text = f"{self.dialect.discard(node.text) if node.result else node.text};"
        return self.dialect.attempt.format(statement=text) if node.refused else text

    def function(self, node: Function, scope: set[str]) -> list[str]:
        dialect = self.dialect
        if node.parameters is None:
            parameters, body = dialect.parameter.format("..."), [f"return {dialect.nothing};"]
        else:
            parameters = ", ".join(map(dialect.parameter.format, node.parameters))
            body = self.block(node.body, scope | set(node.parameters))
        scope.add(node.result)
        return [dialect.function.format(name=node.result, parameters=parameters), *(_INDENT + x for x in body), "};"]

    def loop(self, node: Loop, scope: set[str]) -> list[str]:
        """Passes that make the same calls are one loop again."""
        lines = []
        written = [(self.pattern(each, text := self.block(each, scope)), text) for each in node.passes]
        for _, group in groupby(written, lambda each: each[0]):
            body, *others = [text for _, text in group]
            if others and body:
                counter = f"pass{sum(line.lstrip().startswith('for (') for line in body) or ''}"
                head = f"for (int {counter} = 0; {counter} < {1 + len(others)}; {counter}++) {{"
                body = [head, *(_INDENT + line for line in body), "}"]
            lines += body
        return lines

    def pattern(self, nodes: list[Node], lines: list[str]) -> object:
        """What two passes share if they make the same calls, and nothing of theirs is used later."""
        uses = self.uses_in(nodes)
        own = {node.result: f"#{index}" for index, node in enumerate(_all(nodes)) if node.result}
        if any(uses[name] != self.uses[name] for name in own):
            return object()
        return _NAME.sub(lambda name: own.get(name[0], name[0]), "\n".join(lines))
