"""Reading and writing at indices."""

# ruff: noqa: F401

from torchtwin._ops.index import indexing, scattered_reductions
