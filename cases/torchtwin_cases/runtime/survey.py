"""The `Survey` step, which observes every tensor in scope.

A survey asks each question of `FACETS` about each place. A place is a variable, the last item of a list, or the
gradient of another place, and goes by its source text, such as `x.grad`.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ..builder import host, same
from ..observations import Unobserved
from ..program import Rule
from .adapter import Adapter, Unsupported

_GRADIENT_DEPTH = 2
_TERM_SIZE = 1.0  # of what sequences add up; a sum that cancels to 0 keeps the rounding error of its terms

#: By label, the causes ahead of their effects: the rule, and what a script asks of the place in question.
FACETS: dict[str, tuple[Rule, Callable[[Any], Any] | None]] = {
    "length": (Rule("exact", "structure"), host.len),
    "is None": (Rule("exact", "undefined"), lambda place: same(place, None)),
    "same object as": (Rule("exact", "identity"), None),
    "is kept": (Rule("exact", "identity"), None),
    "tag": (Rule("exact", "identity"), lambda place: host.getattr(place, "tag", None)),
    "shares memory with": (Rule("exact", "alias"), None),
    "gradient": (Rule("trajectory", "gradient", scale=_TERM_SIZE), lambda place: place),
    "value": (Rule("trajectory", "value", scale=_TERM_SIZE), lambda place: place),
    "is leaf": (Rule("exact", "requires_grad"), lambda place: place.is_leaf),
    "was written": (Rule("exact", "version"), None),
    "is freed": (Rule("exact", "leak"), lambda place: same(place(), None)),
}


class Surveyor:
    """Takes the surveys of one program. Between them it holds tensors only weakly."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._seen: dict[str, tuple[Callable[[], Any], int | None]] = {}

    def survey(self, scope: Mapping[str, Any], without: Collection[str] = ()) -> Iterator[tuple[str, Any, Rule]]:
        """The label, the answers by place and the rule of each facet whose symptom is not in `without`."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # reading the gradient of a non-leaf warns
            places = self._places(scope)
            questions = self._questions(scope, places)
            for label, (rule, _) in FACETS.items():
                if rule.symptom in without:
                    continue
                hidden = {rule.symptom, _PROBE_BEHIND.get(label)} & self._adapter.unobservable
                yield label, Unobserved() if hidden else questions[label](), rule

    def _places(self, scope: Mapping[str, Any]) -> dict[str, Any]:
        adapter, places = self._adapter, {}
        for name, value in scope.items():
            if type(value) is list and value:
                name, value = f"{name}[-1]", value[-1]
            if value is None or adapter.is_tensor(value):
                places[name] = value
        for name, value in list(places.items()):
            for _ in range(_GRADIENT_DEPTH):
                # Both sides list the same places, so that the first to differ can be named.
                name, value = f"{name}.grad", adapter.get_attribute(value, "grad") if adapter.is_tensor(value) else None
                places[name] = value
        return places

    def _questions(self, scope: Mapping[str, Any], places: dict[str, Any]) -> dict[str, Callable[[], Any]]:
        adapter = self._adapter
        tensors = {name: value for name, value in places.items() if adapter.is_tensor(value)}
        twins, kept = _first_alike(tensors, id), self._remember(tensors)
        read: dict[str, Any] = {}

        def values(gradients: bool) -> dict[str, Any]:
            asked = {name: twins[name] for name in tensors if name.endswith(".grad") == gradients}
            read.update({twin: adapter.read(tensors[twin]) for twin in asked.values() if twin not in read})
            return {name: read[twin] for name, twin in asked.items()}

        return {
            "length": lambda: {name: len(value) for name, value in scope.items() if type(value) is list},
            "is None": lambda: {name: value is None for name, value in places.items()},
            "same object as": lambda: twins,
            "is kept": lambda: {name: name in kept for name in tensors},
            "tag": lambda: {name: _tag(tensor) for name, tensor in tensors.items()},
            "shares memory with": lambda: _first_alike(tensors, adapter.memory),
            "gradient": lambda: values(gradients=True),
            "value": lambda: values(gradients=False),
            "is leaf": lambda: {name: self._is_leaf(tensor) for name, tensor in tensors.items()},
            "was written": lambda: {name: name in kept and kept[name] != self._seen[name][1] for name in tensors},
            "is freed": lambda: {name: ref() is None for name, ref in scope.items() if isinstance(ref, weakref.ref)},
        }

    def _is_leaf(self, tensor: Any) -> Any:
        try:
            return self._adapter.get_attribute(tensor, "is_leaf")
        except RuntimeError:  # some views cannot tell once their base has been written
            return "refused"
        except Unsupported:
            return Unobserved()

    def _remember(self, tensors: dict[str, Any]) -> dict[str, int | None]:
        """Note who is where. For each place that holds the tensor that it held last time, give its version then."""
        before, self._seen = self._seen, {}
        for name, tensor in tensors.items():
            with suppress(TypeError):  # it cannot be referred to weakly
                self._seen[name] = self._adapter.remember(tensor), self._version(tensor)
        return {
            name: version for name, (held, version) in before.items() if name in tensors and held() is tensors[name]
        }

    def _version(self, tensor: Any) -> int | None:
        try:
            return None if "version" in self._adapter.unobservable else self._adapter.version_of(tensor)
        except Unsupported:
            return None


_PROBE_BEHIND = {
    "same object as": "identities",
    "is kept": "identities",
    "shares memory with": "aliases",
    "was written": "version",
}


def _tag(tensor: Any) -> Any:
    try:
        return tensor.tag
    except (AttributeError, Unsupported):
        return None


def _first_alike(tensors: dict[str, Any], key: Callable[[Any], int | None]) -> dict[str, str]:
    """For each name, the first one with the same key."""
    firsts: dict[int | str, str] = {}
    return {name: firsts.setdefault(key(tensor) or name, name) for name, tensor in tensors.items()}
