import gc
import os
import weakref

import pytest

import torchtwin as torch
from torchtwin import memory
from torchtwin.utils.checkpoint import checkpoint


@pytest.fixture(autouse=True)
def collector_off():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def live():
    stats = memory.stats()
    return stats.live_tensors, stats.live_bytes


class SavesOutput(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(result := x.exp())
        return result

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0]


@pytest.mark.parametrize("runs_backward", [False, True])
def test_an_ordinary_graph_dies_without_the_collector(runs_backward):
    def work():
        x = torch.ones(100, requires_grad=True)
        y = SavesOutput.apply(x.tanh()).sinc() * 1
        y[:10].exp_()
        y.retain_grad()
        y.register_hook(lambda g: g * 2)
        if runs_backward:
            y.sum().backward()

    before = live()
    work()
    assert live() == before


def mutual_gradients():
    a, b = torch.ones(2), torch.ones(2)
    a.grad, b.grad = b, a
    return a


def gradient_with_a_graph():
    x = torch.ones(2, requires_grad=True)
    (x * x).sum().backward(create_graph=True)
    return x


def hook_that_holds_its_tensor():
    y = torch.ones(2, requires_grad=True) * 2
    y.register_hook(lambda g: g * y)
    return y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [mutual_gradients, gradient_with_a_graph, hook_that_holds_its_tensor])
def test_the_collector_frees_cycles(make):
    before = live()
    watched = weakref.ref(make())
    assert watched() is not None
    gc.collect()
    assert watched() is None
    assert live() == before


def test_ten_thousand_training_steps_leave_memory_as_it_was_after_the_tenth():
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 3))
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(1, 10_001):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(torch.randn(4, 8)), torch.randint(3, (4,))).backward()
        optimizer.step()
        if step == 10:
            settled = live()
    assert live() == settled


def test_a_chain_of_a_million_nodes_runs_backward_and_is_freed():
    x = torch.ones((), dtype=torch.float64, requires_grad=True)
    before = live()
    y = x
    for _ in range(1_000_000):
        y = y * x
    y.backward(retain_graph=True)
    assert x.grad.item() == 1_000_001
    x.grad = y = None
    assert live() == before


def test_a_long_chain_of_gradients_is_freed():
    before = live()
    head = None
    for _ in range(200_000):
        tensor = torch.ones(())
        tensor.grad, head = head, tensor
    del head, tensor
    assert live() == before


def test_a_checkpoint_keeps_no_intermediate_tensors():
    x = torch.ones(1000, requires_grad=True)
    with memory.track() as tracked:
        y = checkpoint(lambda t: t.exp().tanh().exp(), x, use_reentrant=False, preserve_rng_state=False)
    assert [tensor.shape for tensor in tracked] == [y.shape]


def test_tracking_gives_the_survivors_with_their_lines_and_the_peak():
    older, kept = torch.ones(7), []
    with memory.track() as tracked:
        torch.ones(10_000)
        for _ in range(3):
            kept.append(torch.empty(5, 50))
        kept.append(kept[0][1])
    newer = older * 2
    assert [(t.shape, t.bytes) for t in tracked.tensors] == [((5, 50), 1000)] * 3 + [((50,), 0)]
    assert tracked.tensors[0].stack[-1].line == "kept.append(torch.empty(5, 50))"
    assert 40_000 <= tracked.peak_bytes < 40_100
    heading, worst, source, *_ = str(tracked).splitlines()
    assert heading.startswith("4 tensors (3,000 bytes) still alive")
    assert "test_memory.py" in worst
    assert "3 tensors (3,000 bytes)" in worst
    assert source.strip() == "kept.append(torch.empty(5, 50))"
    kept.clear()
    assert len(tracked) == 0
    assert newer.shape == (7,)


def test_trackers_nest():
    with memory.track() as outer:
        torch.empty(1000)
        with memory.track() as inner:
            kept = torch.empty(100)
    assert (outer.peak_bytes, inner.peak_bytes, len(outer), len(inner)) == (4000, kept.nbytes, 1, 1)


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="a sanitized build caches nothing")
def test_freed_bytes_are_cached_until_the_cache_is_emptied():
    memory.empty_cache()
    before = memory.stats()
    tensor = torch.empty(1 << 20)
    assert memory.stats().live_bytes - before.live_bytes == 4 << 20
    del tensor
    assert memory.stats().cached_bytes >= before.cached_bytes + (4 << 20)
    memory.empty_cache()
    assert memory.stats().cached_bytes < 4 << 20
