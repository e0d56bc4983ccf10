"""The library beside threads, forks, signals and a shortage of memory."""

import gc
import os
import signal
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
