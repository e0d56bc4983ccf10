"""A tour draws one setting and makes many calls in it. Each call is a stop, and becomes a case of its own.

So a target that lacks one name still gets a verdict on the others. Steps outside any stop belong to every case.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ... import Case, Context, Program, Rule, host, probe
from .draw import Draw

_RULE = Rule("solver", scale=1.0, ignore=("strides",))
_GRADIENT = Rule("solver", "gradient", scale=1.0, ignore=("strides",))


class Tour(Draw):
    def __init__(self, context: Context, *key: object) -> None:
        super().__init__(context.rng(*key))
        self.context = context
        self._stops: list[tuple[range, str]] = []

    @contextmanager
    def stop(self, axis: str = "use") -> Iterator[None]:
        """Steps of one case alone. Use it at the top level only."""
        start = len(self.b.program().steps)
        yield
        self._stops.append((range(start, len(self.b.program().steps)), axis))

    @contextmanager
    def refusal(self) -> Iterator[None]:
        with self.stop("refusal"), self.b.attempt("the call"):
            yield

    def see(self, *values: Any) -> None:
        self.b.observe("result", values[0] if len(values) == 1 else list(values))

    def each(self, *values: Any) -> None:
        for value in values:
            with self.stop():
                self.see(value)

    def each_with_gradients(self, leaves: list[Any], *values: Any) -> None:
        for value in values:
            with self.stop("gradient"):
                self.see(result := self.b.let("result", value))
                self.b.do(result.backward(probe("upstream", result, int(self.rng.integers(32)))))
                self.see_gradients(*leaves)

    def see_gradients(self, *leaves: Any) -> None:
        self.b.observe("gradients", [leaf.grad for leaf in leaves], _GRADIENT)

    def refuses(self, *calls: Any) -> None:
        for call in calls:
            with self.refusal():
                self.b.do(call)

    @contextmanager
    def undoing(self, function: Any, *args: Any) -> Iterator[None]:
        """Steps that change a global setting. However they end, `function(*args)` restores it."""
        with self.b.within(stack := self.b.let("stack", host.contextlib.ExitStack())):
            self.b.do(stack.callback(function, *args))
            yield

    def function(self, name: str, signature: str, write: Callable[..., Any]) -> Any:
        """Like `Builder.function`, for callers that read a signature or pass keywords. Defaults have no commas."""
        names = re.findall(r"(?:^|,) ?\**(\w+)", signature)
        body = self.b.function(name, tuple(names), write)
        return self.b.let(
            name, host.eval(f"lambda {signature}: body({', '.join(names)})", {"__name__": "case", "body": body})
        )

    def subclass(self, name: str, base: Any, /, **members: Any) -> Any:
        return self.b.let(name, host.type(name, (base,), members))

    def cases(self) -> Iterator[Case]:
        steps = self.b.program().steps
        common = set(range(len(steps))).difference(*(span for span, _ in self._stops))
        for span, axis in self._stops:
            yield Case(Program(tuple(steps[place] for place in sorted(common.union(span)))), (axis,), _RULE)


Tours = Mapping[str, Callable[[Tour], None]]


def ids(suite: str, tours: Iterable[str], context: Context) -> list[str]:
    """A quick run has none."""
    return [f"{suite}/{name}" for name in tours if context.depth != "quick"]


def cases(id: str, tours: Tours, context: Context) -> Iterator[Case]:
    for number in range(context.by_depth(1, 1, 8)):
        tours[id.partition("/")[2]](tour := Tour(context, id, number))
        yield from tour.cases()
