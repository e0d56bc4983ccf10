"""Ops that map elements to elements."""

# ruff: noqa: F401

from torchtwin._ops.pointwise import complex_numbers, composed, fake_quantization, quantization, special
