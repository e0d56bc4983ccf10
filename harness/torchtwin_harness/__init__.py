"""Checks a library with PyTorch's API against PyTorch. Only `testing` is public."""
