import pytest

import torchtwin as torch


@torch.library.custom_op("trial::scaled", mutates_args=())
def scaled(x: torch.Tensor, *, factor: float = 2.0) -> torch.Tensor:
    return torch.from_numpy(x.detach().numpy() * factor)


def remember(ctx, inputs, keyword_only_inputs, output):
    ctx.factor = keyword_only_inputs["factor"]


scaled.register_autograd(lambda ctx, grad: grad * ctx.factor, setup_context=remember)
torch.library.register_fake("trial::scaled", lambda x, *, factor=2.0: torch.empty_like(x))


def test_a_custom_op_has_its_name_its_derivative_and_its_meta_kernel():
    x = torch.ones(2, requires_grad=True)
    result = torch.ops.trial.scaled(x, factor=3.0) + scaled(x)
    result.sum().backward()
    assert result.tolist() == x.grad.tolist() == [5, 5]
    assert scaled(torch.ones(3, device="meta")).shape == (3,)


def test_autograd_does_not_look_inside():
    @torch.library.custom_op("trial::opaque", mutates_args=())
    def opaque(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    with pytest.raises(RuntimeError, match="register_autograd"):
        opaque(torch.ones((), requires_grad=True)).backward()


@pytest.mark.parametrize("names, versions", [((), (0, 0)), (["x"], (1, 0)), ("unknown", (1, 1))])
def test_autograd_is_told_of_declared_writes(names, versions):
    x, y = torch.ones(2), torch.ones(2)
    torch.library.custom_op("trial::write", lambda x, y: None, mutates_args=names)(x, y)
    assert (x._version, y._version) == versions


@pytest.mark.parametrize("names", [["z"], "x"])
def test_mutates_args_must_list_arguments(names):
    with pytest.raises(ValueError, match="mutates_args"):
        torch.library.custom_op("trial::write", lambda x: None, mutates_args=names)


def test_gradients_pass_through_lists_of_tensors():
    @torch.library.custom_op("trial::weighted", mutates_args=())
    def weighted(parts, weights, shift):
        return [part * weight + shift for part, weight in zip(parts, weights)]

    def setup(ctx, inputs, output):
        ctx.weights = inputs[1]

    def backward(ctx, grads):
        assert ctx.needs_input_grad == ([True, False, True], False, True)
        return [grad * weight for grad, weight in zip(grads, ctx.weights)], None, sum(grads)

    weighted.register_autograd(backward, setup_context=setup)
    a, b, shift = (torch.ones(1, requires_grad=True) for _ in range(3))
    results = weighted([a, torch.ones(1), b], [2.0, 3.0, 5.0], shift)
    assert isinstance(results, list)
    (results[0] + 10 * results[2]).backward()
    assert [a.grad.item(), b.grad.item(), shift.grad.item()] == [2, 50, 11]

    weighted.register_autograd(lambda ctx, grads: (grads[:1], None, None))
    with pytest.raises(RuntimeError, match="a list of them for a list"):
        weighted([a, b], [1.0, 1.0], shift)[0].backward()
