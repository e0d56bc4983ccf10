"""The ops that are written in Python, by family. Importing a family declares its ops."""

# ruff: noqa: F401

from torchtwin._ops import index, linalg, nn, pointwise, random, reduce, shape, signal, sparse, tensor
