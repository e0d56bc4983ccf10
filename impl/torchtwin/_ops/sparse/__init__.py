"""Ops on sparse tensors."""

# ruff: noqa: F401

from torchtwin._ops.sparse import compressed, coo, dispatch, entry_products, products, whole_gradients
