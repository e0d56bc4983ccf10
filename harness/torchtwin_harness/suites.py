"""The suites, by name. `torchtwin_cases.suite` says what a suite's module holds."""

SUITES = {
    "ops": "torchtwin_oracle.ops.suite",
    "programs": "torchtwin_cases.suites.programs",
    "random": "torchtwin_cases.suites.random",
    "grad": "torchtwin_cases.suites.grad",
    "zero_grad": "torchtwin_oracle.files.zero_grad",
    "lifetimes": "torchtwin_cases.suites.lifetimes",
    "optimizers": "torchtwin_oracle.optimizers.suite",
    "schedulers": "torchtwin_cases.suites.schedulers",
    "files": "torchtwin_oracle.files.suite",
    "modules": "torchtwin_oracle.modules.suite",
    "training": "torchtwin_cases.suites.training",
    "distributions": "torchtwin_cases.suites.domains.distributions",
    "vision": "torchtwin_cases.suites.domains.vision",
    "audio": "torchtwin_cases.suites.domains.audio",
}
