"""A method of a loaded or frozen module on the executor.

An archive's code can read only its arguments, the module's attributes and its constants. So its lines need not be
followed, as `compile` follows Python's: a replay holds for as long as those attributes are what they were.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from torchtwin import _C, Tensor
from torchtwin.nn import Module
from torchtwin.utils._pytree import tree_leaves

from .._graph import compile_function
from .._graph.guards import ITEMS, LIST, PROBE, Check, Guard
from ._interpreter import Instance
from ._primitives import must_run
from ._source import Program

_UNREAD = vars(Module()).keys() - {"_parameters", "_buffers", "_modules"} | {"_runs", "_traces"}
_KEPT_STATES = 2  # one for training and one for evaluation


class _State:
    """A module's attributes as they are now. With `counts_writes`, a write to a tensor is a change too."""

    def __init__(self, module: Module, counts_writes: bool) -> None:
        self.reached: dict[int, Any] = {}
        guards: list[Guard] = []
        queue: list[Any] = [module]
        while queue:
            if id(item := queue.pop()) in self.reached:
                continue
            self.reached[id(item)] = item
            if isinstance(item, Tensor):
                read = _C._memory if counts_writes else _C._look
                guards.append((PROBE, item, read, read(item)))
            elif isinstance(item, Module | Instance | dict):
                table = item if isinstance(item, dict) else vars(item)
                guards.append((ITEMS, table, tuple(table), tuple(table.values())))
                queue += (value for name, value in table.items() if table is item or name not in _UNREAD)
            elif isinstance(item, list | tuple):
                guards += [(LIST, item, tuple(item), None)] if isinstance(item, list) else []
                queue += item
            elif isinstance(item, Program):
                queue += item.constants
        self._check = Check(guards)

    def holds(self) -> bool:
        return self._check.holds()


class Method:
    """Calls `function`, which reads `module`. `trusted` and `frozen` are as in `compile_function`.

    What was folded from a frozen module's tensors is dropped when its own code writes one of them.
    """

    def __init__(self, module: Module, function: Callable[..., Any], trusted: bool, frozen: bool) -> None:
        self._module, self._frozen = module, frozen
        self._states: list[_State] = []
        run = functools.partial(_call_in_state if trusted else _call, function)
        self.compiled = compile_function(run, trusted=trusted, frozen=frozen)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state = next(filter(_State.holds, self._states), None)
        if state is None:
            state = _State(self._module, self._frozen)
            self._states = [state, *self._states][:_KEPT_STATES]
        return self.compiled(state, *args, **kwargs)  # As an argument, the state chooses among the replays.


def _call(function: Callable[..., Any], state: _State, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _call_in_state(function: Callable[..., Any], state: _State, /, *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    if _C._replay_modes() < 0:  # It may be being recorded.
        given = tree_leaves((args, kwargs))
        if not state.holds():
            must_run("it changes an attribute")
        elif any(isinstance(leaf, Tensor) and id(leaf) in state.reached for leaf in given):
            must_run("an argument is an attribute too")
        elif any(isinstance(leaf, Instance) for leaf in (*given, *tree_leaves(result))):
            must_run("it takes or returns an object")
    return result
