"""The `optimizers` suite."""
