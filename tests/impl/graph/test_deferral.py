"""Fused pointwise ops give every bit that eager ones give, whether or not the Python runs."""

import ctypes
import functools
import random

import numpy as np
import pytest

import torchtwin as torch
from torchtwin.nn import functional as F


@pytest.fixture(autouse=True)
def smaller_tensors_wait():
    before = torch._C._set_fusion_threshold(1 << 16)
    yield
    torch._C._set_fusion_threshold(before)


def in_python(function):
    """Compiled, and never recorded."""
    compiled = torch.compile(function)
    compiled._patience = 1 << 30
    return compiled


def replayed(function):
    compiled = torch.compile(function)
    return lambda *args: [compiled(*(arg.clone() for arg in args)), compiled(*args)][1]


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, check_stride=True)


def counts_of(call):
    before = torch._C._deferral_counts()
    call()
    return tuple(after - start for after, start in zip(torch._C._deferral_counts(), before))


def chain(x):
    return (torch.tanh(x * 2 + 1) * x).relu() - 3


@pytest.mark.parametrize("prepare", [in_python, torch.compile])
def test_a_chain_takes_one_pass_and_stores_only_its_result(prepare):
    x, compiled = torch.randn(300, 300), prepare(chain)
    compiled(x)
    assert counts_of(lambda: assert_same(compiled(x), chain(x))) == (6, 1, 5)


@pytest.mark.parametrize("shape", [(70001,), (3, 40000), (700, 100), (5, 16384), (4, 16390), (9000, 9), (20000, 4)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_sums_and_means_end_a_chain(shape, dtype):
    def function(x):
        return (x * x).sum(-1), (x - 1).abs().mean(), x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)

    x = torch.randn(shape, dtype=dtype)
    assert_same(in_python(function)(x), function(x))


def test_what_is_only_summed_is_never_stored():
    x = torch.randn(300, 300)
    assert counts_of(lambda: in_python(lambda x: (x * x).mean(-1))(x))[2] >= 1


def test_a_function_with_nothing_to_join_is_seldom_planned():
    x, compiled = torch.randn(300, 300), torch.compile(lambda x: x * x[0])
    assert counts_of(lambda: [assert_same(compiled(x), x * x[0]) for _ in range(20)]) == (1, 1, 0)


def test_backward_is_fused_too():
    x = torch.randn(300, 300, requires_grad=True)
    (expected,) = torch.autograd.grad(chain(x).square().sum(), x)
    compiled = torch.compile(chain)
    loss = [compiled(x), compiled(x)][1].square().sum()
    ops, passes, _ = counts_of(loss.backward)
    assert ops >= 2 * passes > 0
    assert_same(x.grad, expected)


def test_memory_that_is_reached_in_other_ways_is_up_to_date():
    def function(x):
        array = np.ones(70000, np.float32)
        shared = torch.from_numpy(array) * 2
        array[:] = 5
        owned = x + 1
        address = owned.data_ptr()
        seen = ctypes.c_float.from_address(address).value
        doubled = owned * 2
        ctypes.c_float.from_address(address).value = 7
        tripled = x * 3
        x.numpy()[:] = 9
        late = tripled + 1
        return shared, seen, doubled, tripled, bytes(late.untyped_storage())[:4] == np.float32(1).tobytes()

    assert_same(in_python(function)(torch.zeros(70000)), function(torch.zeros(70000)))


def test_an_operand_may_be_resized_or_replaced_while_a_loop_waits():
    def function(x, y):
        first = x + y
        y.data = torch.zeros(3)
        second = x * 2
        x.untyped_storage().resize_(0)
        return first, second

    assert_same(in_python(function)(torch.ones(70000), torch.ones(70000)), (torch.full((70000,), 2.0),) * 2)


def test_an_error_leaves_earlier_writes_done():
    def function(x):
        x.add_(1)
        raise KeyError

    x = torch.zeros(70000)
    with pytest.raises(KeyError):
        in_python(function)(x)
    assert torch.equal(x, torch.ones(70000))


STEPS = [
    lambda a, b: a + b,
    lambda a, b: 2 - a * 0.5,
    lambda a, b: a.mul_(b),
    lambda a, b: a.add_(b, alpha=0.5),
    lambda a, b: a.tanh_(),
    lambda a, b: F.gelu(a),
    lambda a, b: torch.where(a > b, a, 0.25),
    lambda a, b: a.clamp(-1, 1),
    lambda a, b: a * b[0],
    lambda a, b: a - b[:, :1],
    lambda a, b: a / (b.abs().sum() + 1),
    lambda a, b: a - b.mean(1, keepdim=True),
    lambda a, b: a.t() * b,
    lambda a, b: a.t(),
    lambda a, b: a.flip(0),
    lambda a, b: [a[1:].mul_(2), a][1],
    lambda a, b: [a[:20].add_(a[20:]), a][1],
    lambda a, b: [a[3].sub_(1), a * a[3].clone()][1],
    lambda a, b: torch.add(b, 1, out=a),
    lambda a, b: (a.double() * b).float(),
    lambda a, b: (a.bfloat16() * 3 + b.bfloat16()).float(),
    lambda a, b: a.view(torch.int32).view(torch.float32) + 1,
    lambda a, b: (a.half() + b.half()).mul_(b.half()[0]).tanh().float(),
    lambda a, b: a.masked_fill(b < 0, 1),
    lambda a, b: a.copy_(b + 1),
]


@pytest.mark.usefixtures("fuses_everything")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("prepare", [in_python, replayed])
def test_random_programs_with_views_and_writes(prepare, threads, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    for seed in range(60 * threads, 60 * threads + 60):
        choose = random.Random(seed)
        program = [(choose.choice(STEPS), *(choose.randrange(4) for _ in range(3))) for _ in range(25)]

        def function(*inputs, program=program):
            live = list(inputs)
            for step, a, b, to in program:
                live[to] = step(live[a], live[b])
            return live

        inputs = [torch.randn(40, 40) for _ in range(4)]
        twins = [tensor.clone() for tensor in inputs]
        try:
            expected = function(*twins)
        except RuntimeError:  # the operands overlap
            continue
        assert_same((prepare(function)(*inputs), inputs), (expected, twins))
