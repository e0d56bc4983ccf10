"""The `programs` suite: ops that feed one another."""
