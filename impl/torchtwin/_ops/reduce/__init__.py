"""Reductions, scans, statistics and searches."""

# ruff: noqa: F401

from torchtwin._ops.reduce import differences, histograms, masked, reductions, searching, statistics, vector_norms
