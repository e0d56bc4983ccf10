"""The probes, under the name by which a finding's script calls them. Stored scripts fix this path."""

# ruff: noqa: F401

from .runtime.probes import aliases, attribute, identities, live_tensors, native_bytes, numpy, ranks, upstream, version
