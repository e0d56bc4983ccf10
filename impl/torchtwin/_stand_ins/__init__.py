"""Top-level names for what torchtwin does not have: accelerators and compilers."""
