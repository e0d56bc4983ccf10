"""What a worker needs to run a program. It imports only the standard library and NumPy."""
