"""What an adapter declares about its library, checked and in one spelling. This runs in the target's worker."""

from __future__ import annotations

from difflib import get_close_matches
from typing import Any, get_args

from torchtwin_cases.runtime.adapter import Adapter
from torchtwin_cases.runtime.probes import PROBES
from torchtwin_cases.symptoms import Symptom

#: The probes by which a symptom is observed. Whoever cannot tell the symptom cannot answer them.
_PROBES_OF = {"alias": {"aliases"}, "identity": {"identities"}, "leak": {"live_tensors", "native_bytes"}}


def settled(adapter: Adapter) -> dict[str, Any]:
    """The declarations, for the harness. The adapter's `unobservable` gains the names that follow from its own."""
    hidden, names = set(adapter.unobservable), {*get_args(Symptom), *PROBES}
    for name in hidden - names:
        [nearest] = get_close_matches(name, names, 1, 0)
        raise ValueError(f"`unobservable` holds the unknown name {name!r}; did you mean {nearest!r}?")
    if (adapter.device or "cpu").partition(":")[0] not in ("cpu", "meta") or "random" in hidden:
        hidden |= {"random", "generator"}  # a device has a stream of its own
    for symptom, probes in _PROBES_OF.items():
        if hidden & {symptom, *probes}:
            hidden |= {symptom, *probes}
    adapter.unobservable = frozenset(hidden)
    tolerances = {str(pattern): tuple(map(float, pair)) for pattern, pair in adapter.tolerances.items()}
    if not all(len(pair) == 2 and all(0 <= size < 1e9 for size in pair) for pair in tolerances.values()):
        raise ValueError("`tolerances` must give each pattern a relative and an absolute tolerance, 0 or more")
    return {
        "unobservable": adapter.unobservable,
        "hidden": tuple(sorted(hidden.difference(*_PROBES_OF.values()))),
        "not_offered": {str(pattern): str(reason) for pattern, reason in adapter.not_offered.items()},
        "tolerances": tolerances,
    }
