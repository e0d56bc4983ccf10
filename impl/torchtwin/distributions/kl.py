"""Kullback–Leibler divergence, looked up by the classes of its two arguments."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from torchtwin import Tensor

from .distribution import Distribution

__all__ = ["kl_divergence", "register_kl"]

_Rule = Callable[[Any, Any], Tensor]
_R = TypeVar("_R", bound=_Rule)
_KL_REGISTRY: dict[tuple[type, type], _Rule] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_R], _R]:
    """A decorator that makes a function the rule for KL(p ‖ q), for these classes and their subclasses."""
    if not isinstance(type_p, type) or not isinstance(type_q, type):
        raise TypeError(f"register_kl: needs two classes, but got {type_p!r} and {type_q!r}")

    def enter(rule: _R) -> _R:
        _KL_REGISTRY[type_p, type_q] = rule
        _closest_rule.cache_clear()
        return rule

    return enter


@functools.lru_cache(maxsize=256)
def _closest_rule(type_p: type, type_q: type) -> _Rule:
    names = f"{type_p.__name__} and {type_q.__name__}"
    p_first = [(p, q) for p in type_p.__mro__ for q in type_q.__mro__ if (p, q) in _KL_REGISTRY]
    if not p_first:
        raise NotImplementedError(f"kl_divergence: there is no rule for {names}; add one with register_kl")
    rule = _KL_REGISTRY[p_first[0]]
    if rule is not _KL_REGISTRY[min(p_first, key=lambda pair: type_q.__mro__.index(pair[1]))]:
        warnings.warn(f"kl_divergence: two rules fit {names} equally; register one for the pair", RuntimeWarning, 3)
    return rule


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p ‖ q) = Eₚ[log p − log q], for each member of the batch."""
    kinds: tuple[type, type] = type(p), type(q)
    return _closest_rule(*kinds)(p, q)
