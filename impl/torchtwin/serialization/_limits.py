"""What a file may ask of a reader. Each limit is far above real files; docs/checkpoints.md states them."""

# Compressed records may together grow to the larger of these two.
EXPANSION_FLOOR = 64 * 2**20
EXPANSION_RATIO = 100

# Hashing a tuple recurses in C without a guard, and visits a shared part once for each path to it.
TUPLE_DEPTH = 200
TUPLE_ITEMS = 2**26

# TorchScript source, whose syntax tree takes some hundred times as much memory.
CODE_BYTES = 16 * 2**20
