"""Two models, layer by layer: `compare_models`. docs/your-code.md states the method."""
