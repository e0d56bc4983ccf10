"""`torchtwin bench`: a library timed beside PyTorch, in alternating processes."""
