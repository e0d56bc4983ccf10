"""PyTorch's compiler: `torch.compile` with its default back end and settings."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from torchtwin_cases import Adapter, Program, Unsupported
from torchtwin_cases.observations import Outcome
from torchtwin_cases.outlines import outline
from torchtwin_cases.printing import Printer
from torchtwin_cases.program import Attr, Call, Function, Let, Var, rewrite

from . import compiling

_BOTH_WAYS = """\
for way, compile in [("eager:", lambda function: function), ("compiled:", torch.compile)]:
    print(way)
    try:
        run(compile)
    except Exception as error:
        print(repr(error))
"""


class Inductor(Adapter):
    """Each op is a graph of its own. One that Dynamo cannot trace is `unsupported`, and never runs eagerly instead."""

    unobservable = frozenset({"exception_type", "warning", "version", "leak", "live_tensors", "native_bytes"})
    timeout = 180.0

    def __init__(self, device: str | None = None) -> None:
        super().__init__(torch, device)
        torch._inductor.config.compile_threads = 1  # a pool of compilers would outlive the cases
        self._mode = compiling.compile_everything()
        self._outline = ""
        # The first graph of a process takes seconds more. Here it is compiled once for all the forks.
        compiling.compiled(torch.neg)(torch.ones(2))

    @property
    def script_import(self) -> str:
        body = inspect.getsource(compiling).partition("\n\n")[2]
        return f"{body}\n\n{super().script_import}\ncompile_everything().__enter__()"

    def native_script(self, program: Program) -> str:
        """The program with `torch.compile` written out around its op or its step, run without it and then with it."""
        explicit = rewrite(program, _explicit)
        if explicit == program:
            return ""
        printer = Printer(lambda label, source: [f"print({label!r}, {source})"])
        body = printer.block(explicit.steps)
        return "\n".join(
            [
                f"import {', '.join(sorted(printer.imports | {'torch', 'torch._inductor.config'}))}",
                "torch._inductor.config.fallback_random = True",
                "torch.set_printoptions(precision=12)",
                *[f"torch.set_default_device({self.device!r})"] * bool(self.device),
                *printer.definitions,
                "def run(compile):",
                *body,
                _BOTH_WAYS,
            ]
        )

    def run(self, program: Program, interpret: Callable[[Program], Outcome]) -> Outcome:
        # What a case of another outline compiled would decide which shapes are dynamic.
        if (own := outline(program)) != self._outline or self._mode.optimizing:
            torch.compiler.reset()
        self._outline, self._mode.optimizing = own, False
        return super().run(program, interpret)

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        with self._compiling():
            return function(*args, **kwargs)

    def operate(self, name: str, operands: list[Any]) -> Any:
        with self._compiling():
            return super().operate(name, operands)

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        try:
            with self._mode:
                yield
        except RuntimeError as error:
            if "does not currently support double backward" in str(error):
                raise Unsupported("torch.compile has no second derivatives") from None
            raise


def _explicit(node: Any) -> Any:
    """A case of an op binds its call to `result`."""
    if type(node) is Let and node.name == "result":
        return Let("result", Call(Call(Var("compile"), (Function((), (), node.value),))))
    if type(node) is Attr and node.name == "step":
        return Call(Var("compile"), (node,))
    return node
