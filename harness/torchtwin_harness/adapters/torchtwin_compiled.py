"""torchtwin's `compile`."""

import inspect
import operator
from collections.abc import Callable
from functools import partial
from types import MappingProxyType, MethodType
from typing import Any

from torchtwin_cases import Adapter, Program
from torchtwin_cases.observations import Outcome
from torchtwin_cases.program import Var

from . import rehearsal
from .regions import as_one_region, both_ways, run_as_one_region


class TorchtwinCompiled(Adapter):
    """A case of `programs` is one compiled function, and elsewhere each op and each call of a module is."""

    unobservable = frozenset({"leak", "live_tensors", "native_bytes"})
    not_offered = MappingProxyType({"lifetimes/*": "each call is rehearsed, and its graphs hold on to tensors"})

    def __init__(self, device: str | None = None) -> None:
        super().__init__(rehearsal.torch, device)
        rehearsal.fuse_everything()

    @property
    def script_import(self) -> str:
        placing = super().script_import.partition("\n")[2]
        return f"from {rehearsal.__name__} import compile_everything; target = compile_everything()\n{placing}".strip()

    def native_script(self, program: Program) -> str:
        """A graph of `programs` as one function, run eagerly and then compiled."""
        if (explicit := as_one_region(program, Var("compile"))) is None:
            return ""
        setup = [inspect.getsource(rehearsal).partition('"""\n\n')[2], "fuse_everything()"]
        return both_ways(explicit, setup, "lambda function: lambda *args: call(function, *args)")

    def run(self, program: Program, interpret: Callable[[Program], Outcome]) -> Outcome:
        run = partial(super().run, interpret=interpret)
        return run_as_one_region(program, _compiled, self.module, run) or run(program)

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(function, MethodType) and self.is_tensor(function.__self__):
            function, args = function.__func__, [function.__self__, *args]
        if rehearsal.is_compiled(function):
            return rehearsal.call(function, *args, **kwargs)
        return function(*args, **kwargs)

    def operate(self, name: str, operands: list[Any]) -> Any:
        subjects = operands[:1] if name.endswith("item") else operands
        if any(map(self.is_tensor, subjects)) and not name.startswith(("is_", "not_", "contains", "truth")):
            return rehearsal.call(getattr(operator, name), *operands)
        return super().operate(name, operands)


def _compiled(function: Any) -> Any:
    return partial(rehearsal.call, function)
