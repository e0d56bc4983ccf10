"""Checkpoints of quantized tensors and models, which one side writes and the other reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ... import Builder, Case, Context, Program, Rule, Sym, host, torch
from ...program import Var
from ..api.draw import Draw
from . import layers, tensors
from .products import SUM

#: Observes what was loaded.
Look = Callable[[Draw, Any], None]
#: Builds an object, and says how to look at it and whether `weights_only` can load it.
Subject = Callable[[Draw], tuple[Any, Look, bool]]


def _tensors(d: Draw) -> tuple[Any, Look, bool]:
    dtype = d.one_of("qint8", "quint8", "qint32")
    whole = d.b.let("whole", tensors.per_tensor(d, dtype, (4, 6)))
    rows = d.b.let("rows", tensors.per_channel(d, dtype, (3, 5), d.one_of(0, 1), dtype != "quint8" or d.chance()))

    def look(d: Draw, loaded: Any) -> None:
        for place in range(3):
            tensors.look(d, f"tensor {place}", loaded[place], per_channel=place == 2)
        d.fact("view", [host.list(loaded[1].stride()), loaded[1].storage_offset()], "strides")

    return [whole, whole[1:].t(), rows], look, True


def _model(kind: str, as_state: bool, d: Draw) -> tuple[Any, Look, bool]:
    """A state dict is loaded into a model that is built alike, but of zeros."""
    seed = int(d.rng.integers(2**31))

    def build(d: Draw) -> tuple[Any, Callable[[Any], None]]:
        d.rng = np.random.default_rng(seed)
        form = d.one_of(*layers.QCONFIGS)
        if kind == "Linear":
            model, width = layers.linear(d, form)
            return model, lambda m: d.b.observe("result", m(tensors.activations(d, (3, width))), SUM)
        if kind == "Embedding":
            model, indices = layers.embedding(d)
            return model, lambda m: d.b.observe("result", m(indices), SUM)
        if kind == "cell":
            model, given = layers.cell(d, d.one_of("LSTMCell", "GRUCell", "RNNCell"), d.one_of("qint8", "float16"))
            return model, lambda m: d.b.observe("result", m[0](*given), layers.GATED)
        model, given, rule = layers.stack(d, d.one_of("LSTM", "GRU"), form)
        return model, lambda m: layers.observe_stack(d, m[0], given, rule)

    def look(d: Draw, loaded: Any) -> None:
        _, run = build(d)
        if as_state:
            with d.b.loop("parameter", Sym(Var("layer")).parameters()) as parameter:
                d.b.do(parameter.data.zero_())
            blank = torch.nn.Sequential(Sym(Var("layer")))
            dtype = torch.quint8 if kind == "Embedding" else torch.qint8
            state, loaded = loaded, d.b.let("blank", torch.ao.quantization.quantize_dynamic(blank, dtype=dtype))
            d.b.do(loaded.load_state_dict(state))
        run(loaded)

    model, _ = build(d)
    return model.state_dict() if as_state else model, look, as_state and kind in ("Linear", "Embedding")


SUBJECTS: dict[str, Subject] = {
    "tensors": _tensors,
    **{f"{kind}_state": partial(_model, kind, True) for kind in ("Linear", "recurrent", "cell", "Embedding")},
    **{f"{kind}_module": partial(_model, kind, False) for kind in ("Linear", "recurrent", "cell")},
}


def _saving(subject: str, d: Draw) -> tuple[Program, Callable[[Any], Program]]:
    """The program that saves, and what makes one that loads a file."""
    value, look, is_plain = SUBJECTS[subject](d)
    buffer = d.b.let("buffer", host.io.BytesIO())
    d.b.do(torch.save(value, buffer))
    d.b.observe("saved", buffer.getvalue())

    def loading(file: Any) -> Program:
        d.b = Builder()
        look(d, d.b.let("loaded", torch.load(host.io.BytesIO(file), weights_only=is_plain)))
        return d.b.program()

    return d.b.program(), loading


def saves(subject: str, draws: Sequence[Draw]) -> Iterator[Case]:
    """The target writes, and the reference reads."""
    for d in draws:
        program, loading = _saving(subject, d)
        yield Case(program, ("quantized", "written"), Rule("exact"), readback=loading(Sym(Var("saved"))))


def loads(subject: str, draws: Sequence[Draw], context: Context) -> Iterator[Case]:
    """The reference writes, and the target reads."""
    drawn = [_saving(subject, d) for d in draws]
    files = context.oracle("torchtwin_oracle.saved_files:written", [program for program, _ in drawn])
    for file, (_, loading) in zip(files, drawn):
        yield Case(loading(file), ("quantized",), Rule("exact"))
