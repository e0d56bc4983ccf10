"""The search for the layer at fault: every call of a layer is run again by itself, on the reference's own inputs."""

from __future__ import annotations

import pickle
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from torchtwin_reports.layers import Fault, LayerResult, LayerStatus, Measure

from ..judging.tolerances import EPS
from . import weights
from .candidates import Model
from .errors import relative_error
from .inputs import Inputs
from .judge import Judge, Ruling
from .names import is_within
from .runner import Answer, Call, Question, Training

_GLARING = 0.01  # on shrunk inputs a sound formula may lose digits, so only another answer altogether counts
_STEP = 1e-4  # of the weights' norm, for the default optimizer
_NOT_COMPARABLE = ("exception", "structure", "shape")


@dataclass
class Node:
    """One call of one of the reference's layers."""

    call: Call
    inputs: Inputs | None
    children: list[Node] = field(default_factory=list)
    ruling: Ruling = field(default_factory=lambda: Ruling(skipped="it was not asked for"))

    @property
    def name(self) -> str:
        return self.call[0]

    def walk(self) -> list[Node]:
        """In the order in which they return."""
        return [*(node for child in self.children for node in child.walk()), self]

    @property
    def holds_fault(self) -> bool:
        return any(node.ruling.symptom for node in self.walk()[:-1])


