"""Parameters that may be given as either probabilities or logits."""

from __future__ import annotations

import math
from typing import Any

import torchtwin as torch
from torchtwin import Size, Tensor

from . import constraints
from .distribution import Distribution, _Shape
from .utils import lazy_property, logits_to_probs, probs_to_logits


class _Odds(Distribution):
    """Holds whichever of `probs` and `logits` was given, and derives the other on demand."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    _binary = True

    def _given(self, probs: Tensor | float | None, logits: Tensor | float | None) -> dict[str, Any]:
        if (probs is None) == (logits is None):
            raise ValueError(f"{type(self).__name__}: needs exactly one of probs and logits")
        self._is_logits = probs is None
        return {"logits": logits} if probs is None else {"probs": probs}

    @property
    def _param(self) -> Tensor:
        return self.logits if self._is_logits else self.probs

    @property
    def param_shape(self) -> Size:
        return self._param.shape

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, self._binary)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, self._binary)


class _Weights(_Odds):
    """Odds over the classes along the last dimension, which are normalized when given."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _binary = False

    def _init_weights(
        self, probs: Tensor | None, logits: Tensor | None, validate_args: bool | None, *, vector: bool
    ) -> None:
        ((name, weights),) = self._given(probs, logits).items()
        if weights.dim() == 0:
            raise ValueError(f"{type(self).__name__}: {name} needs a dimension for the classes, but is a scalar")
        vars(self)[name] = weights - weights.logsumexp(-1, True) if self._is_logits else weights / weights.sum(-1, True)
        self._num_events = weights.shape[-1]
        Distribution.__init__(self, weights.shape[:-1], weights.shape[-1:] if vector else (), validate_args)

    def _draw_classes(self, sample_shape: _Shape) -> Tensor:
        rows = self.probs.detach().reshape(-1, self._num_events)
        return torch.multinomial(rows, math.prod(sample_shape), True).t().reshape((*sample_shape, *self.batch_shape))

    def _class_log_prob(self, classes: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(classes.shape, self.batch_shape)
        return self.logits.expand((*shape, -1)).gather(-1, classes.long().expand(shape).unsqueeze(-1)).squeeze(-1)

    def _class_entropy(self) -> Tensor:
        # A class that cannot occur would give 0 · ∞.
        return -(self.probs * self.logits.clamp(min=torch.finfo(self.logits.dtype).min)).sum(-1)
