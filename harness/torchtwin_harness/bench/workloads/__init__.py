"""The workloads, by class, and what each class aims for."""

from torchtwin_reports import Goal

from ..workload import Workload
from . import (
    bfloat16,
    compiled,
    decoding,
    dense,
    distributed,
    growth,
    kernels,
    models,
    optimizers,
    serving,
    small,
    tail,
    training,
    transforms,
)

GOALS = (
    Goal("small", "Small ops", mean=5, floor=2),
    Goal("optimizer", "Optimizer step", mean=10),
    Goal("fused", "Optimizer step, fused", floor=3),
    Goal("training", "Training step", mean=2, floor=1.1),
    Goal("kernels", "Large kernels", mean=1.5, floor=0.9),
    Goal("dense", "Dense", mean=1, floor=0.7),
    Goal("bfloat16", "bfloat16", mean=1.4, floor=0.9),
    Goal("tail", "The long tail", mean=1, floor=0.7),
    Goal("models", "Real models", mean=1),
    Goal("serving", "Serving, against the fastest peer", mean=1.2, floor=0.95),
    Goal("decoding", "Decoding, against the fastest peer"),
    Goal("compiled", "Compiled, against the fastest peer", mean=1.3, floor=0.9),
    Goal("frozen", "Frozen, against the fastest peer", floor=1),
    Goal("compile-gain", "Compiled, against its own eager calls", floor=0.95),
    Goal("first-call", "First compiled call, against its own eager call"),
    Goal("transforms", "Function transforms", mean=2, floor=1),
    Goal("distributed", "Training step on 2 ranks", floor=1.5),
    Goal("ranks", "Costs of ranks"),
    Goal("scaling", "Ten times the work"),
    Goal("memory", "Peak memory", floor=1),
    Goal("start", "Start, time", mean=20),
    Goal("resident", "Start, memory", mean=8),
    Goal("size", "Size", limit=25e6),
    Goal("sweep", "Every op", floor=1 / 3),
    Goal("sweep-small", "Ops that could not be grown"),
)

WORKLOADS = (
    *(
        workload
        for module in (
            small,
            optimizers,
            training,
            kernels,
            dense,
            bfloat16,
            tail,
            models,
            serving,
            decoding,
            compiled,
            transforms,
            distributed,
            growth,
        )
        for workload in module.workloads()
    ),
    Workload("start/model-and-optimizer", "", measure="start time"),
    Workload("resident/model-and-optimizer", "", measure="start memory"),
    Workload("size/installed", "", measure="size"),
)
