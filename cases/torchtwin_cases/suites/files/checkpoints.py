"""Cases for `save` and `load`. A subject builds an object in a program, and says what to look at once it is loaded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ... import Builder, Case, Context, Data, Program, Rule, Sym, host, probe, same, torch
from ...layouts import LAYOUTS, applies, relaid
from ...program import Var
from ...tensors import DTYPES

Look = Callable[[Builder, Any], None]
Subject = Callable[[Builder, np.random.Generator], tuple[Any, Look]]

_EXACT = Rule("exact", signed_zero=True)
_HARD = (np.nan, np.inf, -np.inf, -0.0, 1e-40, 3e38)


def _data(rng: np.random.Generator, dtype: str = "float32", shape: tuple[int, ...] | None = None) -> Data:
    if shape is None:
        shape = tuple(int(n) for n in rng.choice([0, 1, 2, 3, 5], rng.integers(0, 5), p=[0.05, 0.15, 0.3, 0.3, 0.2]))
    values = rng.uniform(0 if dtype == "uint8" else -100, 100, shape)
    if "float" in dtype:
        values = np.where(rng.random(shape) < 0.2, rng.choice(_HARD, shape), values)
    return Data.of(values > 0 if dtype == "bool" else values * (1 - 2j) if "complex" in dtype else values, dtype)


def _whole(b: Builder, loaded: Any) -> None:
    b.observe("loaded", loaded)


def _tensor(dtype: str) -> Subject:
    def build(b: Builder, rng: np.random.Generator) -> tuple[Any, Look]:
        data, layout = _data(rng, dtype), str(rng.choice(LAYOUTS))
        return b.let("x", relaid(data, layout) if applies(layout, data.shape) else data), _whole

    return build


def _views(b: Builder, rng: np.random.Generator) -> tuple[Any, Look]:
    x = b.let("x", _data(rng, str(rng.choice(DTYPES)), (4, 6)))
    views = [x, x.t(), x[1:, ::2], x[2], x[:, 3:4].expand(4, 2), x.detach(), x.clone(), x[3, 5]]

    def look(b: Builder, loaded: Any) -> None:
        _whole(b, loaded)
        b.observe("aliases", probe("aliases", {"loaded": loaded}), Rule("exact", "alias"))
        b.observe("offsets", [loaded[i].storage_offset() for i in range(4)])
        b.observe("identity", same(loaded[0], loaded[4]), Rule("exact", "identity"))

    picked = [b.let(f"v{i}", views[place]) for i, place in enumerate(rng.permutation(len(views))[:4])]
    return [*picked, picked[0]], look


def _parameters(b: Builder, rng: np.random.Generator) -> tuple[Any, Look]:
    p = b.let("p", torch.nn.Parameter(_data(rng), requires_grad=bool(rng.integers(2))))
    b.assign(p.grad, torch.ones_like(p))
    x = b.let("x", Sym(_data(rng, "float64")).requires_grad_())
    b.assign(x.note, "kept")

    def look(b: Builder, loaded: Any) -> None:
        _whole(b, loaded)
        b.observe("kinds", [host.isinstance(loaded[i], torch.nn.Parameter) for i in range(3)])
        b.observe("rest", [loaded[0].grad, loaded[1].note, loaded[2].is_leaf])

    return (p, x, x * 2), look


def _conjugates(b: Builder, rng: np.random.Generator) -> tuple[Any, Look]:
    z = b.let("z", _data(rng, "complex64"))

    def look(b: Builder, loaded: Any) -> None:
        _whole(b, loaded)
        b.observe("bits", [loaded[0].is_conj(), loaded[1].is_neg()])

    return [z.conj(), z.clone().conj().imag], look


def _sparse(b: Builder, rng: np.random.Generator) -> tuple[Any, Look]:
    count = int(rng.integers(0, 6))
    x = b.let("x", torch.sparse_coo_tensor(rng.integers(0, 3, (2, count)), _data(rng, shape=(count, 2)), (3, 3, 2)))

    def look(b: Builder, loaded: Any) -> None:
        b.observe("parts", [loaded._indices(), loaded._values(), loaded.is_coalesced(), host.list(loaded.shape)])

    return x, look


def _compressed(b: Builder, rng: np.random.Generator) -> tuple[Any, Look]:
    by_rows, index_dtype = bool(rng.integers(2)), str(rng.choice(["int32", "int64"]))
    stored = rng.random((3, 3)) < rng.choice([0, 0.5, 0.5])
    indices = (Data.of(part, index_dtype) for part in ([0, *stored.sum(1).cumsum()], stored.nonzero()[1]))
    make = torch.sparse_csr_tensor if by_rows else torch.sparse_csc_tensor
    values = _data(rng, shape=(int(stored.sum()), 2))
    x = b.let("x", make(*indices, values, (3, 3, 2), requires_grad=bool(rng.integers(2))))

    def look(b: Builder, loaded: Any) -> None:
        names = ("crow_indices", "col_indices") if by_rows else ("ccol_indices", "row_indices")
        b.observe("parts", [*(getattr(loaded, name)() for name in (*names, "values")), host.list(loaded.shape)])

    return x, look


def _containers(b: Builder, rng: np.random.Generator) -> tuple[Any, Look]:
    plain = [None, True, int(rng.integers(-(2**62), 2**62)), float(rng.normal()), "naïve ✓", b"\0\xff", 1j]
    named = (torch.Size([2, 3]), getattr(torch, str(rng.choice(DTYPES))), torch.device("cpu"))

    def look(b: Builder, loaded: Any) -> None:
        b.observe("values", [loaded["plain"], loaded["nested"]])
        b.observe("named", host.repr(loaded["named"]))

    return {"plain": plain, "named": named, "nested": {"list": [_data(rng), (_data(rng, "int64"), [])]}}, look


def _trained(b: Builder, rng: np.random.Generator) -> Any:
    """A model whose weights and statistics are given, so that both sides hold the same bits."""
    model = b.let("model", torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2), torch.nn.ReLU()))
    for tensor, shape in ((model[0].weight, (2, 3)), (model[0].bias, (2,)), (model[1].running_mean, (2,))):
        b.do(tensor.data.copy_(Data.of(rng.normal(size=shape), "float32")))
    return model


def _state_dict(b: Builder, rng: np.random.Generator) -> tuple[Any, Look]:
    def look(b: Builder, loaded: Any) -> None:
        b.observe("entries", host.list(loaded.items()))
        b.observe("metadata", host.dict(loaded._metadata))

    return _trained(b, rng).state_dict(), look


def _module(b: Builder, rng: np.random.Generator) -> tuple[Any, Look]:
    x = Data.of(rng.normal(size=(4, 3)), "float32")

    def look(b: Builder, loaded: Any) -> None:
        b.observe("repr", host.repr(loaded))
        b.observe("state", host.dict(loaded.state_dict()))
        b.observe("result", loaded(x), Rule("reduction"))

    return _trained(b, rng).eval(), look


def _training(b: Builder, rng: np.random.Generator) -> tuple[Any, Look]:
    name = str(rng.choice(["Adam", "AdamW", "RMSprop", "Adagrad", "NAdam", "SGD"]))
    options = {"lr": 0.1} | ({"momentum": 0.9} if name == "SGD" else {})
    start, *gradients = (Data.of(rng.normal(size=3), "float64") for _ in range(5))

    def train(b: Builder, values: Any, state: Any, steps: list[Data]) -> tuple[Any, Any, Any]:
        p = b.let("p", torch.nn.Parameter(values))
        optimizer = b.let("optimizer", getattr(torch.optim, name)([p], **options))
        schedule = b.let("schedule", torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5))
        if state is not None:
            b.do(optimizer.load_state_dict(state["optimizer"]))
            b.do(schedule.load_state_dict(state["schedule"]))
        for gradient in steps:
            b.assign(p.grad, gradient)
            b.do(optimizer.step())
            b.do(schedule.step())
        return p, optimizer, schedule

    def look(b: Builder, loaded: Any) -> None:
        b.observe("resumed", train(b, loaded["p"], loaded, gradients[2:])[0], Rule("trajectory"))

    p, optimizer, schedule = train(b, start, None, gradients[:2])
    return {"p": p.detach(), "optimizer": optimizer.state_dict(), "schedule": schedule.state_dict()}, look


SUBJECTS: dict[str, Subject] = {
    **{dtype: _tensor(dtype) for dtype in DTYPES},
    **{build.__name__[1:]: build for build in (_views, _parameters, _conjugates, _sparse, _compressed, _containers)},
    **{build.__name__[1:]: build for build in (_state_dict, _module, _training)},
}


def _saving(subject: str, rng: np.random.Generator, **options: Any) -> tuple[Program, Look]:
    b = Builder()
    value, look = SUBJECTS[subject](b, rng)
    buffer = b.let("buffer", host.io.BytesIO())
    b.do(torch.save(value, buffer, **options))
    b.observe("saved", buffer.getvalue())
    return b.program(), look


def _loading(subject: str, file: Any, look: Look) -> Program:
    b = Builder()
    options = {"weights_only": False} if subject == "module" else {}
    look(b, b.let("loaded", torch.load(host.io.BytesIO(file), **options)))
    return b.program()


def saves(subject: str, rng: np.random.Generator, count: int) -> Iterator[Case]:
    """The target writes, and the reference reads."""
    for _ in range(count):
        program, look = _saving(subject, rng)
        yield Case(program, ("written",), _EXACT, readback=_loading(subject, Sym(Var("saved")), look))


def loads(subject: str, rng: np.random.Generator, count: int, context: Context) -> Iterator[Case]:
    """The reference writes, in the zip format and the one before it, and the target reads."""
    formats = [("zip", "legacy")[i % 2] for i in range(count)]
    drawn = [_saving(subject, rng, _use_new_zipfile_serialization=name == "zip") for name in formats]
    files = context.oracle("torchtwin_oracle.saved_files:written", [program for program, _ in drawn])
    for name, file, (_, look) in zip(formats, files, drawn):
        yield Case(_loading(subject, file, look), (name,), _EXACT)
