"""The `api` suite: what programs use of PyTorch besides its ops, layers and optimizers."""
