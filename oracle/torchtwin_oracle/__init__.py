"""All that needs PyTorch itself: its test databases, and the suites made from them. None of it is public."""
