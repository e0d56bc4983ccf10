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
