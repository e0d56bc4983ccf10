"""Translation between PyTorch's module names and ours."""

# The longest of our names come first, since they lie inside `torchtwin`.
_ROOTS = {
    "functorch": "torchtwin.func._older_names",
    "torchvision": "torchtwin.vision",
    "torchaudio": "torchtwin.audio",
    "torch": "torchtwin",
}
_left_alone: set[str] = set()


def leave_alone(root: str) -> None:
    """From now on torchvision or torchaudio is the real one, and ours goes only by its own name."""
    _left_alone.add(root)


def to_ours(module: str) -> str | None:
    """Our name for a module of PyTorch's, or None for any other module."""
    root, dot, rest = module.partition(".")
    return _ROOTS[root] + dot + rest if root in _ROOTS and root not in _left_alone else None


def to_pytorch(module: str) -> str | None:
    """PyTorch's name for a module of ours, or None for any other module."""
    for theirs, ours in _ROOTS.items():
        if module == ours or module.startswith(ours + "."):
            return None if theirs in _left_alone else theirs + module[len(ours) :]
    return None
