"""Sobol sequences. Their direction numbers are those of Joe and Kuo, which SciPy supplies."""

from __future__ import annotations

import torchtwin as torch
from torchtwin import Tensor

__all__ = ["SobolEngine"]

_BITS = 30


def _direction_numbers(dimension: int) -> Tensor:
    try:
        from scipy.stats.qmc import Sobol
    except ImportError as error:
        raise ImportError("SobolEngine needs SciPy: pip install 'torchtwin[science]'") from error
    # SciPy has no public way to the table but stepping through 2²⁹ points.
    return torch.from_numpy(Sobol(dimension, scramble=False, bits=_BITS)._sv.astype("int64"))


def _scrambled(directions: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The directions with their digits mixed by a random unit lower triangle for each axis, and a random shift."""
    places = torch.arange(_BITS)
    shift = (torch.randint(2, directions.shape, generator=generator) << places).sum(-1)
    below = torch.randint(2, (*directions.shape, _BITS), generator=generator).tril(-1)
    # A triangle's column is what one digit adds, modulo 2, to itself and to the less significant ones.
    columns = (below << places.flip(0)[:, None]).sum(-2)
    mixed = directions.clone()
    for digit in range(_BITS):
        mixed ^= (directions >> (_BITS - 1 - digit) & 1) * columns[:, digit, None]
    return mixed, shift


class SobolEngine:
    """Points that fill the unit cube evenly. With `scramble` they are random, from `seed` or the default generator."""

    MAXBIT = _BITS
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        if not 1 <= dimension <= self.MAXDIM:
            raise ValueError(f"SobolEngine: dimension must be from 1 to {self.MAXDIM}, but is {dimension}")
        self.dimension, self.scramble, self.seed, self.num_generated = dimension, scramble, seed, 0
        with torch.device("cpu"):
            self.sobolstate, self.shift = _direction_numbers(dimension), torch.zeros(dimension, dtype=torch.int64)
            if scramble:
                generator = torch.default_generator if seed is None else torch.Generator().manual_seed(seed)
                self.sobolstate, self.shift = _scrambled(self.sobolstate, generator)

    def draw(self, n: int = 1, out: Tensor | None = None, dtype: torch.dtype | None = None) -> Tensor:
        """The next `n` points, as rows."""
        dtype, start = dtype or torch.get_default_dtype(), self.num_generated
        if dtype not in (torch.float32, torch.float64):
            raise NotImplementedError(f"SobolEngine.draw: gives float32 or float64, not {dtype}")
        if not 0 <= n <= 2**_BITS - start:
            raise RuntimeError(f"SobolEngine.draw: cannot give {n} points when {2**_BITS - start} are left")
        # A point adds up, without carries, the directions that the Gray code of its number selects.
        numbers = torch.arange(start, start + n, device="cpu")[:, None]
        codes, digits = numbers ^ (numbers >> 1), self.shift.repeat(n, 1)
        for bit in range((start + n - 1).bit_length()):
            digits ^= (codes >> bit & 1) * self.sobolstate[:, bit]
        points = digits.to(dtype) / 2**_BITS
        if start == 0:
            points[:1] = self.shift / 2**_BITS  # PyTorch rounds the very first point to the default dtype
        self.num_generated += n
        return points if out is None else out.resize_(points.shape).copy_(points)

    def draw_base2(self, m: int, out: Tensor | None = None, dtype: torch.dtype | None = None) -> Tensor:
        """The next `2 ** m` points. They must bring the count to a power of two, at which the points are balanced."""
        if (total := self.num_generated + 2**m) & (total - 1):
            raise ValueError(f"SobolEngine.draw_base2: {total} points in all would be no power of two; use draw")
        return self.draw(2**m, out, dtype)

    def fast_forward(self, n: int) -> SobolEngine:
        """Skips `n` points."""
        if n < 0:
            raise ValueError(f"SobolEngine.fast_forward: cannot skip {n} points")
        self.num_generated += n
        return self

    def reset(self) -> SobolEngine:
        """Goes back to the first point."""
        self.num_generated = 0
        return self

    def __repr__(self) -> str:
        options = ", scramble=True" * bool(self.scramble) + f", seed={self.seed}" * (self.seed is not None)
        return f"{type(self).__name__}(dimension={self.dimension}{options})"
