"""Translation between PyTorch's module names and ours."""

# The longest of our names come first, since they lie inside `torchtwin`.
_ROOTS = {"torchvision": "torchtwin.vision", "torchaudio": "torchtwin.audio", "torch": "torchtwin"}


def to_ours(module: str) -> str | None:
    """Our name for a module of PyTorch's, or None for any other module."""
    root, dot, rest = module.partition(".")
    return _ROOTS[root] + dot + rest if root in _ROOTS else None


def to_pytorch(module: str) -> str | None:
    """PyTorch's name for a module of ours, or None for any other module."""
    for theirs, ours in _ROOTS.items():
        if module == ours or module.startswith(ours + "."):
            return theirs + module[len(ours) :]
    return None
