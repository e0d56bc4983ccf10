"""The suites, by name. `torchtwin_cases.suite` says what a suite's module holds."""

SUITES = {
    "ops": "torchtwin_oracle.ops.suite",
}
