"""Casting tensors, asking about them, and exchanging them with other libraries."""

# ruff: noqa: F401

from torchtwin._ops.tensor import casting, interop, metadata
