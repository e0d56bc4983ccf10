"""The `ops` suite: the samples of PyTorch's op database, and cases generated from them."""
