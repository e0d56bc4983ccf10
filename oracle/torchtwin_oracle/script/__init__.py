"""A user's script, run on PyTorch and turned into cases."""

#: The file that lists the cases, in the folder that holds them.
INDEX = "index.json"
