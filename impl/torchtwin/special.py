"""Special functions: those of the gamma, error and Bessel families, and orthogonal polynomials."""

from torchtwin import _lazy
from torchtwin._api.special import *  # noqa: F403

__getattr__, __dir__ = _lazy.namespace(__name__)
