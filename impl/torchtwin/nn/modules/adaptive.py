"""A softmax over very many classes that spends little on the rare ones."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn._types import Device, DType
from torchtwin.nn.modules.container import ModuleList, Sequential
from torchtwin.nn.modules.linear import Linear
from torchtwin.nn.modules.module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """Classes are numbered by falling frequency and split at `cutoffs`.

    The head chooses among the first part's classes and the later parts; each later part has a narrower tail of its own.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if len(self.cutoffs) < 2 or any(a >= b or a != int(a) for a, b in pairwise([0, *self.cutoffs])):
            raise ValueError(f"cutoffs must be rising integers between 1 and {n_classes - 1}, but are {list(cutoffs)}")
        self.in_features, self.n_classes, self.div_value, self.head_bias = in_features, n_classes, div_value, head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (start, stop) in enumerate(pairwise(self.cutoffs), 1):
            widths = in_features, int(in_features // div_value**depth), stop - start
            self.tail.append(Sequential(*(Linear(a, b, False, device, dtype) for a, b in pairwise(widths))))

    def reset_parameters(self) -> None:
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """The log-probability of each target, and minus their mean."""
        if target_.dim() > 1 or input_.dim() != target_.dim() + 1 or input_.shape[:-1] != target_.shape:
            shapes = f"{tuple(input_.shape)} and {tuple(target_.shape)}"
            raise RuntimeError(f"input and target must be (N, features) and (N,), or one of each, but are {shapes}")
        rows, classes = input_.reshape(-1, input_.size(-1)), target_.reshape(-1)
        if ((classes < 0) | (classes >= self.n_classes)).any():
            found = f"{classes.min().item()} to {classes.max().item()}"
            raise RuntimeError(f"targets must lie in [0, {self.n_classes - 1}], but range from {found}")
        in_head, within_tail = classes.clone(), rows.new_zeros(len(rows))
        for part, (start, stop) in enumerate(pairwise(self.cutoffs)):
            members = ((classes >= start) & (classes < stop)).nonzero().squeeze(1)
            if len(members):
                in_head[members] = self.shortlist_size + part
                scores = self.tail[part](rows[members]).log_softmax(1)
                within_tail[members] = scores.gather(1, classes[members, None] - start).squeeze(1)
        output = within_tail + self.head(rows).log_softmax(1).gather(1, in_head[:, None]).squeeze(1)
        return _ASMoutput(output.reshape(target_.shape), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probability of every class."""
        head = self.head(input).log_softmax(1)
        first = self.shortlist_size
        tails = [tail(input).log_softmax(1) + head[:, part, None] for part, tail in enumerate(self.tail, first)]
        return torch.cat([head[:, :first], *tails], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class. Tails are run only for rows whose head prefers one."""
        best = self.head(input).argmax(1)
        unsure = best >= self.shortlist_size
        if unsure.any():
            best[unsure] = self.log_prob(input[unsure]).argmax(1)
        return best
