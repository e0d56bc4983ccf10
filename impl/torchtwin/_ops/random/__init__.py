"""Samplers."""

# ruff: noqa: F401

from torchtwin._ops.random import sampling
