"""Programs for `nn.init` and `nn.utils`."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from ...builder import Builder, host, torch
from ..api.draw import Draw, Writer
from .sample import DRAWN, EXACT, GRADIENT, indices, pattern, values
from .system import Script, attempts

nn = torch.nn
utils = nn.utils

_FILLS: dict[str, list[tuple[Any, ...]]] = {
    "uniform_": [(), (-3.0, 1.0)],
    "normal_": [(), (1.0, 0.2)],
    "trunc_normal_": [(), (0.0, 0.02), (0.0, 1.0, 2.0, 3.0), (1.0, 2.0, -0.1, 0.1)],
    "constant_": [(0.3,)],
    "ones_": [()],
    "zeros_": [()],
    "eye_": [()],
    "dirac_": [(), (2,)],
    "xavier_uniform_": [(), (0.5,)],
    "xavier_normal_": [(), (0.5,)],
    "kaiming_uniform_": [(), (0.2, "fan_out"), (0, "fan_in", "tanh"), (0, "sideways")],
    "kaiming_normal_": [(), (0, "fan_out", "relu"), (0, "fan_in", "selu"), (0, "fan_in", "swish")],
    "orthogonal_": [(), (2.0,)],
    "sparse_": [(0.3,), (0.5, 1.0)],
}


def _fill(name: str, b: Builder) -> None:
    for shape in ((5,), (3, 7), (7, 3), (4, 3, 2, 3)):
        weight = b.let("weight", nn.Parameter(torch.zeros(shape)))
        attempts(b, *(getattr(nn.init, name)(weight, *args) for args in _FILLS[name]))
    b.observe("next draw", torch.rand(2), DRAWN)


def _clipping(b: Builder) -> None:
    parameters = b.let("parameters", [values(3, 4), values(5), values(2)])
    clips = [utils.clip_grad_norm_(parameters, limit, order) for limit in (0.5, 99) for order in (1, 2, math.inf)]
    for clip in (*clips, utils.clip_grad_value_(parameters, 0.5)):
        b.assign(parameters[0].grad, values(3, 4, grad=False))
        b.assign(parameters[1].grad, values(5, grad=False))
        b.observe("result", clip)
        b.observe("gradients", [parameters[place].grad for place in range(3)], GRADIENT)
    b.do(parameters[1].grad.fill_(math.inf))
    attempts(b, utils.clip_grad_norm_(parameters, 1, error_if_nonfinite=True), utils.clip_grad_norm_([], 1))


def _vectors(b: Builder) -> None:
    parameters, vector = b.let("parameters", [values(2, 3), values(2)]), b.let("vector", values(8, grad=False))
    b.observe("flat", utils.parameters_to_vector(parameters))
    b.do(utils.vector_to_parameters(vector, parameters))
    b.do(vector.mul_(2))
    b.observe("parameters", parameters)


def _sequences(b: Builder) -> None:
    rnn, rows = utils.rnn, b.let("rows", [values(length, 2) for length in (2, 4, 1, 3)])
    packed = b.let("packed", rnn.pack_sequence(rows, enforce_sorted=False))
    padded = b.let("padded", rnn.pad_packed_sequence(packed, True, -1.0, 6))
    b.observe("packed and padded", [packed, padded, rnn.unpack_sequence(packed), packed.double()])
    b.do(padded[0].backward(pattern(padded[0], 1)))
    b.observe("gradients", [rows[place].grad for place in range(4)], GRADIENT)
    attempts(
        b,
        *(rnn.pad_sequence(rows, first, 7.0, side) for first in (False, True) for side in ("left", "right", "up")),
        *(rnn.pack_padded_sequence(indices(3, 2, below=9), lengths) for lengths in ([3, 1], [1, 3], [2, 0], [2])),
        rnn.pad_packed_sequence(packed, total_length=3),
    )


def drawn_sequences(d: Draw) -> None:
    b, rnn, first = d.b, utils.rnn, d.chance()
    lengths, features = [d.one_of(1, 2, 5) for _ in range(d.one_of(1, 1, 2, 4))], d.one_of((), (1,), (3,), (2, 2))
    rows = b.let("rows", [d.weight(length, *features) for length in lengths])
    b.observe("padded", padded := b.let("padded", rnn.pad_sequence(rows, first, d.one_of(0.0, -1.0))))
    # PyTorch transposes what it is given, in place.
    b.observe("unpadded", rnn.unpad_sequence(padded.clone(), torch.tensor(lengths), first))
    with b.attempt("packing"):
        given = d.one_of(lengths, torch.tensor(lengths))
        packed = b.let("packed", rnn.pack_padded_sequence(padded, given, first, enforce_sorted=d.chance(0.3)))
        b.observe("packed", packed[:2])
        again = b.let("again", rnn.pad_packed_sequence(packed, d.chance(), 2.0, d.one_of(None, 6)))
        b.observe("padded again", again)
        b.do(again[0].backward(pattern(again[0], 1)))
        b.observe("gradient", rows[-1].grad, GRADIENT)


def drawn_clipping(d: Draw) -> None:
    b, count, dtype = d.b, d.one_of(1, 1, 2, 4), d.one_of("float32", "float32", "float64")
    shapes = [d.shape() for _ in range(count)]
    parameters = b.let("parameters", [d.dense(shape, dtype, grad=True) for shape in shapes])
    for place, shape in enumerate(shapes):
        b.assign(parameters[place].grad, d.data(shape, dtype) if not place or d.chance(0.7) else None)
    given, foreach = d.one_of(parameters, host.iter(parameters), parameters[0]), d.one_of(None, False, True)
    by_norm = utils.clip_grad_norm_(given, d.one_of(0.5, 2, 1000), d.one_of(1, 2.0, 2.0, 3), foreach=foreach)
    d.attempt("result", d.one_of(by_norm, by_norm, utils.clip_grad_value_(given, 0.5, foreach=foreach)))
    b.observe("gradients", [parameters[place].grad for place in range(count)], GRADIENT)


def _rewritten(steps: list[Any], undo: Any, b: Builder) -> None:
    """Replace a layer's weight by something derived, train through it, and make it ordinary again."""
    for made, batch in (
        (nn.Linear(3, 3), values(2, 3)),
        (nn.Linear(5, 3), values(2, 5)),
        (nn.ConvTranspose1d(3, 4, 2), values(2, 3, 3)),
    ):
        layer, x = b.let("layer", made), b.let("x", batch)
        for step in steps:
            b.do(step(layer))
        b.observe("keys", host.list(layer.state_dict()), EXACT)
        optimizer = b.let("optimizer", torch.optim.SGD(layer.parameters(), lr=0.1))
        with b.loop("training", [True, True, False]) as training:
            output = b.let("output", layer.train(training)(x))
            b.do(output.backward(pattern(output, 1)))
            b.do(optimizer.step())
            b.observe("output and state", [output, layer.state_dict()])
        b.do(undo(layer, "weight"))
        b.observe("ordinary again", [host.repr(layer), layer.state_dict(keep_vars=True)])
        attempts(b, undo(layer, "weight"))


