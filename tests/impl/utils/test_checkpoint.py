import pytest

import torchtwin as torch
from torchtwin.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential


def noisy(x):
    return (x * torch.rand(x.shape)).tanh() * x


def gradient_and_next_draw(run):
    torch.manual_seed(0)
    x = torch.randn(5, requires_grad=True)
    y = run(x)
    torch.rand(1)
    y.sum().backward()
    return x.grad.tolist(), torch.rand(1).item()


@pytest.mark.parametrize("reentrant", [False, True])
def test_the_gradient_and_the_random_stream_are_those_of_a_plain_run(reentrant):
    def nested(x):
        return noisy(checkpoint(noisy, x, use_reentrant=reentrant))

    plain = gradient_and_next_draw(lambda x: noisy(noisy(x)))
    for run in (
        lambda x: checkpoint(nested, x, use_reentrant=reentrant),
        lambda x: checkpoint_sequential([noisy, noisy], 2, x, use_reentrant=reentrant),
    ):
        found = gradient_and_next_draw(run)
        assert (found[0], found[1]) == (pytest.approx(plain[0]), plain[1])


def test_second_derivatives_go_through():
    x = torch.tensor(2.0, requires_grad=True)
    (slope,) = torch.autograd.grad(checkpoint(lambda t: t * t * t, x, use_reentrant=False), x, create_graph=True)
    assert torch.autograd.grad(slope, x)[0].item() == 12


def test_a_function_that_changes_between_runs_is_caught():
    lengths = iter([2, 3])
    y = checkpoint(lambda t: t[: next(lengths)].exp(), torch.ones(3, requires_grad=True), use_reentrant=False)
    with pytest.raises(CheckpointError):
        y.sum().backward()


def test_a_backward_inside_the_function_works_without_early_stopping():
    def inner(x):
        (slope,) = torch.autograd.grad(x.sin(), x, create_graph=True)
        return slope.exp()

    x = torch.tensor(0.5, requires_grad=True)
    found, expected = (
        torch.autograd.grad(y, x) for y in (checkpoint(inner, x, use_reentrant=False, early_stop=False), inner(x))
    )
    assert found == expected


def test_debugging_lists_the_ops_of_both_runs():
    runs = iter([lambda x: x.sin().exp(), lambda x: x.repeat(2).cos().exp()])
    with torch.utils.checkpoint.set_checkpoint_debug_enabled(True):
        y = checkpoint(lambda x: next(runs)(x), torch.ones(1, requires_grad=True), use_reentrant=False)
    with pytest.raises(RuntimeError, match=r"(?s)first run:\s+sin\(torch.float32\[1\]\).*second run:\s+repeat.*cos"):
        y.backward()
