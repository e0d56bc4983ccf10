"""Which of a script's calls become cases.

A *site* is a name, a line of the script, and the dtypes, ranks and options of the arguments. One site serves many
layers, so its first few sets of sizes and numbers each count as a distinct call. Values change as a model trains, so
its 10th, 100th, 1000th... call is kept too.
"""

from dataclasses import dataclass, field
from typing import Any

import torch

from ..capture import Uncapturable

_MOST_SITES = 5_000
_MOST_VARIANTS = 24
#: A site that has written this much gets no more cases.
_SITE_BYTES = 128 << 20
_LONGEST_LIST = 12


@dataclass
class Site:
    calls: int = 0
    written: int = 0
    variants: set[object] = field(default_factory=set)


class Sampler:
    def __init__(self) -> None:
        self.calls = 0
        self._sites: dict[object, Site] = {}

    @property
    def distinct(self) -> int:
        return sum(len(site.variants) for site in self._sites.values())

    def due(self, name: str, location: str, arguments: Any, first_only: bool) -> Site | None:
        """Count a call, and give its site if it is to be kept."""
        self.calls += 1
        key = name, location, _outline(arguments, detailed=False)
        if key not in self._sites and len(self._sites) >= _MOST_SITES:
            raise Uncapturable(f"the script calls PyTorch from more than {_MOST_SITES:,} places")
        site = self._sites.setdefault(key, Site())
        site.calls += 1
        if site.calls > 1 and (first_only or site.written > _SITE_BYTES):
            return None
        known = len(site.variants)
        if known < _MOST_VARIANTS:
            site.variants.add(_outline(arguments, detailed=True))
        return site if len(site.variants) > known or str(site.calls).rstrip("0") == "1" else None


def _outline(value: Any, detailed: bool) -> object:
    if isinstance(value, torch.Tensor):
        form = (tuple(value.shape), value.layout == torch.strided and value.is_contiguous()) if detailed else value.ndim
        return value.dtype, form, value.requires_grad and torch.is_grad_enabled()
    if isinstance(value, list | tuple):
        return tuple(_outline(item, detailed) for item in value[: len(value) if len(value) <= _LONGEST_LIST else 1])
    if isinstance(value, dict):
        return tuple((key, _outline(item, detailed)) for key, item in value.items())
    if isinstance(value, bool | str | torch.dtype) or (detailed and isinstance(value, int | float | slice)):
        return repr(value)
    return type(value)
