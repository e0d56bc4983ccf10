"""A private path of PyTorch's, at which other packages look for the stages of `vmap`."""
