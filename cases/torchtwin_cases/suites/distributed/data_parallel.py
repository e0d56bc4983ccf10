"""Training under DistributedDataParallel, in float64, with other weights and data on each rank."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...builder import host, probe, same, torch
from ...program import Rule
from .job import Job, dist

nn = torch.nn

_STEPS = 4


def _close(symptom: Any) -> Rule:
    return Rule("exact", symptom, bound=1e-9)


class _Training:
    """A model, whose `forward` a scenario may replace, and the steps of its training."""

    def __init__(self, job: Job, layers: list[Any] | None = None, **options: Any) -> None:
        self.job, self.b, self.options = job, job.b, options
        job.b.do(torch.set_default_dtype(torch.float64))
        job.b.do(torch.manual_seed(job.rank + int(job.rng.integers(1000))))
        layers = layers or [nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 4), nn.Linear(4, 4)]
        self.module = job.b.let("module", nn.Sequential(*layers))

    def wrap(self, forward: Callable[..., Any] | None = None, parameters: tuple[str, ...] = ("x",)) -> None:
        b = self.b
        if forward:
            b.assign(self.module.forward, b.function("forward", parameters, forward))
        self.model = b.let("model", nn.parallel.DistributedDataParallel(self.module, **self.options))
        self.optimizer = b.let("optimizer", torch.optim.SGD(self.model.parameters(), 0.1, momentum=0.9))
        self.parameters = b.let("parameters", host.list(self.model.parameters()))
        self.note_state("at first")

    def grads(self) -> Any:
        return host.list(host.map(host.operator.attrgetter("grad"), self.parameters))

    def backward(self, label: str, *arguments: Any) -> None:
        loss = self.b.let("loss", (self.model(*(arguments or [torch.randn(5, 4)])) - 1).square().mean())
        self.b.do(loss.backward())
        self.job.note(f"{label}: loss", loss.item(), _close("value"))
        self.job.note(f"{label}: gradients", self.grads(), _close("gradient"))

    def step(self, label: str, *arguments: Any, set_to_none: bool = True) -> None:
        self.b.do(self.optimizer.zero_grad(set_to_none))
        self.backward(label, *arguments)
        self.b.do(self.optimizer.step())

    def note_state(self, label: str) -> None:
        self.job.note(f"{label}: state", host.dict(self.model.state_dict()), _close("state"))


def _options(job: Job, **fixed: Any) -> dict[str, Any]:
    drawn = {"bucket_cap_mb": job.choice(None, 1e-4, 3e-4), "gradient_as_bucket_view": job.choice(False, True)}
    return drawn | fixed


def plain(job: Job) -> None:
    """Buffers, frozen and tied weights, and evaluation between steps."""
    for options in ({}, {"bucket_cap_mb": 1e-4, "broadcast_buffers": False}, _options(job, forward_sync_buffers=False)):
        with job.part(f"{options}"):
            t = _Training(
                job, [nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)], **options
            )
            job.b.assign(t.module[4].weight, t.module[2].weight)
            job.b.do(t.module[0].bias.requires_grad_(False))
            job.b.do(t.module[1].running_mean.normal_())
            t.wrap()
            for step in range(_STEPS):
                t.step(f"step {step}")
                if step == 1:
                    with job.b.within(torch.no_grad()):
                        job.note("without grad", [t.model(torch.randn(5, 4)) for _ in range(2)], _close("value"))
            t.note_state("at last")
    with job.part("channels_last"):
        t = _Training(job, [nn.Conv2d(2, 3, 2), nn.Conv2d(3, 2, 1)], **_options(job))
        job.b.do(t.module.to(memory_format=torch.channels_last))
        t.wrap()
        for step in range(2):
            t.step(f"step {step}", torch.randn(2, 2, 3, 3))


def grad_identity(job: Job) -> None:
    b = job.b
    for as_view in (False, True):
        with job.part(f"gradient_as_bucket_view={as_view}"):
            t = _Training(job, gradient_as_bucket_view=as_view)
            t.wrap()
            for step, to_none in enumerate((True, False, False, True, False)):
                held = b.let("held", t.parameters[0].grad)
                t.step(f"step {step}", set_to_none=to_none)
                grad = t.parameters[0].grad
                job.note(f"step {step}: the same object", same(held, grad), Rule("exact", "identity"))
                shared = probe("aliases", {"held": held, "grad": grad, "other": t.parameters[1].grad})
                job.note(f"step {step}: shared memory", shared, Rule("exact", "alias"))
            own = b.let("own", torch.ones_like(t.parameters[0]))
            b.assign(t.parameters[0].grad, own)
            t.backward("into an assigned gradient")
            job.note("keeps it", same(own, t.parameters[0].grad), Rule("exact", "identity"))
            b.do(t.model.zero_grad(False))
            job.note("zeroed", t.grads(), _close("gradient"))
            b.do(t.model.zero_grad())
            job.note("cleared", t.grads(), _close("undefined"))


def no_sync(job: Job) -> None:
    for as_view in (False, True):
        with job.part(f"gradient_as_bucket_view={as_view}"):
            t = _Training(job, **_options(job, gradient_as_bucket_view=as_view))
            t.wrap()
            for step in range(3):
                job.b.do(t.optimizer.zero_grad(job.choice(False, True)))
                with job.b.within(t.model.no_sync()):
                    for micro in range(2):
                        t.backward(f"step {step}, alone {micro}")
                t.backward(f"step {step}, together")
                if step == 1:
                    t.backward("together again")
                job.b.do(t.optimizer.step())
            t.note_state("at last")


def _branching(job: Job, **options: Any) -> _Training:
    """The second argument picks one of four heads, and the last is never picked."""
    t = _Training(job, [nn.Linear(4, 4) for _ in range(5)], **options)
    t.wrap(lambda x, head: t.module[head + 1](t.module[0](x).tanh()), ("x", "head"))
    return t


def unused(job: Job) -> None:
    for as_view in (False, True):
        with job.part(f"find_unused_parameters, gradient_as_bucket_view={as_view}"):
            t = _branching(job, **_options(job, gradient_as_bucket_view=as_view, find_unused_parameters=True))
            for step in range(_STEPS):
                head = job.each("head", lambda rank: rank % 3 if step == 0 else job.choice(0, 1, 2))  # noqa: B023
                t.step(f"step {step}", torch.randn(5, 4), head, set_to_none=step != 2)
            job.b.do(t.optimizer.zero_grad())
            with job.b.within(t.model.no_sync()):
                t.backward("alone", torch.randn(5, 4), 2)
            t.backward("then another head", torch.randn(5, 4), 0)
            t.note_state("at last")
    with job.part("static_graph"):
        t = _branching(job, **_options(job, static_graph=True))
        for step in range(_STEPS):
            t.step(f"step {step}", torch.randn(5, 4), 1)
    with job.part("static_graph, with one layer in two reentrant checkpoints"):
        t = _Training(job, [nn.Linear(4, 4), nn.Linear(4, 4)], **_options(job, static_graph=True))

        def again(x: Any) -> Any:
            return torch.utils.checkpoint.checkpoint(t.module[1], x, use_reentrant=True)

        t.wrap(lambda x: again(again(t.module[0](x)).tanh()))
        for step in range(3):
            t.step(f"step {step}")
    with job.part("not looked for"):
        t = _branching(job)
        job.b.do(t.model(torch.randn(5, 4), 0).sum().backward())
        with job.attempt("the pass after one that left parameters out"):
            job.b.do(t.model(torch.randn(5, 4), 0))


def hooks(job: Job) -> None:
    defaults = dist.algorithms.ddp_comm_hooks.default_hooks
    with job.part("allreduce_hook"):
        t = _Training(job, **_options(job))
        t.wrap()
        job.b.do(t.model.register_comm_hook(None, defaults.allreduce_hook))
        for step in range(3):
            t.step(f"step {step}")
    with job.part("fp16_compress_hook"):
        t = _Training(job, [nn.Linear(4, 4)], **_options(job))
        t.wrap()
        job.b.do(t.model.register_comm_hook(None, defaults.fp16_compress_hook))
        job.b.do(t.model(torch.randn(5, 4)).mean().backward())
        job.note("gradients", t.grads(), Rule("exact", "gradient", bound=1e-3))
        job.note("are rounded", torch.equal(t.grads()[0], t.grads()[0].half().double()))
    with job.part("a sparse embedding"):
        t = _Training(job, [nn.Embedding(9, 4, sparse=True), nn.Linear(4, 4)], **_options(job))
        t.wrap()
        for step in range(3):
            t.step(f"step {step}", torch.randint(9, (3,)))
        t.note_state("at last")
    for divides in (True, False):
        with job.part(f"join, divide_by_initial_world_size={divides}"):
            t = _Training(job, **_options(job))
            t.wrap()
            steps = job.each("steps", lambda rank: 4 if rank == 1 else job.choice(1, 2, 3))
            with job.b.within(t.model.join(divides)), job.b.loop("step", host.range(steps)):
                t.step("its last step")
            t.note_state("at last")
    wrap = nn.parallel.DistributedDataParallel
    with job.attempt("no parameters"):
        job.b.do(wrap(nn.ReLU()))
    with job.attempt("device_ids"):
        job.b.do(wrap(nn.Linear(2, 2), device_ids=[0]))
    with job.attempt("another number of parameters"):
        job.b.do(wrap(nn.Linear(2, 2, bias=job.rank == 0)))
