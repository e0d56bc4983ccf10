"""`torchtwin.linalg` and its older top-level forms. docs/linear-algebra.md says what runs where."""

# ruff: noqa: F401

from torchtwin._ops.linalg import (
    cholesky,
    determinants,
    eigen,
    functions,
    ldl,
    least_squares,
    lobpcg,
    low_rank,
    lu,
    norms,
    qr,
    solving,
    svd,
    triangular,
)  # fmt: skip
