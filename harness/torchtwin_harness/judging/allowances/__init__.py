"""Every way in which a difference that the table of tolerances refuses may still not count against the target.

An allowance is a function under `@allowance`. Its docstring gives the reason, and then the bound: what it does not
excuse. Each has a row in docs/judging.md and a test of its own name, in tests/harness/judging/test_allowances.py.

- `spellings`: two answers say the same thing in different ways.
- `rounding`: the target's values are as good as the reference's own.
- `reference_faults`: the reference's answer is no standard, so the case is `invalid`.
"""
