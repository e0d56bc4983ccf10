"""`quantize_dynamic`, its layers and its observers.

Where a computed value is quantized again, a difference in its last place may move it by a whole level. So a case is
judged to the last places only if all that it quantizes is given, and otherwise within what a few such moves can do.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ... import Data, Rule, host, same, torch
from ..api.draw import Draw, Writer
from .products import SUM
from .tensors import activations, look

nn, quantization = torch.nn, torch.ao.quantization
QCONFIGS = {
    "qint8": quantization.default_dynamic_qconfig,
    "per_channel": quantization.per_channel_dynamic_qconfig,
    "float16": quantization.float16_dynamic_qconfig,
}
GATED = Rule("sum", scale=1.0)
# A state in [−1, 1] has levels 2/127 apart, and no weight is above 1/4: one move is 0.004 in a gate.
REQUANTIZED = Rule("sum", bound=0.01)
_GATES = {"LSTM": 4, "GRU": 3, "LSTMCell": 4, "GRUCell": 3, "RNNCell": 1}


def _fill(d: Draw, layer: Any, shapes: dict[str, tuple[int, ...]], zeroed: str = "?") -> None:
    """Gives the parameters values, so that both sides hold the same bits. Rows differ in size."""
    # In PyTorch, a bias that requires grad passes that on to the results of float16 layers alone.
    d.b.do(layer.requires_grad_(False))
    for name, shape in shapes.items():
        values = d.rng.uniform(-0.25, 0.25, shape) * d.rng.uniform(0.2, 1, shape[:1] + (1,) * (len(shape) - 1))
        d.b.do(getattr(layer, name).data.copy_(Data.of(values * (zeroed not in name), "float32")))


def _quantized(d: Draw, layer: Any, form: str) -> Any:
    named = {"dtype": getattr(torch, form)} if form != "per_channel" and d.chance() else None
    options = named or {"qconfig_spec": {"0": QCONFIGS[form]}}
    return d.b.let("model", quantization.quantize_dynamic(nn.Sequential(layer), **options))


def linear(d: Draw, form: str) -> tuple[Any, int]:
    """A quantized model of one linear layer, and its number of inputs."""
    k, n, has_bias = d.one_of(1, 3, 8, 33, 70), d.one_of(1, 4, 17, 66), d.chance(0.7)
    layer = d.b.let("layer", nn.Linear(k, n, has_bias))
    _fill(d, layer, {"weight": (n, k)} | ({"bias": (n,)} if has_bias else {}))
    return _quantized(d, layer, form), k


def _linear(form: str, d: Draw) -> None:
    model, k = linear(d, form)
    x = activations(d, d.one_of((1, k), (2, k), (7, k), (3, 5, k), (40, k)))
    d.b.observe("result", model(d.b.let("x", x)), SUM)
    if form == "float16":
        d.fact("weight", model[0].weight())
    else:
        look(d, "weight", model[0].weight(), per_channel=form == "per_channel")
    d.fact("description", [host.repr(model), host.list(model.state_dict()), host.list(model.parameters())], "structure")


def _state(d: Draw, name: str, *shape: int) -> Any:
    parts = [Data.of(d.rng.uniform(-1, 1, shape), "float32") for _ in range(1 + name.startswith("LSTM"))]
    return tuple(parts) if len(parts) == 2 else parts[0]


def _recurrent_shapes(name: str, inputs: int, width: int, suffix: str = "") -> dict[str, tuple[int, ...]]:
    gates = _GATES[name] * width
    shapes = {"weight_ih": (gates, inputs), "weight_hh": (gates, width), "bias_ih": (gates,), "bias_hh": (gates,)}
    return {key + suffix: shape for key, shape in shapes.items()}


def cell(d: Draw, name: str, form: str) -> tuple[Any, tuple[Any, ...]]:
    """A quantized model of one cell, and arguments for that."""
    inputs, width, batch = d.one_of(1, 5, 18), d.one_of(1, 3, 17), d.one_of(1, 2, 9)
    options = {"nonlinearity": d.one_of("tanh", "relu")} if name == "RNNCell" else {}
    layer = d.b.let("layer", getattr(nn, name)(inputs, width, **options))
    _fill(d, layer, _recurrent_shapes(name, inputs, width))
    x = Data.of(d.rng.normal(size=(batch, inputs)), "float32")
    return _quantized(d, layer, form), (x, _state(d, name, batch, width)) if d.chance(0.8) else (x,)


def _cell(name: str, d: Draw) -> None:
    model, arguments = cell(d, name, d.one_of("qint8", "qint8", "float16"))
    d.b.observe("state", model[0](*arguments), GATED)
    d.fact("description", [host.repr(model), host.list(model.state_dict())], "structure")


def stack(d: Draw, name: str, form: str) -> tuple[Any, tuple[Any, ...], Rule]:
    """A quantized model of one LSTM or GRU, arguments for that, and how closely its results can agree."""
    # Only what is given gets quantized in a single step, and with no weights on the state.
    way = d.one_of("one step", "no feedback", "any", "any")
    inputs, width, batch, steps = d.one_of(2, 9), d.one_of(2, 5), d.one_of(1, 3), 1 if way == "one step" else 4
    depth, both_ways, batch_first = d.one_of(1, 2) if way == "any" else 1, d.chance(), d.chance()
    layer = d.b.let("layer", getattr(nn, name)(inputs, width, depth, batch_first=batch_first, bidirectional=both_ways))
    for level in range(depth):
        for suffix in ("", "_reverse")[: 1 + both_ways]:
            shapes = _recurrent_shapes(name, width * (1 + both_ways) if level else inputs, width, f"_l{level}{suffix}")
            _fill(d, layer, shapes, "weight_hh" if way == "no feedback" else "?")
    x = Data.of(d.rng.normal(size=(batch, steps, inputs) if batch_first else (steps, batch, inputs)), "float32")
    arguments = (x, _state(d, name, depth * (1 + both_ways), batch, width)) if d.chance(0.8) else (x,)
    if way != "one step" and d.chance():
        lengths = [int(length) for length in d.rng.integers(1, steps + 1, batch)]
        arguments = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first, enforce_sorted=False), *arguments[1:]
    return _quantized(d, layer, form), arguments, REQUANTIZED if way == "any" and form != "float16" else GATED


def observe_stack(d: Draw, layer: Any, arguments: tuple[Any, ...], rule: Rule) -> None:
    result = d.b.let("result", layer(*arguments))
    d.b.observe("output", result[0].data, rule)
    d.b.observe("state", result[1], rule)


def _stack(name: str, form: str, d: Draw) -> None:
    model, arguments, rule = stack(d, name, form)
    observe_stack(d, model[0], arguments, rule)
    d.fact(
        "description", [host.repr(model), host.list(model.state_dict()), host.list(model[0].get_weight())], "structure"
    )


def embedding(d: Draw) -> tuple[Any, Any]:
    """A quantized model of one embedding, and indices for that."""
    rows, width = d.one_of(1, 4, 9), d.one_of(4, 8, 36)
    layer = d.b.let("layer", nn.Embedding(rows, width))
    _fill(d, layer, {"weight": (rows, width)})
    model = d.b.let("model", quantization.quantize_dynamic(nn.Sequential(layer), dtype=torch.quint8))
    return model, d.rng.integers(rows, size=d.one_of((5,), (2, 3)))


def _embedding(d: Draw) -> None:
    model, indices = embedding(d)
    d.b.observe("rows", model(indices), SUM)
    d.fact("levels", model[0].weight().int_repr())
    d.fact("description", [host.repr(model), host.list(model.state_dict())], "structure")


def _selection(d: Draw) -> None:
    inner = nn.Sequential(nn.Linear(2, 2), nn.GRU(2, 2), nn.Sequential(nn.Linear(2, 2), nn.LSTMCell(2, 2)))
    others = nn.RNN(2, 2), nn.Conv1d(2, 2, 1), nn.MultiheadAttention(2, 1), nn.Dropout()
    model = d.b.let("model", nn.Sequential(nn.Linear(2, 2), inner, nn.LSTM(2, 2), *others))
    keys = d.some([nn.Linear, nn.GRU, nn.LSTM, nn.Sequential, "0", "1", "1.0", "1.2", "1.2.1"], d.one_of(1, 2, 3))
    configs = [d.one_of(None, *QCONFIGS.values()) if isinstance(key, str) else QCONFIGS["qint8"] for key in keys]
    # A cell takes no scales by channel in PyTorch, so only a linear layer is given those.
    configs = [
        QCONFIGS["qint8"] if config is QCONFIGS["per_channel"] and key != "0" else config
        for key, config in zip(keys, configs)
    ]
    spec, inplace = d.one_of(None, host.set(keys), host.dict(host.zip(keys, configs))), d.chance()
    made = d.b.let(
        "made",
        quantization.quantize_dynamic(model, spec, getattr(torch, d.one_of("qint8", "float16")), inplace=inplace),
    )
    d.fact("layers", [host.repr(made), host.repr(model)], "structure")
    d.fact("in place", same(made, model), "identity")
    d.fact("modes", [made.training, model.training, host.hasattr(made, "qconfig")], "state")


def _observer(by_channel: bool, d: Draw) -> None:
    dtype, scheme = d.one_of("qint8", "quint8"), d.one_of("affine", "symmetric")
    options = {
        "dtype": getattr(torch, dtype),
        "qscheme": getattr(torch, f"per_{'channel' if by_channel else 'tensor'}_{scheme}"),
    }
    ranged = {"quant_min": 0, "quant_max": 15} if dtype == "quint8" else {"quant_min": -127, "quant_max": 127}
    options |= d.one_of({}, ranged, {"reduce_range": (dtype, scheme) != ("quint8", "symmetric")})
    options |= {"ch_axis": d.one_of(0, 1)} if by_channel else {}
    kind = quantization.PerChannelMinMaxObserver if by_channel else quantization.MinMaxObserver
    observer = d.b.let("observer", d.one_of(kind(**options), kind.with_args(**options)()))
    for _ in range(d.one_of(1, 2)):
        d.b.do(observer(activations(d, (3, 4, 2))))
    chosen = d.b.let("chosen", observer.calculate_qparams())
    d.b.observe("scale", chosen[0], Rule("elementwise"))
    d.fact("zero point", chosen[1])
    d.fact("state", host.dict(observer.state_dict()), "state")


def _refusals(d: Draw) -> None:
    model = d.b.let("model", quantization.quantize_dynamic(nn.Sequential(nn.Linear(3, 2), nn.LSTM(3, 2))))
    calls = {
        "a vector": model[0](torch.ones(3)),
        "float64": model[0](np.ones((1, 3))),
        "too many features": model[0](torch.ones(1, 4)),
        "a state of another size": model[1](torch.ones(1, 1, 3), (torch.ones(1, 2, 2), torch.ones(1, 2, 2))),
        "a plain dtype": quantization.quantize_dynamic(nn.Sequential(nn.Linear(3, 2)), dtype=torch.int8),
        "an embedding in qint8": quantization.quantize_dynamic(
            nn.Sequential(nn.Embedding(3, 2)), host.set([nn.Embedding])
        ),
    }
    for label in d.some(list(calls), 2):
        with d.b.attempt(label):
            d.b.do(calls[label])


WRITERS: dict[str, Writer] = {
    **{f"Linear/{form}": partial(_linear, form) for form in QCONFIGS},
    **{f"{name}/{form}": partial(_stack, name, form) for name in ("LSTM", "GRU") for form in QCONFIGS},
    **{f"{name}/step": partial(_cell, name) for name in _GATES if name.endswith("Cell")},
    "Embedding/quint8": _embedding,
    "quantize_dynamic/selection": _selection,
    "quantize_dynamic/errors": _refusals,
    "MinMaxObserver/float32": partial(_observer, False),
    "PerChannelMinMaxObserver/float32": partial(_observer, True),
}
