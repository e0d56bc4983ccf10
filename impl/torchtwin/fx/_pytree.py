"""What the code of a graph with nested arguments calls."""

from typing import Any

from torchtwin.utils._pytree import TreeSpec


def tree_flatten_spec(pytree: Any, spec: TreeSpec) -> list[Any]:
    """What `pytree` has in the places of the leaves of `spec`."""
    return spec.flatten_up_to(pytree)
