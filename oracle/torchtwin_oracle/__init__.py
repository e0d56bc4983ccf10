"""The code that imports PyTorch, to read its test databases and files or to record a script. None of it is public.

It runs in a process of its own, which a suite reaches through `Context.oracle`. `modes.py` and `capture.py` also serve
the checks of a user's own code, in the user's process.
"""
