"""Products, and `torchtwin.linalg` with its older top-level forms. docs/linear-algebra.md says what runs where."""

# ruff: noqa: F401

from torchtwin._ops.linalg import (
    cholesky,
    contractions,
    determinants,
    eigen,
    functions,
    ldl,
    least_squares,
    lobpcg,
    low_rank,
    lu,
    norms,
    products,
    qr,
    solving,
    svd,
    triangular,
    vectors,
)
