"""Special functions: those of the gamma, error and Bessel families, and orthogonal polynomials."""

from torchtwin._api.special import *  # noqa: F403
