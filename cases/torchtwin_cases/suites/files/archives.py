"""Cases for TorchScript archives: running, training and saving a loaded module, and clearing its gradients."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import Builder, Case, Context, Data, Rule, Sym, host, probe, same, torch
from ...program import Var

_INPUTS = {"mlp": (3, 8), "cnn": (3, 2, 6, 6), "lstm": (2, 3, 8), "attention": (3, 2, 8), "branching": (3, 8)}
TRAINABLE = [
    f"{name}.{how}" for name in _INPUTS for how in ("scripted", "traced") if f"{name}.{how}" != "branching.traced"
]
MODELS = [*TRAINABLE, "mlp.frozen", "cnn.frozen", "lstm.frozen"]
_CLOSE = Rule("solver")


class _Session:
    """A program that starts by loading one of the models."""

    def __init__(self, variant: str, rng: np.random.Generator, context: Context) -> None:
        name, how = variant.split(".")
        self.b, self.rng, self.shape = Builder(), rng, _INPUTS[name]
        file = context.oracle("torchtwin_oracle.saved_files:archive", name, how, self.shape, context.seed % 2**32)
        self.model = self.b.let("model", torch.jit.load(host.io.BytesIO(file)))
        self.b.do(torch.manual_seed(int(rng.integers(2**31))))

    def input(self, requires_grad: bool = False) -> Data:
        return Data.of(self.rng.normal(size=self.shape), "float64", requires_grad=requires_grad)

    def backward(self, input: Any, **options: Any) -> Any:
        result = self.b.let("result", self.model(input))
        self.b.do(result.backward(probe("upstream", result, int(self.rng.integers(1000))), **options))
        return result

    def gradients(self) -> Any:
        read = self.b.function("gradient_of", ("p",), lambda p: p.grad)
        return host.list(host.map(read, self.model.parameters()))


def runs(variant: str, rng: np.random.Generator, context: Context) -> Iterator[Case]:
    """Outputs, gradients and buffers, in each mode."""
    for mode in ("eval",) if variant.endswith("frozen") else ("train", "eval"):
        s = _Session(variant, rng, context)
        s.b.do(getattr(s.model, mode)())
        x = s.b.let("x", s.input(requires_grad=True))
        s.b.observe("result", s.backward(x))
        s.b.observe("gradients", [x.grad, s.gradients()], Rule("solver", "gradient", ignore=("strides",)))
        s.b.observe("state", host.dict(s.model.state_dict()))
        yield Case(s.b.program(), (mode,), _CLOSE)
    # What one call saved for its backward pass must outlast the next, whichever the loss takes first.
    for order in ((0, 1, 2), (2, 1, 0)):
        s = _Session(variant, rng, context)
        inputs = [s.b.let(f"x{number}", s.input(requires_grad=True)) for number in range(3)]
        results = [s.b.let(f"y{number}", s.model(x)) for number, x in enumerate(inputs)]
        first, second, third = ((results[number] * (number + 1)).sin().sum() for number in order)
        s.b.do((first + second + third).backward())
        s.b.observe(
            "gradients", [[x.grad for x in inputs], s.gradients()], Rule("solver", "gradient", ignore=("strides",))
        )
        yield Case(s.b.program(), ("several_calls",), _CLOSE)


def saves(variant: str, rng: np.random.Generator, context: Context) -> Iterator[Case]:
    """The target takes a step and saves the module, which the reference then runs."""
    s = _Session(variant, rng, context)
    s.backward(s.input())
    s.b.do(torch.optim.SGD(s.model.parameters(), lr=0.1).step())
    buffer = s.b.let("buffer", host.io.BytesIO())
    s.b.do(torch.jit.save(s.model, buffer))
    s.b.observe("saved", buffer.getvalue())

    b = Builder()
    model = b.let("model", torch.jit.load(host.io.BytesIO(Sym(Var("saved")))))
    b.observe("state", host.dict(model.state_dict()))
    b.do(torch.manual_seed(0))
    b.observe("result", model(s.input()))
    yield Case(s.b.program(), ("written",), _CLOSE, readback=b.program())


def clears(variant: str, rng: np.random.Generator, context: Context) -> Iterator[Case]:
    """Drawn sequences of backward passes, frozen and cleared parameters, and `zero_grad` in each mode."""
    for _ in range(context.by_depth(2, 6, 40)):
        s = _Session(variant, rng, context)
        b = s.b
        parameters = b.let("parameters", host.list(s.model.parameters()))
        for _ in range(rng.integers(1, 4)):
            chosen = parameters[int(rng.integers(-2, 2))]
            for move in rng.choice(["backward", "graph", "clear", "assign", "freeze"], rng.integers(0, 4)):
                if move in ("backward", "graph"):
                    s.backward(s.input(requires_grad=True), create_graph=bool(move == "graph"))
                elif move == "freeze":
                    b.do(chosen.requires_grad_(False))
                else:
                    b.assign(chosen.grad, None if move == "clear" else torch.ones_like(chosen))
            held = b.let("held", chosen.grad)
            with b.attempt("zero_grad"):
                b.do(s.model.zero_grad(set_to_none=bool(rng.integers(2))))
            b.observe("identity", same(chosen.grad, held), Rule("exact", "identity"))
            b.observe("gradients", s.gradients(), Rule("solver", "gradient", ignore=("strides",)))
        yield Case(b.program(), ("script",), _CLOSE)
