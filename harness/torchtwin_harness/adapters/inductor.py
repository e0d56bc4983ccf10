"""PyTorch's compiler: `torch.compile` with its default back end and settings."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch

from torchtwin_cases import Adapter, Program, Unsupported
from torchtwin_cases.observations import Outcome
from torchtwin_cases.outlines import outline
from torchtwin_cases.program import Attr, Call, Function, Let, Var, rewrite, walk

from . import compiling
from .regions import as_one_region, both_ways, run_as_one_region


class Inductor(Adapter):
    """A case of `programs` is one graph, and elsewhere each op is.

    What Dynamo cannot trace is `unsupported`, and never runs eagerly instead.
    """

    unobservable = frozenset({"exception_type", "warning", "version", "leak", "live_tensors", "native_bytes"})
    timeout = 180.0

    def __init__(self, device: str | None = None) -> None:
        super().__init__(torch, device)
        torch._inductor.config.compile_threads = 1  # a pool of compilers would outlive the cases
        self._mode = compiling.compile_everything()
        self._outline, self._is_fused = "", False
        # The first graph of a process takes seconds more. Here it is compiled once for all the forks.
        compiling.compiled(torch.neg)(torch.ones(2))

    @property
    def script_import(self) -> str:
        body = inspect.getsource(compiling).partition("\n\n")[2]
        return f"{body}\n\n{super().script_import}\ncompile_everything().__enter__()"

    def native_script(self, program: Program) -> str:
        """The program with `torch.compile` written out around its op or its step, run without it and then with it."""
        explicit = as_one_region(program, Var("compile")) or rewrite(program, _explicit)
        if explicit == program:
            return ""
        setup = ["import torch, torch._inductor.config", "torch._inductor.config.fallback_random = True"]
        setup += [f"torch.set_default_device({self.device!r})"] * bool(self.device)
        # Where Dynamo may break the graph, it leaves to eager PyTorch what the adapter had compiled.
        is_step = any(type(node) is Attr and node.name == "step" for node in walk(program))
        return both_ways(explicit, setup, "torch.compile" if is_step else "torch.compile(fullgraph=True)")

    def run(self, program: Program, interpret: Callable[[Program], Outcome]) -> Outcome:
        # What a case of another outline compiled would decide which shapes are dynamic.
        if (own := outline(program)) != self._outline or self._mode.optimizing:
            torch.compiler.reset()
        self._outline, self._mode.optimizing = own, False
        run = partial(super().run, interpret=interpret)
        self._is_fused = True
        if (outcome := run_as_one_region(program, _compiled, torch, run)) is not None:
            return outcome
        self._is_fused = False
        return run(program)

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        with self._compiling():
            return function(*args, **kwargs)

    def operate(self, name: str, operands: list[Any]) -> Any:
        with self._compiling():
            return super().operate(name, operands)

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        try:
            with nullcontext() if self._is_fused else self._mode:
                yield
        except RuntimeError as error:
            if "does not currently support double backward" in str(error):
                raise Unsupported("torch.compile has no second derivatives") from None
            raise


def _compiled(function: Any) -> Any:
    return torch.compile(function, fullgraph=True)


def _explicit(node: Any) -> Any:
    """A case of an op binds its call to `result`."""
    if type(node) is Let and node.name == "result":
        return Let("result", Call(Call(Var("compile"), (Function((), (), node.value),))))
    if type(node) is Attr and node.name == "step":
        return Call(Var("compile"), (node,))
    return node
