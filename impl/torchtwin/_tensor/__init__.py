"""The members of `Tensor` that are not ops."""
