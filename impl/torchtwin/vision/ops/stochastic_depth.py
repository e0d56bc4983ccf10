"""Dropping whole residual branches at random."""

from __future__ import annotations

from torchtwin import Tensor, nn

__all__ = ["StochasticDepth", "stochastic_depth"]


def stochastic_depth(input: Tensor, p: float, mode: str, training: bool = True) -> Tensor:
    """Zeroes each "row", or the whole "batch", with probability `p`, and scales up what survives."""
    if not 0 <= p <= 1:
        raise ValueError(f"stochastic_depth: p must lie in [0, 1], but is {p}")
    if mode not in ("batch", "row"):
        raise ValueError(f"stochastic_depth: mode must be 'batch' or 'row', but is {mode!r}")
    if p == 0 or not training:
        return input
    shape = [size if mode == "row" and dim == 0 else 1 for dim, size in enumerate(input.shape)]
    kept = input.new_empty(shape).bernoulli_(1 - p)
    return input * (kept if p == 1 else kept.div_(1 - p))


class StochasticDepth(nn.Module):
    """`stochastic_depth`, while the module is training."""

    def __init__(self, p: float, mode: str) -> None:
        super().__init__()
        self.p, self.mode = p, mode

    def forward(self, input: Tensor) -> Tensor:
        return stochastic_depth(input, self.p, self.mode, self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}, mode={self.mode}"
