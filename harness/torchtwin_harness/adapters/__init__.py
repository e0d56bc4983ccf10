"""The adapters that come with the harness. Each is imported in a worker, and only when it is the target."""
