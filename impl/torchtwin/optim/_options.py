"""The options of the built-in optimizers: which values they admit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from torchtwin import Tensor

Options = dict[str, Any]
Limit = tuple[str, Callable[[Any], Any]]
"""What is admitted, in words and as a test."""

NON_NEGATIVE: Limit = ("at least 0", lambda value: value >= 0)
POSITIVE: Limit = ("above 0", lambda value: value > 0)
BETAS: Limit = ("two numbers in [0, 1)", lambda betas: 0 <= betas[0] < 1 and 0 <= betas[1] < 1)


def options_of(arguments: Mapping[str, Any]) -> Options:
    """The options among a constructor's `locals()`."""
    return {name: value for name, value in arguments.items() if name not in ("self", "params", "__class__")}


def check_options(owner: str, options: Options, limits: Mapping[str, Limit]) -> None:
    lr = options["lr"]
    if isinstance(lr, Tensor) and lr.numel() != 1:
        raise ValueError(f"{owner}: lr has {lr.numel()} elements; a tensor rate needs exactly one")
    for name, (admitted, admits) in limits.items():
        if not admits(options[name]):
            raise ValueError(f"{owner}: {name} is {options[name]!r}, but must be {admitted}")
    for rival in ("foreach", "differentiable"):
        if options.get("fused") and options[rival]:
            raise RuntimeError(f"{owner}: fused=True excludes {rival}=True; choose one")


_WITHOUT_TENSORS = frozenset({float, int, bool, type(None), list, dict})


def numeric(group: Options, keep_graph: bool = False) -> Options:
    """A group with its tensor options read out, but for those that a differentiable step has to reach."""
    options = group.copy()
    for name, value in group.items():
        if type(value) not in _WITHOUT_TENSORS:
            options[name] = _as_numbers(value, keep_graph)
    return options


def _as_numbers(value: Any, keep_graph: bool) -> Any:
    if type(value) is tuple:
        return tuple([item if type(item) is float else _as_numbers(item, keep_graph) for item in value])
    if not isinstance(value, Tensor) or value.numel() != 1:
        return value
    return value.reshape(()) if keep_graph and value.requires_grad else value.item()
