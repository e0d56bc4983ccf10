"""The parts of the loader, under the path at which PyTorch users import `collate`."""
