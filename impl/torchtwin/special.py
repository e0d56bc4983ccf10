"""Special functions: those of the gamma, error and Bessel families, and orthogonal polynomials."""

from torchtwin._api.special import *  # noqa: F403
from torchtwin._names import lazy as _lazy

__getattr__, __dir__ = _lazy.namespace(__name__)
