"""The `distributions`, `vision` and `audio` suites. Each is a table of uses, which `lifetimes` repeats too."""
