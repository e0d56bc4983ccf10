"""Drawn sequences of what programs do to a model, with all of its state observed after each move.

Nothing is drawn at run time: weights come as data and no layer has dropout, so the judge can rerun a case in float64.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from ... import Case, Context, Data, Rule, host, probe, torch
from ..api.draw import Draw
from .sample import COMPUTED, EXACT, GRADIENT, load_weights

nn = torch.nn

_WIDTH = 3
#: Layers that keep the shape (batch, 3, 3), with whether each has a weight of shape (3, 3).
_LAYERS = (
    *[(nn.Linear(_WIDTH, _WIDTH), True)] * 2,
    (nn.Linear(_WIDTH, _WIDTH, bias=False), True),
    *[(nn.BatchNorm1d(_WIDTH, eps=0.1), False), (nn.BatchNorm1d(_WIDTH, 0.1, None), False)],
    (nn.InstanceNorm1d(_WIDTH, 0.1, affine=True, track_running_stats=True), False),
    (nn.LayerNorm(_WIDTH, 0.1), False),
    (nn.Conv1d(_WIDTH, _WIDTH, 3, padding=1), False),
    (nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.Tanh()), False),
    (nn.Tanh(), False),
)
_IDENTITY = Rule("exact", "identity")
# A model in float64 may have been in float32 before.
_OUTPUT, _GRADIENT = replace(COMPUTED, precision="float32"), replace(GRADIENT, precision="float32")
_STATE = replace(_OUTPUT, symptom="state")


class _Session(Draw):
    """A `model` of three layers, an optimizer, and a `log` in which hooks note their calls."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.dtype, self.names = "float32", 0
        self.log = self.b.let("log", [])
        self.layers = [self.one_of(*_LAYERS[:3]), self.one_of(*_LAYERS), self.one_of(*_LAYERS)]
        self.model = self.built("model", nn.Sequential(*(layer for layer, _ in self.layers)))
        self.handles: list[Any] = []
        self.outputs: list[Any] = []
        self.is_hooked = False
        self.optimizer: Any = None

    def built(self, name: str, module: Any) -> Any:
        module = self.b.let(name, module.to(getattr(torch, self.dtype)) if self.dtype != "float32" else module)
        load_weights(self.b, module, self.rng, self.dtype)
        return module

    def name(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    def part(self) -> Any:
        return self.one_of(self.model, *(self.model[index] for index in range(3)))

    def batch(self) -> Data:
        shape = (self.one_of(2, 4), _WIDTH, _WIDTH)
        return Data.of(self.rng.uniform(-2, 2, shape), self.dtype, requires_grad=self.chance())

    def survey(self) -> None:
        b, model = self.b, self.model
        members = b.let("members", host.dict(model.named_parameters(remove_duplicate=False)))
        b.observe("one object", probe("identities", members), _IDENTITY)
        gradients = host.map(host.operator.attrgetter("grad"), members.values())
        b.observe("gradients", host.dict(host.zip(members, gradients)), _GRADIENT)
        b.observe("state", model.state_dict(keep_vars=True), _STATE)
        b.observe("modes", host.list(host.map(host.operator.attrgetter("training"), model.modules())), EXACT)
        b.observe("hooks called", self.log, EXACT)


def call(s: _Session) -> None:
    tracked = s.chance(0.85)
    with nullcontext() if tracked else s.b.within(torch.no_grad()):
        output = s.b.let(s.name("y"), s.model(s.batch()))
    s.b.observe("output", output)
    s.outputs += [output] * tracked


def backward(s: _Session) -> None:
    """Perhaps of a call from before a hook came or went."""
    if not s.outputs:
        call(s)
    if s.outputs:
        output = s.outputs.pop(s.one_of(0, -1))
        with s.b.attempt("backward"):  # all may be frozen
            s.b.do(output.backward(probe("upstream", output, int(s.rng.integers(32))) / 8))


def freeze(s: _Session) -> None:
    s.outputs.clear()
    s.b.do(s.one_of(s.part(), s.part(), s.model[0].weight).requires_grad_(s.chance(0.35)))


def switch(s: _Session) -> None:
    part = s.part()
    s.b.do(s.one_of(part.eval(), part.train(), part.train(False)))


def convert(s: _Session) -> None:
    s.dtype, s.outputs, s.optimizer = s.one_of("float32", "float64"), [], None
    dtype, held = getattr(torch, s.dtype), s.b.let("held", s.model[0].weight)
    s.b.do(s.one_of(s.model.to(dtype), s.model.to("cpu", dtype), s.model.to(torch.empty(0, dtype=dtype))))
    s.b.observe("is kept", probe("identities", {"held": held, "weight": s.model[0].weight}), _IDENTITY)


def tie(s: _Session) -> None:
    index = s.one_of(1, 2)
    if s.layers[index][1] and s.chance(0.7):
        s.b.assign(s.model[index].weight, s.model[0].weight)
    else:
        s.layers[index] = s.layers[index - 1]
        s.b.assign(s.model[index], s.model[index - 1])


def replace_part(s: _Session) -> None:
    if s.chance(0.4):
        s.b.assign(s.model[0].weight, nn.Parameter(Data.of(s.rng.uniform(-1, 1, (_WIDTH, _WIDTH)), s.dtype)))
    elif s.chance(0.2):
        s.b.assign(s.model[0].bias, None)
        s.layers[0] = _LAYERS[2]
    else:
        index = s.one_of(1, 2)
        s.layers[index] = s.one_of(*_LAYERS)
        s.b.assign(s.model[index], s.built("layer", s.layers[index][0]))


def copy(s: _Session) -> None:
    """The copy becomes the model, and the original is spoilt."""
    original, s.outputs, s.optimizer, s.handles = s.b.let("original", s.model), [], None, []
    if s.is_hooked or s.chance():  # pickle cannot store a hook that is a closure
        s.b.let("model", host.copy.deepcopy(original))
    else:
        s.b.let("model", _through_a_file(s, original, weights_only=False))
    s.b.do(original[0].weight.detach().zero_())


def _through_a_file(s: _Session, value: Any, **options: Any) -> Any:
    file = s.b.let("file", host.io.BytesIO())
    s.b.do(torch.save(value, file))
    s.b.do(file.seek(0))
    return torch.load(file, **options)


def load(s: _Session) -> None:
    """From another model of its kind, or into one."""
    s.outputs.clear()
    other = s.built("other", nn.Sequential(*(layer for layer, _ in s.layers)))
    donor, taker = (other, s.model) if (is_kept := s.chance()) else (s.model, other)
    state = s.b.let("state", _through_a_file(s, donor.state_dict()) if s.chance() else donor.state_dict())
    if s.chance(0.2):
        s.b.do(state.pop("0.weight"))
    with s.b.attempt("load_state_dict"):
        s.b.observe("keys", taker.load_state_dict(state, s.chance(), assign=s.chance(0.3)), EXACT)
    if not is_kept:
        s.b.let("model", other)
        s.optimizer, s.handles, s.is_hooked = None, [], False


_HOOKS: dict[str, tuple[tuple[str, ...], Callable[..., Any]]] = {
    "register_forward_pre_hook": (("module", "args"), lambda module, args: args[0] * 0.5),
    "register_forward_hook": (("module", "args", "output"), lambda module, args, output: output + 0.25),
    "register_full_backward_pre_hook": (("module", "grads"), lambda module, grads: (grads[0] * 2,)),
    "register_full_backward_hook": (("module", "grads", "upstream"), lambda *_: None),
}


def hook(s: _Session) -> None:
    method, name, changes = s.one_of(*_HOOKS), s.name("hook"), s.chance()
    parameters, result = _HOOKS[method]

    def body(*args: Any) -> Any:
        s.b.do(s.log.append(name))
        return result(*args) if changes else None

    options = {"prepend": True} if s.chance(0.3) else {}
    handle = getattr(s.part(), method)(s.b.function(name, parameters, body), **options)
    s.handles.append(s.b.let(s.name("handle"), handle))
    s.is_hooked = True


def unhook(s: _Session) -> None:
    """Perhaps for the second time."""
    if s.handles:
        s.b.do(s.one_of(*s.handles).remove())


def clear(s: _Session) -> None:
    owner = s.optimizer if s.optimizer is not None and s.chance() else s.part()
    s.b.do(owner.zero_grad(*s.one_of((), (False,), (True,))))


def step(s: _Session) -> None:
    """The optimizer may be older than some of the parameters."""
    if s.optimizer is None:
        parameters = s.model.parameters()
        kinds = torch.optim.SGD(parameters, 0.125, 0.5), torch.optim.AdamW(parameters, 0.125, eps=0.5)
        s.optimizer = s.b.let("optimizer", s.one_of(*kinds))
    s.outputs.clear()
    s.b.do(s.optimizer.step())


_TRAINING = (call, backward, backward, clear, step)
#: The moves that every sequence of a theme has. Each takes a random part of `_TRAINING` too.
THEMES: dict[str, tuple[Callable[[_Session], None], ...]] = {
    "frozen": (freeze, switch),
    "converted": (convert, tie),
    "tied": (tie, replace_part),
    "copied": (copy, tie, freeze, switch),
    "loaded": (load, tie, freeze),
    "hooked": (hook, hook, unhook, call),
    "mixed": (freeze, switch, convert, tie, replace_part, copy, load, hook, unhook),
}


def cases(theme: str, id: str, context: Context) -> Iterator[Case]:
    for number in range(context.by_depth(3, 20, 200) * (1 + (theme == "mixed"))):
        s = _Session(context.rng(id, number))
        moves = (*THEMES[theme], backward, *s.some(_TRAINING, s.one_of(2, 5)))
        made = [s.one_of(*moves) for _ in range(s.one_of(5, 10, 18))]
        for move in made:
            move(s)
            s.survey()
        yield Case(s.b.program(), tuple(sorted({move.__name__ for move in made})), _OUTPUT)
