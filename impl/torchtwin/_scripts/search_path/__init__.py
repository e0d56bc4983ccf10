"""The folder that makes `torch` ours, for Python and for pip, in any process that has it on its search path."""
