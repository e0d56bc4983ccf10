"""vmap against a loop. The harness's suites `transforms` and `func` compare it with PyTorch."""

import pytest

import torchtwin as torch
from torchtwin import func, nn
from torchtwin.testing import assert_close

F = nn.functional


def rand(*shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(sum(shape)))


def looped(function, *batches):
    return torch.stack([function(*row) for row in zip(*batches)])


def count_ops(function, *args):
    with torch.profiler.profile() as session:
        function(*args)
    return len(session.events())


def test_the_function_runs_once_and_the_work_does_not_grow_with_the_batch():
    calls = []

    def loss(weight, row):
        calls.append(row.shape)
        return F.cross_entropy(F.layer_norm(F.linear(row, weight), (4,)).relu()[None], torch.tensor([1]))

    per_sample = torch.vmap(func.grad(loss), (None, 0))
    assert count_ops(per_sample, rand(4, 3), rand(2, 3)) == count_ops(per_sample, rand(4, 3), rand(50, 3))
    assert calls == [(3,), (3,)]


@pytest.mark.parametrize(
    "layer", [nn.Conv2d(2, 3, 2), nn.MaxPool2d(2), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Softmax(1)], ids=str
)
def test_a_jacobian_takes_one_pass_through_a_layer(layer):
    rows = func.jacrev(layer.double())
    assert count_ops(rows, rand(1, 2, 4, 4)) == count_ops(rows, rand(2, 2, 4, 4))
    assert_close(rows(rand(1, 2, 4, 4)), torch.autograd.functional.jacobian(layer, rand(1, 2, 4, 4)))


def test_a_shared_argument_stays_unbatched_while_its_gradient_is_batched():
    def loss(weight, row):
        scale = 2 if weight.sum() > 0 else 3
        return (weight.exp() * row).sum() * scale

    weight, rows = rand(3), rand(4, 3)
    assert_close(
        torch.vmap(func.grad(loss), (None, 0))(weight, rows), looped(lambda row: func.grad(loss)(weight, row), rows)
    )


def test_per_sample_gradients_can_be_differentiated_from_outside():
    weight, rows = rand(3).requires_grad_(), rand(4, 3)
    slope = func.grad(lambda w, row: (w * row).sin().sum())
    batched = torch.vmap(slope, (None, 0))(weight, rows)
    assert_close(
        *(torch.autograd.grad(g.square().sum(), weight) for g in (batched, looped(lambda r: slope(weight, r), rows)))
    )


def test_a_batch_of_numbers_promotes_as_one_does():
    assert torch.vmap(lambda number: number * torch.ones(3))(rand(2)).dtype is torch.float32
    assert (
        torch.vmap(lambda number: number * torch.tensor(1.0, dtype=torch.float64))(torch.ones(2)).dtype is torch.float64
    )


def test_an_index_cannot_reach_another_samples_table():
    with pytest.raises(IndexError):
        torch.vmap(F.embedding)(torch.tensor([[3], [0]]), rand(2, 3, 2))


def test_writes_reach_the_callers_tensor():
    rows = torch.zeros(2, 3)
    torch.vmap(lambda row, value: row[1:].add_(value).unsqueeze_(0))(rows, torch.tensor([1.0, 2.0]))
    assert rows.tolist() == [[0, 1, 1], [0, 2, 2]]


def test_an_empty_batch_gives_empty_results():
    assert torch.vmap(lambda row: torch.histc(row.view(-1).sum(0) * row, 5))(torch.zeros(0, 3)).shape == (0, 5)


def test_a_batch_that_escapes_is_refused():
    kept = []
    torch.vmap(lambda row: kept.append(row) or row)(rand(2, 3))
    with pytest.raises(RuntimeError, match="escaped"):
        kept[0] + 1


def test_an_error_leaves_no_transform_running():
    with pytest.raises(ZeroDivisionError):
        func.hessian(lambda x: 1 / 0)(rand(2))
    assert not torch._C._is_transforming()
    assert torch.is_grad_enabled()


def test_batch_norm_runs_once_it_has_no_running_statistics():
    norm = func.replace_all_batch_norm_modules_(nn.BatchNorm1d(2).double())
    assert_close(torch.vmap(norm)(rand(3, 4, 2)), looped(norm, rand(3, 4, 2)))


def test_batched_gradients_take_one_pass():
    x, seen = rand(3).requires_grad_(), []
    y = x.sin()
    y.register_hook(lambda grad: seen.append(grad.shape))
    assert_close(torch.autograd.grad(y, x, torch.eye(3, dtype=x.dtype), is_grads_batched=True)[0], x.cos().diag())
    assert seen == [(3,)]


@pytest.mark.parametrize(
    "layer",
    [
        lambda w: F.cross_entropy(w.view(2, 8), torch.tensor([0, 2])),
        lambda w: F.max_pool2d(F.conv2d(w, w[..., :2, :2]).sin(), 2, padding=1).square().sum(),
        lambda w: F.conv2d(w, w[..., :2, :2]).sin().sum(),
    ],
)
def test_second_derivatives_pass_through_fused_layers_that_all_samples_share(layer):
    weight, scales = rand(1, 1, 4, 4), rand(3)
    assert_close(func.hessian(layer)(weight), torch.autograd.functional.hessian(layer, weight))

    def curvature(scale):
        return func.grad(lambda w: func.grad(lambda v: (layer(v) * scale).sin())(w).square().sum())(weight)

    assert_close(torch.vmap(curvature)(scales), looped(curvature, scales))


def test_a_distribution_checks_all_samples_at_once():
    log_prob = torch.vmap(lambda scale: torch.distributions.Normal(0.0, scale).log_prob(scale))
    assert log_prob(torch.ones(2)).shape == (2,)
    with pytest.raises(ValueError, match="scale"):
        log_prob(torch.tensor([1.0, -1.0]))


@pytest.mark.parametrize(
    "function",
    [
        lambda row: torch.block_diag(torch.ones(2), row),
        lambda row: torch.ones(4).double().index_put((torch.tensor([0, 2, 2]),), row, True),
    ],
)
def test_an_op_that_fills_a_shared_tensor_gives_a_batch(function):
    assert_close(torch.vmap(function)(rand(2, 3)), looped(function, rand(2, 3)))
