"""The sweep: a workload for each entry of PyTorch's op database, at about 100,000 elements."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from torchtwin_cases.suites.ops import traits
from torchtwin_cases.suites.ops.suite import entries

from ..reference.answers import Reference
from .workload import Workload, made

# Below this an op could not be grown, and its time would be the call's alone.
_FEWEST_ELEMENTS = 1_000
_TIES = ("sort", "argsort", "topk", "mode", "kthvalue", "median", "nanmedian")


def workloads(is_selected: Callable[[str], Any]) -> list[Workload]:
    """The first time, this takes some minutes to find inputs of the right size. They are cached."""
    found = []
    with closing(Reference(None, 10, "sweep")) as reference:
        for name, entry in sorted(entries(reference.oracle).items()):
            if not is_selected(f"sweep/{name}"):
                continue
            source, tensors, elements = reference.oracle("torchtwin_oracle.sweep:enlarged", name)
            if not source:
                continue
            # Several results are right for these, so it is left to `torchtwin check` to judge them.
            ambiguous = entry.kind in ("metadata", "solver") or traits.overwrites(entry.path) or entry.path in _TIES
            group = "sweep" if elements >= _FEWEST_ELEMENTS else "sweep-small"
            inputs = {key: partial(made, data) for key, data in tensors.items()}
            found.append(
                Workload(f"{group}/{name}", source, inputs, check=f"({source}, 0)[1]" * ambiguous, tolerance=1e-2)
            )
    return found
