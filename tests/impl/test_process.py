"""The library beside threads, forks, signals and a shortage of memory."""

import contextlib
import gc
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import torchtwin as torch


def build(seed):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Linear(256, 300), torch.nn.Tanh(), torch.nn.Linear(300, 4))
    return model, torch.optim.Adam(model.parameters()), torch.Generator().manual_seed(seed)


def train(job):
    model, optimizer, generator = job
    for _ in range(6):
        inputs, labels = torch.randn(256, 256, generator=generator), torch.randint(4, (256,), generator=generator)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    return [parameter.tolist() for parameter in model.parameters()]


def test_eight_threads_get_the_results_that_they_get_alone():
    alone = [train(build(seed)) for seed in range(8)]
    jobs = [build(seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(train, jobs)) == alone


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_after_the_pool_started_can_compute():
    x = torch.ones(1 << 20)
    assert (x + x).sum().item() == 2 << 20
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit((x * 3).sum().item() != 3 << 20)
    assert os.waitpid(child, 0)[1] == 0


def test_an_interrupt_stops_a_long_backward():
    x = torch.ones(1 << 20, requires_grad=True)
    y = x
    for _ in range(20_000):
        y = y.view(-1)[1:].expand(1, -1)[0]
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            y.sum().backward()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert x.grad is None
    assert torch.is_grad_enabled()


def test_an_allocation_that_cannot_be_met_raises_at_once_and_work_goes_on():
    before, start = torch.memory.stats().live_bytes, time.process_time()
    with pytest.raises(RuntimeError, match="memory"):
        torch.ones(1 << 44)
    assert time.process_time() - start < 1
    assert torch.memory.stats().live_bytes <= before
    assert torch.ones(3).sum().item() == 3


def shrinks_the_saved_tensor(names):
    names["saved"].untyped_storage().resize_(0)


def swaps_the_leafs_data(names):
    names["x"].data = torch.ones(7)


def runs_the_same_graph(names):
    names.pop("handle").remove()
    names["y"].sum().backward()


@pytest.mark.parametrize("meddle", [shrinks_the_saved_tensor, swaps_the_leafs_data, runs_the_same_graph])
def test_a_hook_that_pulls_away_what_backward_needs_gets_an_error(meddle):
    x, saved = torch.ones(100, requires_grad=True), torch.ones(100)
    names = {"x": x, "saved": saved, "y": x * saved}
    names["handle"] = names["y"].register_hook(lambda _: meddle(names))
    with pytest.raises(RuntimeError):
        names["y"].sum().backward()


def test_a_hook_may_drop_every_reference_to_the_running_graph():
    x = torch.ones(3, requires_grad=True)
    held = [(x * 2).exp()]
    held[0].register_hook(lambda _: (held.clear(), gc.collect(), None)[-1])
    held[0].sum().backward()
    assert x.grad.tolist() == pytest.approx([2 * torch.e**2] * 3)


@pytest.mark.parametrize("kind", ["tensor", "node", "accumulation", "pack", "unpack"])
def test_a_hook_that_raises_leaves_the_library_sound(kind):
    def hook(*given):
        raise ZeroDivisionError

    x = torch.ones(3, requires_grad=True)
    saving = [hook if kind == name else torch.Tensor.detach for name in ("pack", "unpack")]
    handle = x.register_post_accumulate_grad_hook(hook if kind == "accumulation" else lambda _: None)
    with pytest.raises(ZeroDivisionError), torch.autograd.graph.saved_tensors_hooks(*saving):
        y = x * x
        if kind in ("tensor", "node"):
            (y if kind == "tensor" else y.grad_fn).register_hook(hook)
        y.sum().backward()
    handle.remove()
    x.grad, x.data = None, torch.ones(2)
    (x * x).sum().backward()
    assert x.grad.tolist() == [2, 2]


CHANGES = {
    "smaller data": lambda x: setattr(x, "data", torch.ones(1)),
    "larger data": lambda x: setattr(x, "data", torch.ones(500, 500)),
    "like data": lambda x: setattr(x, "data", torch.ones(x.shape)),
    "set_": lambda x: x.set_(),
    "unsqueeze_": lambda x: x.unsqueeze_(0),
    "resize_": lambda x: x.data.resize_(1 << 18),
    "storage": lambda x: x.untyped_storage().resize_(0),
}
STEPS = [
    lambda x: torch.nn.functional.batch_norm(x, None, None, training=True),
    lambda x: torch.nn.functional.layer_norm(x, (260,)),
    lambda x: x.softmax(0),
    lambda x: x.max(0).values,
]


class Finalizer:
    """Runs its action in the collection after `delay` others."""

    def __init__(self, action, delay):
        self.action, self.delay, self.cycle = action, delay, self

    def __del__(self):
        Finalizer(self.action, self.delay - 1) if self.delay else self.action()


def from_a_finalizer(action, delay):
    gc.set_threshold(1)
    Finalizer(action, delay)


def from_a_thread(action, delay):
    sys.setswitchinterval(1e-5)
    threading.Timer(delay * 5e-5, action).start()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("schedule", [from_a_finalizer, from_a_thread])
def test_changing_a_tensor_under_a_running_op_gives_a_result_or_an_error(schedule, change):
    def train_while_changing(step, delay):
        def action():
            with contextlib.suppress(RuntimeError), torch.no_grad():
                CHANGES[change](x)

        x = torch.ones(260, 260, requires_grad=True)
        with contextlib.suppress(Exception):
            schedule(action, delay)
            step(x).sum().backward()
        gc.set_threshold(700)
        gc.collect()

    if (child := os.fork()) == 0:
        gc.freeze()
        torch.set_num_threads(1)
        for step in STEPS:
            for delay in range(14):
                train_while_changing(step, delay)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def test_a_tensor_cannot_change_shape_while_an_op_uses_it_but_can_take_like_data():
    x = torch.zeros(2, 3)

    class Dim:
        def __index__(self):
            with pytest.raises(RuntimeError, match="in use by an op that this code has interrupted"):
                x.t_()
            with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="on another thread"):
                pool.submit(x.resize_, 1).result()
            x.data = torch.ones(2, 3)
            return 1

    assert x.sum(Dim()).tolist() == [3, 3]
    assert x.t_().shape == (3, 2)


def test_saved_tensor_hooks_may_swap_data_out_and_in():
    def pack(tensor):
        values, tensor.data = tensor.tolist(), torch.empty(0)
        return values

    x = torch.ones(2, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(pack, torch.tensor):
        y = x * torch.tensor([2.0, 3.0])
    y.sum().backward()
    assert x.grad.tolist() == [2, 3]
