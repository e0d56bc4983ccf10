"""The registry's functions, one module for each public namespace. Their stubs are written by `make stubs`."""
