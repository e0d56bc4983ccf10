"""What `Optimizer` gives to all its subclasses: hooks, names, copies, and a user's own `step`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ... import Builder, Case, Data, Rule, host, same, torch

_STATE = Rule("trajectory", "state")


def _start() -> tuple[Builder, Any]:
    b = Builder()
    p = b.let("p", Data.of([1.0, -2.0], requires_grad=True))
    b.assign(p.grad, Data.of([0.5, 0.25]))
    return b, p


def _case(b: Builder) -> Case:
    return Case(b.program(), rule=_STATE, generated=False)


def hooks() -> Iterator[Case]:
    for event, parameters, ordered in (
        ("step_pre", ("optimizer", "args", "kwargs"), False),
        ("step_post", ("optimizer", "args", "kwargs"), False),
        ("state_dict_pre", ("optimizer",), True),
        ("state_dict_post", ("optimizer", "state_dict"), True),
        ("load_state_dict_pre", ("optimizer", "state_dict"), True),
        ("load_state_dict_post", ("optimizer",), True),
    ):
        yield _hooked(event, parameters, ordered)


def _hooked(event: str, parameters: tuple[str, ...], ordered: bool) -> Case:
    b, p = _start()
    opt, log = b.let("opt", torch.optim.SGD([p], lr=0.5, momentum=0.5)), b.let("log", [])
    handles = []
    for index in range(3):

        def write(optimizer: Any, *rest: Any, index: int = index) -> None:
            b.do(log.append([index, same(optimizer, opt), p.tolist(), [host.len(argument) for argument in rest]]))

        hook, options = b.function("hook", parameters, write), {"prepend": True} if ordered and index == 2 else {}
        handles.append(b.let(f"handle{index}", getattr(opt, f"register_{event}_hook")(hook, **options)))
    for handle in handles[:2]:
        b.do(opt.step())
        b.do(opt.load_state_dict(opt.state_dict()))
        b.observe("log", log)
        b.do(handle.remove())
    return _case(b)


def subclass() -> Iterator[Case]:
    b, p = _start()

    def step(self: Any) -> None:
        with b.loop("group", self.param_groups) as group, b.loop("param", group["params"]) as param:
            b.assign(self.state[param]["count"], self.state[param].get("count", 0) + 1)
            b.do(param.data.sub_(param.grad.sign() * group["rate"]))

    kind = b.let("Signs", host.type("Signs", (torch.optim.Optimizer,), {"step": b.function("step", ("self",), step)}))
    opt, log = b.let("opt", kind([p], {"rate": 0.25})), b.let("log", [])
    b.do(opt.register_step_post_hook(b.function("hook", ("opt", "args", "kwargs"), lambda *_: log.append(p.tolist()))))
    b.do(opt.step())
    b.do(opt.load_state_dict(opt.state_dict()))
    b.do(opt.step())
    b.observe("log", log)
    b.observe("state dict", opt.state_dict())
    b.observe("repr", host.repr(opt))
    yield _case(b)


def names() -> Iterator[Case]:
    b, p = _start()
    opt = b.let("opt", torch.optim.Adam([("weight", p)]))
    b.do(opt.add_param_group({"params": [("bias", torch.ones(1))], "note": "kept"}))
    b.observe("state dict", opt.state_dict())
    b.do(opt.load_state_dict(torch.optim.Adam([{"params": p}, {"params": torch.ones(1)}], lr=0.5).state_dict()))
    b.observe("loaded", opt.state_dict())
    b.observe("repr", host.repr(opt))
    yield _case(b)


def copies() -> Iterator[Case]:
    for copy in (host.copy.deepcopy, lambda opt: host.pickle.loads(host.pickle.dumps(opt))):
        b, p = _start()
        opt = b.let("opt", torch.optim.Adam([p], lr=0.5))
        b.do(opt.step())
        twin = b.let("twin", copy(opt))
        q = b.let("q", twin.param_groups[0]["params"][0])
        b.assign(q.grad, Data.of([-1.0, 1.0]))
        b.do(twin.step())
        b.observe("both", [p, q, opt.state_dict(), twin.state_dict()])
        yield _case(b)
