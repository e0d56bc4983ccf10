"""How a loss's reduction is spelled (a name, a number, or two deprecated flags) and carried out."""

from __future__ import annotations

import warnings

from torchtwin import Tensor

#: Keeps a loss from dividing by zero: 1e-12 as float32 has it, which PyTorch uses in every dtype.
TINY = 9.999999960041972e-13

NONE, MEAN, SUM = 0, 1, 2
#: As in PyTorch, `torch.kl_div` and its kin do not reduce by default, though their ATen ops take the mean.
DEFAULT = NONE
_NUMBERS = {"none": NONE, "mean": MEAN, "sum": SUM}


def legacy_reduction(size_average: bool | None, reduce: bool | None, emit_warning: bool = True) -> str:
    """The reduction that the deprecated flags ask for; an absent flag counts as true."""
    name = "none" if reduce is not None and not reduce else "mean" if size_average is None or size_average else "sum"
    if emit_warning:
        warnings.warn(f"size_average and reduce are deprecated: pass reduction={name!r}", stacklevel=4)
    return name


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The reduction's name. The deprecated flags win when either is given."""
    return reduction if size_average is None and reduce is None else legacy_reduction(size_average, reduce)


def reduction_number(reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> int:
    """The number that the `torch.*` form of a loss takes for this reduction."""
    name = chosen_reduction(size_average, reduce, reduction)
    if name in _NUMBERS:
        return _NUMBERS[name]
    if name != "elementwise_mean":
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', but is {name!r}")
    warnings.warn("reduction='elementwise_mean' is an old name for 'mean'", stacklevel=3)
    return MEAN


def reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses.mean() if reduction == MEAN else losses.sum() if reduction == SUM else losses
