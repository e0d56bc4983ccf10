"""Ops on sparse tensors."""

# ruff: noqa: F401

from torchtwin._ops.sparse import coo, entry_products, products, rearranging, whole_gradients
