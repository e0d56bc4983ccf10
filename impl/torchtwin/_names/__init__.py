"""How PyTorch's names are found: on first use, under its module paths, or not at all."""
