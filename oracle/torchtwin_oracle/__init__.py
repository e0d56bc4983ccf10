"""All that needs PyTorch itself: its test databases, and the suites made from them."""
