"""What a file may ask of a reader. Each limit is far above real files; docs/checkpoints.md states them."""

# Compressed records may together grow to the larger of these two.
EXPANSION_FLOOR = 64 * 2**20
EXPANSION_RATIO = 100
# Pickles and source may grow less, since the objects that they describe take some hundred times as much memory again.
PARSED_FLOOR = 2 * 2**20
PARSED_RATIO = 30

# Hashing a tuple recurses in C without a guard, and visits a shared part once for each path to it.
TUPLE_DEPTH = 200
TUPLE_ITEMS = 2**26

# Two bytes of a pickle can name a large value again, to be hashed or copied. That may come to this many items, and
# this many more for each byte of the pickle.
REUSE_FLOOR = 2**22
REUSE_RATIO = 16

# TorchScript. Its syntax tree and its modules are walked by recursion, and a shared module once for each path to it.
CODE_BYTES = 16 * 2**20
CODE_DEPTH = 200
MODULE_DEPTH = 100
MODULE_COUNT = 2**18
