"""The suites, by name. `torchtwin_cases.suite` says what a suite's module holds."""

SUITES = {
    "ops": "torchtwin_cases.suites.ops.suite",
    "transforms": "torchtwin_cases.suites.transforms.each_op",
    "func": "torchtwin_cases.suites.transforms.compositions",
    "programs": "torchtwin_cases.suites.programs.suite",
    "api": "torchtwin_cases.suites.api.suite",
    "sparse": "torchtwin_cases.suites.sparse",
    "quantized": "torchtwin_cases.suites.quantized.suite",
    "random": "torchtwin_cases.suites.random",
    "grad": "torchtwin_cases.suites.grad",
    "zero_grad": "torchtwin_cases.suites.zero_grad",
    "lifetimes": "torchtwin_cases.suites.lifetimes.suite",
    "optimizers": "torchtwin_cases.suites.optimizers.suite",
    "schedulers": "torchtwin_cases.suites.schedulers",
    "files": "torchtwin_cases.suites.files.suite",
    "modules": "torchtwin_cases.suites.modules.suite",
    "training": "torchtwin_cases.suites.training",
    "distributed": "torchtwin_cases.suites.distributed.suite",
    "distributions": "torchtwin_cases.suites.domains.distributions",
    "vision": "torchtwin_cases.suites.domains.vision",
    "audio": "torchtwin_cases.suites.domains.audio",
}