def _fusion(b: Builder) -> None:
    norm = b.let("norm", nn.BatchNorm1d(3))
    b.do(norm(values(6, 3)))
    b.do(norm.eval())
    b.observe("conv", utils.fuse_conv_bn_eval(nn.Conv1d(2, 3, 2, bias=False).eval(), norm).state_dict(keep_vars=True))
    b.observe("linear", utils.fuse_linear_bn_eval(nn.Linear(2, 3).eval(), norm).state_dict(keep_vars=True))


def _functional_call(b: Builder) -> None:
    model, weight = b.let("model", nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))), b.let("weight", values(2, 2))
    b.assign(model[1].weight, model[0].weight)
    call = partial(utils.stateless.functional_call, model, {"0.weight": weight}, values(2))
    attempts(b, call(), call(tie_weights=False), call(strict=True), model.state_dict())


_ready, _prune, _plain = utils.parametrizations, utils.prune, utils.parametrize.remove_parametrizations
_REWRITES: dict[str, tuple[list[Any], Any]] = {
    "weight_norm/rows": ([utils.weight_norm], utils.remove_weight_norm),
    "weight_norm/whole": ([partial(utils.weight_norm, dim=None)], utils.remove_weight_norm),
    "spectral_norm/default": ([utils.spectral_norm], utils.remove_spectral_norm),
    "parametrizations.weight_norm/columns": ([partial(_ready.weight_norm, dim=1)], _plain),
    "parametrizations.spectral_norm/default": ([_ready.spectral_norm], _plain),
    **{
        f"parametrizations.orthogonal/{name}{'' if base else '_plain'}": (
            [partial(_ready.orthogonal, orthogonal_map=name, use_trivialization=base)],
            _plain,
        )
        for name in ("matrix_exp", "cayley", "householder")
        for base in (True, False)
    },
    "parametrize/chain": (
        [
            partial(utils.parametrize.register_parametrization, tensor_name="weight", parametrization=step)
            for step in (nn.Tanh(), nn.Softplus())
        ],
        partial(_plain, leave_parametrized=False),
    ),
    **{
        f"prune.{name}/twice": (
            [partial(getattr(_prune, name), name="weight", amount=amount, **more) for amount in (0.3, 1)],
            _prune.remove,
        )
        for name, more in (
            ("l1_unstructured", {}),
            ("random_unstructured", {}),
            ("ln_structured", {"n": 2, "dim": 1}),
            ("random_structured", {"dim": 0}),
        )
    },
}

WRITERS: dict[str, Writer] = {"nn.utils.rnn/drawn": drawn_sequences, "nn.utils.clip_grad/drawn": drawn_clipping}
SCRIPTS: dict[str, Script] = {
    **{f"nn.init.{name}/seeded": partial(_fill, name) for name in _FILLS},
    **{f"nn.utils.{name}": partial(_rewritten, *rewrite) for name, rewrite in _REWRITES.items()},
    "nn.utils.clip_grad/norm_and_value": _clipping,
    "nn.utils.parameters_to_vector/and_back": _vectors,
    "nn.utils.rnn/pack_and_pad": _sequences,
    "nn.utils.fusion/batch_norm": _fusion,
    "nn.utils.stateless.functional_call/tied": _functional_call,
}
