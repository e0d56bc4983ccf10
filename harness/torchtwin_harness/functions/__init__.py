"""Two callables on cases that are grown from one example: `compare_functions`. docs/your-code.md states the method."""
