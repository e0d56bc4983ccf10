"""A private path of PyTorch's that the transformers package imports from."""

import contextlib


class TransformGetItemToIndex(contextlib.nullcontext[None]):
    """Lets `vmap` index with 0-dim tensors, as ours always can."""
