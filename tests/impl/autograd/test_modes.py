"""Backward from several threads, and modes in combination. Each expected value is PyTorch's."""

import functools
import subprocess
import sys
import threading

import torchtwin as torch


def test_threads_that_share_a_large_leaf_lose_no_gradient():
    leaf = torch.ones(400_000, requires_grad=True)

    def work():
        for _ in range(25):
            (leaf * 2).sum().backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (leaf.grad.min().item(), leaf.grad.max().item()) == (200, 200)


def test_enable_grad_records_nothing_inside_inference_mode():
    x = torch.ones(3, requires_grad=True)
    with torch.inference_mode(), torch.enable_grad():
        results = [x * x, x[0], x.std(), x.logcumsumexp(0), x.clone().mul_(x)]
    assert [result.grad_fn for result in results] == [None] * 5


def test_a_partial_generator_is_decorated_as_a_generator():
    def steps(count):
        for _ in range(count):
            yield torch.is_grad_enabled()

    assert list(torch.no_grad()(functools.partial(steps, 2))()) == [False, False]


def test_the_multithreading_flag_is_a_context_and_a_decorator():
    with torch.autograd.set_multithreading_enabled(False):
        assert not torch.autograd.is_multithreading_enabled()
    ask = torch.autograd.set_multithreading_enabled(False)(torch.autograd.is_multithreading_enabled)
    assert (torch.autograd.is_multithreading_enabled(), ask()) == (True, False)
    assert torch.autograd.is_multithreading_enabled()


def test_python_exits_cleanly_while_a_daemon_thread_is_in_a_large_kernel():
    script = """
import threading, time, torchtwin as torch
x = torch.ones(200_000)
def work():
    while True:
        x * 2
threading.Thread(target=work, daemon=True).start()
time.sleep(0.05)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_set_anomaly_enabled_sets_both_flags():
    with torch.autograd.set_detect_anomaly(False):
        torch.set_anomaly_enabled(True, False)
        assert (torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()) == (True, False)


def test_a_tensor_from_inference_mode_has_views_without_history():
    @torch.inference_mode
    def make():
        return torch.ones(1, requires_grad=True).resize_(2, 2)

    made = torch.inference_mode(mode=make)()
    assert made.requires_grad and not any(view.requires_grad for view in (made[0], made.t(), *made.unbind()))
