"""Programs: what a case asks a library to do.

An expression is a node below, a `Data`, a Python literal, or a list, tuple, dict or slice of expressions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from .symptoms import Symptom
from .tensors import Data

Expr = Any

#: A row of the table of tolerances; or `metadata`, for which values are not read; or `growth`, for which the two sides
#: must agree on whether a number exceeds the rule's `bound`.
Kind = Literal[
    "exact", "elementwise", "special", "tail", "sum", "reduction", "solver", "trajectory", "metadata", "growth"
]


@dataclass(frozen=True)
class Rule:
    """How an observation is judged; docs/judging.md has the table."""

    kind: Kind = "elementwise"
    symptom: Symptom = "value"  # what a difference in values is called
    terms: int | None = None  # the length of the reduction; by default, from the program's largest input
    scale: float | None = None  # the size of its terms, for a result in which they may cancel
    precision: str | None = None  # judge as if results had this dtype, where the op computes in it
    bound: float | None = None  # an absolute tolerance in place of the table's, or the limit of `growth`
    ignore: tuple[str, ...] = ()  # of `strides`, `requires_grad` and `undefined` (None then counts as zeros)
    signed_zero: bool = False  # whether 0 differs from −0


@dataclass(frozen=True)
class Var:
    name: str


@dataclass(frozen=True)
class Lib:
    """A public name of the library, such as `nn.functional.gelu` or `float32`."""

    path: str
    package: str = "torch"  # or a companion, such as `torchvision`


@dataclass(frozen=True)
class Host:
    """A name of Python's own, such as `len` or `copy.deepcopy`."""

    path: str


@dataclass(frozen=True)
class Attr:
    owner: Expr
    name: str


@dataclass(frozen=True)
class Call:
    function: Expr
    args: tuple[Expr, ...] = ()
    kwargs: dict[str, Expr] = field(default_factory=dict)


@dataclass(frozen=True)
class Operator:
    """A Python operator, by its name in the `operator` module: `add`, `iadd`, `neg`, `getitem`, `is_`."""

    name: str
    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Probe:
    """A question that PyTorch's API has no one spelling for; `probes.py` lists them."""

    name: str
    args: tuple[Expr, ...] = ()


#: The seeds for which the probe `upstream` gives values with all the digits of a dtype.
FULL_SEEDS = {"float32": range(100, 132), "float64": range(200, 232)}


class Step:
    """One statement of a program."""


@dataclass(frozen=True)
class Function:
    """A nested program, for hooks and closures. It sees outer variables; those that it binds are its own."""

    parameters: tuple[str, ...]
    body: tuple[Step, ...]
    result: Expr = None


@dataclass(frozen=True)
class Let(Step):
    """Evaluate an expression, and bind it unless `name` is None."""

    name: str | None
    value: Expr


@dataclass(frozen=True)
class Assign(Step):
    """Set `place`, which is an `Attr` or a `getitem` operator."""

    place: Expr
    value: Expr


@dataclass(frozen=True)
class Delete(Step):
    """Delete a variable, an attribute or an item."""

    place: Expr


@dataclass(frozen=True)
class Observe(Step):
    """Record a snapshot of a value. Without a rule of its own it is judged by the case's."""

    label: str
    value: Expr
    rule: Rule | None = None


@dataclass(frozen=True)
class Survey(Step):
    """Observe every tensor in scope and its gradient. It names no variable, so shrinking may drop any."""

    without: tuple[Symptom, ...] = ()  # the questions with these symptoms are not asked


@dataclass(frozen=True)
class Try(Step):
    """Run steps that may be refused, observe the exception or None, and go on."""

    label: str
    body: tuple[Step, ...]
    warnings: bool = False  # also observe the categories of the warnings given


@dataclass(frozen=True)
class With(Step):
    context: Expr
    body: tuple[Step, ...]


@dataclass(frozen=True)
class For(Step):
    name: str
    iterable: Expr
    body: tuple[Step, ...]


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]


_BRANCHES = frozenset({Attr, Call, Operator, Probe, Function, Let, Assign, Delete, Observe, Try, With, For, Program})


def walk(node: Any) -> Iterator[Any]:
    """`node` and everything inside it, parents first."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        kind = type(node)
        if kind in _BRANCHES:
            pending.extend(reversed(vars(node).values()))
        elif kind is tuple or kind is list:
            pending.extend(reversed(node))
        elif kind is dict:
            pending.extend(reversed(node.values()))
        elif kind is slice:
            pending.extend((node.step, node.stop, node.start))


def rewrite(node: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of `node` with `change` applied to everything inside it, children first."""
    kind = type(node)
    if kind in _BRANCHES:
        node = kind(*[rewrite(child, change) for child in vars(node).values()])
    elif kind is tuple or kind is list:
        node = kind([rewrite(child, change) for child in node])
    elif kind is dict:
        node = {key: rewrite(child, change) for key, child in node.items()}
    elif kind is slice:
        node = slice(*[rewrite(child, change) for child in (node.start, node.stop, node.step)])
    return change(node)


def substitute(node: Any, old: Any, new: Any) -> Any:
    """A copy of `node` with `new` in place of everything that equals `old`."""
    return rewrite(node, lambda part: new if type(part) is type(old) and part == old else part)


def map_tensors(node: Any, change: Callable[[Data], Any]) -> Any:
    """A copy of `node` with `change` applied to each tensor."""
    return rewrite(node, lambda part: change(part) if type(part) is Data else part)
