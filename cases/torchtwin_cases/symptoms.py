"""The ways in which two answers can differ. docs/judging.md describes each."""

from typing import Literal

Symptom = Literal[
    "crash",
    "timeout",
    "value",
    "mutation",  # an input, or memory around a destination, is left different
    "generator",  # a random stream is left in another state
    "random",  # what was drawn from a seed, such as a layer's first weights
    "state",  # of an optimizer or a module
    "gradient",
    "second_gradient",
    "undefined",  # None on one side, a tensor on the other
    "identity",
    "leak",
    "shape",
    "dtype",
    "structure",  # lengths, keys, field names, or which observations were made
    "alias",
    "strides",
    "requires_grad",
    "version",
    "zero_sign",
    "accepted",  # the reference refuses, the target does not
    "exception_type",
    "warning",
    "exception",  # the target refuses, the reference does not
    "missing",
    "refused",  # the reference refuses a case that was meant to run
    "inconsistent",  # the reference disagrees with itself
]
