"""Views, and copies that rearrange."""

# ruff: noqa: F401

from torchtwin._ops.shape import matrices, rearranging, split_and_join, view_copies, views
