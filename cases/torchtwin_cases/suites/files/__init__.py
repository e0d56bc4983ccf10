"""The `files` suite: checkpoints and TorchScript archives, written by either side and read by the other."""
