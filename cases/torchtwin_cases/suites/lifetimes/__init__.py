"""The `lifetimes` suite: what a repeated step leaves behind."""
