"""The suites that need nothing from PyTorch's test databases."""
