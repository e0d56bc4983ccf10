"""What does PyTorch answer?"""