def record(reference: Model, question: Question) -> tuple[Node, Answer]:
    """Run the reference, and keep what each of its layers was given."""
    root = Node(("", 0), question.inputs)
    pending, counts = [root], Counter[str]()

    def enter(name: str, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        try:
            inputs = Inputs.of(reference.library, args, kwargs)
        except (pickle.PicklingError, TypeError, AttributeError, RuntimeError):
            inputs = None
        pending[-1].children.append(node := Node((name, counts[name]), inputs))
        pending.append(node)
        counts[name] += 1

    def leave(*_: Any) -> None:
        pending.pop()

    with ExitStack() as stack:
        for name, layer in reference.model.named_modules():
            if name and not isinstance(layer, reference.library.module.jit.ScriptModule):
                stack.enter_context(
                    layer.register_forward_pre_hook(partial(enter, name), with_kwargs=True, prepend=True)
                )
                stack.enter_context(layer.register_forward_hook(leave, always_call=True))
        return root, reference.run(question)


class Tracer:
    def __init__(self, reference: Model, candidate: Model, judge: Judge, seed: int, gradients: bool) -> None:
        self._reference, self._candidate, self._judge = reference, candidate, judge
        self._seed, self._gradients = seed, gradients
        model, self._traits = reference.model, candidate.traits()
        self._ours = reference.layers([name for name, _ in model.named_modules()])
        self._theirs = candidate.layers(list(self._ours))
        self._parameters = [
            name for name, weight in model.named_parameters(remove_duplicate=False) if weight.requires_grad
        ]
        self._buffers = [name for name, _ in model.named_buffers()] if model.training else []
        self._weights = candidate.weights([name for group in reference.state() for name in group] + self._buffers)

    def isolate(self, root: Node, only: str) -> None:
        """Give a ruling to each call within the layer `only`."""
        fused = {id(node) for parent in root.walk() for node in self._fused(parent.children)}
        for node in [node for node in root.walk() if is_within(node.name, only)]:
            if node.name not in self._theirs:
                node.ruling = Ruling(skipped="the candidate has no such layer")
            elif id(node) in fused:
                node.ruling = Ruling(skipped="the candidate has fused it with another")
            else:
                node.ruling = self._ruling(node)
        if self._traits.is_compiled and root.ruling.symptom and not root.holds_fault:
            self._descend_compiled(root)

    def train(self, root: Node, steps: int, optimizer: tuple[str, dict[str, Any]] | None) -> Ruling:
        """Take optimizer steps on every side, and compare the weights, buffers and outputs that come of them."""
        question = self._question(root)
        if not question.parameters or {*self._parameters} - {*question.parameters}:
            return Ruling(skipped="the candidate does not hold the same weights")
        if optimizer is None:
            sizes = self._reference.run(question).values
            ours = self._reference.weights(question.parameters)
            norm = sum(float((abs(weight.fold) ** 2).sum()) for weight in ours.values())
            slope = sum(float((abs(fold) ** 2).sum()) for (kind, _), fold in sizes.items() if kind == "gradient")
            optimizer = "SGD", {"lr": _STEP * (norm / slope) ** 0.5 if slope else _STEP}
        return self._judge.rule(replace(question, training=Training(steps, *optimizer)))

    def uncompared(self) -> list[str]:
        """The parameters whose gradients cannot be compared."""
        return [name for name in self._parameters if self._gradients and not self._is_equal(name)]

    def results(self, root: Node) -> list[LayerResult]:
        """A row for each call, with the error that has built up there in a run of the whole model."""
        judge, nodes = self._judge, root.walk()
        # Hooks would cut a compiled model into pieces, and those are not what is on trial.
        watched = () if self._traits.is_compiled else tuple(filter(None, self._theirs))
        question = replace(self._question(root), watched=watched, buffers=())
        sides = [side.run(question) for side in (judge.candidate, judge.yardstick, judge.truth) if question.watched]

        def built_up(direction: str, node: Node) -> Measure | None:
            arrays = [getattr(side, direction).get(node.call) for side in sides]
            is_measured = arrays and not node.ruling.skipped and all(each is not None for each in arrays)
            return judge.measure(*arrays) if is_measured and len({each.shape for each in arrays}) == 1 else None

        rows = []
        for node in nodes:
            own = node.ruling.worst("output"), node.ruling.worst("gradient")
            whole = (own[0], None) if node is root else (built_up("forward", node), built_up("backward", node))
            note = node.ruling.skipped or node.ruling.message
            rows.append(LayerResult(*node.call, self._ours[node.name].kind, _status(node, whole), *own, *whole, note))
        return rows

    def fault(self, node: Node) -> Fault:
        ruling, kind = node.ruling, self._ours[node.name].kind
        assert ruling.symptom is not None
        where = f"{node.name or 'the model'} ({kind}{f', call {node.call[1] + 1}' if node.call[1] else ''})"
        return Fault(node.name, node.call[1], ruling.symptom, f"{where}: {ruling.message}", tuple(self._hints(node)))

    def _question(self, node: Node) -> Question:
        assert node.inputs is not None
        parameters = tuple(n for n in self._parameters if is_within(n, node.name) and self._is_equal(n))
        buffers = tuple(name for name in self._buffers if is_within(name, node.name) and self._is_equal(name))
        return Question(node.name, node.inputs, self._seed, parameters if self._gradients else None, buffers)

    def _ruling(self, node: Node, compiled: bool = False) -> Ruling:
        if node.inputs is None:
            return Ruling(skipped="its inputs cannot be copied")
        question, is_inner = replace(self._question(node), compiled=compiled), bool(node.name)
        ruling = self._judge.rule(question, retries=not node.holds_fault)
        if is_inner and ruling.symptom in _NOT_COMPARABLE:
            return Ruling(skipped=f"the candidate's is called in another way: {ruling.message}")
        if ruling.symptom or ruling.skipped or not self._traits.is_module or self._judge.precision.startswith("int"):
            return ruling
        latent = self._changed_setting(question) or self._on_small_inputs(question)
        return replace(ruling, symptom="value", message=latent) if latent else ruling

    def _changed_setting(self, question: Question) -> str:
        """A number such as `eps` may differ by too little for these inputs to show. float64 tells if it is used."""
        changed = {
            name: pair[1] for name, pair in self._settings(question.layer).items() if {*map(type, pair)} == {float}
        }
        if not changed or self._ours[question.layer].kind != self._theirs[question.layer].kind:
            return ""
        plain = replace(question, parameters=None)
        ours, theirs = (
            self._judge.truth.run(plain).values,
            self._judge.truth.run(replace(plain, settings=changed)).values,
        )
        moves = [relative_error(theirs[key], ours[key]) for key in ours.keys() & theirs.keys()]
        return f"its settings move the result by {max(moves):.2g} of its size" if max(moves, default=0) > 1e-13 else ""

    def _on_small_inputs(self, question: Question) -> str:
        """The same for an epsilon that is written into a layer's code."""
        if (inputs := question.inputs.shrunk()) is None:
            return ""
        # Without its backward pass a compiled model would be compiled again.
        parameters = question.parameters if self._traits.is_compiled else None
        ruling = self._judge.rule(replace(question, inputs=inputs, parameters=parameters, buffers=()), _GLARING)
        return f"on small inputs, {ruling.message}" if ruling.symptom == "value" else ""

    def _descend_compiled(self, node: Node) -> None:
        """Every layer is right as it was written, so compile them one by one, from the top down."""
        for child in node.children:
            if not child.ruling.skipped and (ruling := self._ruling(child, compiled=True)).symptom:
                child.ruling = replace(ruling, message=f"once compiled, {ruling.message}")
                return self._descend_compiled(child)

    def _fused(self, siblings: list[Node]) -> list[Node]:
        """A layer that has become an `Identity`, and the one before it, which has taken over its work."""
        kinds = [(self._ours[node.name].kind, getattr(self._theirs.get(node.name), "kind", "")) for node in siblings]
        gone = [i for i, (ours, theirs) in enumerate(kinds) if theirs == "Identity" != ours and "Dropout" not in ours]
        return [siblings[i] for place in gone for i in (place - 1, place) if place]

    @cached_property
    def _differences(self) -> dict[str, str]:
        """How each weight that both sides have differs, if it does."""
        reference = self._reference
        rounding = max(EPS[dtype] for dtype in ("float32", *self._traits.dtypes))
        return {
            name: weights.difference(reference.library.array(reference.find(name)), theirs, rounding)
            for name, theirs in self._weights.items()
        }

    def _is_equal(self, name: str) -> bool:
        return self._differences.get(name) == ""

    def _settings(self, name: str) -> dict[str, tuple[Any, Any]]:
        ours, theirs = self._ours[name].settings, self._theirs[name].settings
        return {key: (value, theirs[key]) for key, value in ours.items() if theirs.get(key, value) != value}

    def _hints(self, node: Node) -> list[str]:
        name, inner = node.name, [each for each in node.walk()[:-1] if not each.ruling.skipped]
        ours, theirs = self._ours[name].kind, self._theirs[name].kind
        hints = [f"the candidate's is a {theirs}"] if theirs != ours and self._traits.is_module else []
        hints += [
            f"{key} is {pair[1]!r}, and the reference's is {pair[0]!r}" for key, pair in self._settings(name).items()
        ]
        hints += [f"{key} {how}" for key, how in self._differences.items() if how and is_within(key, name)][:5]
        if inner and _builds_up(node):
            hints.append("no one layer is at fault: the errors of its layers each pass, and build up")
        elif inner:
            skipped = len(node.walk()) - 1 - len(inner)
            others = f", or in one of the {skipped} that could not be run alone" if skipped else ""
            hints.append(f"its layers pass on the reference's inputs, so the fault is in its own code{others}")
        return hints


def _builds_up(node: Node) -> bool:
    """Whether the errors of its layers are enough to explain its own."""
    whole = node.ruling.worst("output")
    parts = [measure.candidate for child in node.children if (measure := child.ruling.worst("output"))]
    return whole is not None and whole.allowed < whole.candidate <= 2 * sum(parts)


def _status(node: Node, whole: tuple[Measure | None, ...]) -> LayerStatus:
    if node.ruling.skipped:
        return "skipped"
    if node.ruling.symptom:
        return "holds a fault" if node.holds_fault else "builds up" if _builds_up(node) else "at fault"
    return "inherits" if whole[0] and whole[0].candidate > whole[0].allowed else "pass"
