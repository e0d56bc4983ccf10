"""The user's callable, as programs reach it and as scripts do."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from torchtwin_cases.observations import Outcome
from torchtwin_cases.program import Program
from torchtwin_cases.runtime.adapter import Adapter

#: A program finds the user's objects as names of the library's that start so. A script has them as variables.
OWN = "user."
FUNCTION = "function"


class Subject(Adapter):
    """PyTorch with some names added: `FUNCTION`, and the arguments that a program cannot spell.

    `drawn_in` is given for the reference alone, and is the dtype in which it draws random numbers.
    """

    def __init__(self, torch: Any, names: Mapping[str, Any], device: str | None, drawn_in: str | None = None) -> None:
        super().__init__(torch, device)
        self._names, self._drawn_in = names, drawn_in
        self._is_widened = False

    def run(self, program: Program, interpret: Callable[[Program], Outcome]) -> Outcome:
        torch, self._is_widened = self.module, False
        with ExitStack() as stack:
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            stack.enter_context(torch.enable_grad())
            torch.default_generator.manual_seed(0)
            if dynamo := sys.modules.get("torch._dynamo.config"):
                # Past these limits a compiled function runs uncompiled, and so would pass whatever the compiler does.
                stack.enter_context(dynamo.patch(recompile_limit=1 << 16, accumulated_recompile_limit=1 << 16))
            if inductor := sys.modules.get("torch._inductor.config"):
                # A fork has lost the compiler's pool of threads.
                stack.enter_context(inductor.patch(compile_threads=1, fallback_random=True))
            return interpret(program)

    def lookup(self, path: str, package: str = "torch") -> Any:
        return self._names[path.removeprefix(OWN)] if path.startswith(OWN) else super().lookup(path, package)

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if function is self.module.set_default_dtype:  # as a rerun in float64 starts
            self._is_widened = args[0] is self.module.float64
        is_subject = function is self._names[FUNCTION] or isinstance(function, self.module.nn.Module)
        if not (self._drawn_in and self._is_widened and is_subject):
            return function(*args, **kwargs)
        from torchtwin_oracle.modes import in_float64

        with in_float64(self._drawn_in):  # which reaches its own casts, and the weights that it holds
            return function(*args, **kwargs)


def title(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    return str(getattr(owner if isinstance(owner, type) else function, "__name__", type(function).__name__))


def binding(name: str, value: Any, torch: Any) -> str:
    """A line of a script that binds `name` to the value, or a comment that asks for one."""
    if isinstance(owner := getattr(value, "__self__", None), type) and (source := _source(owner)):
        return f"{name} = {source}.{value.__name__}"
    if inspect.isroutine(value) and (public := torch.overrides.resolve_name(value)):
        return f"{name} = {public}"
    if source := _source(value):
        return f"{name} = {source}"
    code = getattr(value, "__code__", None)
    place = f" at {code.co_filename}:{code.co_firstlineno}" if code else ""
    return f"# Nothing imports {title(value)}{place}, so bind `{name}` to it first."


def _source(value: Any) -> str | None:
    """An expression for a value that stands at the top level of the module that it comes from."""
    module = sys.modules.get(getattr(getattr(value, "_init_fn", value), "__module__", None) or "")
    path = getattr(module, "__file__", None)
    name = next((name for name, each in vars(module).items() if each is value), None) if module else None
    if module is None or path is None or name is None:
        return None
    # pytest may have imported a test module under a name by which nothing else can.
    if module.__package__ and not module.__name__.rpartition(".")[2].startswith(("test", "__main__")):
        return f"__import__({module.__name__!r}, fromlist=[{name!r}]).{name}"
    return f"__import__('runpy').run_path({path!r})[{name!r}]"
