"""A fault in a model as a script. It takes `reference`, `candidate`, `args` and `kwargs` from where it is pasted."""

from __future__ import annotations

from typing import Any

from torchtwin_reports.layers import Fault
from torchtwin_reports.text import one_line

_BY_HAND = """\
import copy, torch
calls, layer = [], reference.get_submodule({ours!r})
keep = lambda _, args, kwargs: calls.append(copy.deepcopy((args, kwargs)))
with torch.no_grad(), layer.register_forward_pre_hook(keep, with_kwargs=True):
    reference(*args, **kwargs)
def run(layer):
    args, kwargs = copy.deepcopy(calls[{call}])
    torch.manual_seed(0)
    result = layer(*args, **kwargs)
    return result if torch.is_tensor(result) else result[0]
expected, actual = run(layer), run(candidate.get_submodule({theirs!r}))
error = max((actual - expected).norm(p) / expected.norm(p) for p in (2, torch.inf))
assert error <= {allowed:.2g}, error
"""


def by_hand(fault: Fault, theirs: str, allowed: float) -> str:
    """With PyTorch alone, for a wrong first output."""
    return _title(fault) + _BY_HAND.format(ours=fault.layer, theirs=theirs, call=fault.call, allowed=allowed)


def narrowed(fault: Fault, options: dict[str, Any]) -> str:
    """For any other fault, the comparison of that one layer."""
    given = "".join(
        f", {name}={value!r}"
        for name, value in (options | {"only": fault.layer}).items()
        if value not in (None, "", {})
    )
    call = f"compare_models(reference, candidate, args, kwargs{given})"
    return f"{_title(fault)}from torchtwin_harness.testing import compare_models\n{call}\n"


def _title(fault: Fault) -> str:
    return f"# {one_line(fault.message, 300)}\n"
