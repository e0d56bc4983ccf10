import pytest

import torchtwin as torch
from torchtwin.autograd import Function, gradcheck, gradgradcheck
from torchtwin.autograd.function import once_differentiable


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def define(forward, backward):
    return type("Custom", (Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)})


class ScaledExp(Function):
    @staticmethod
    def forward(x, scale=2):
        return (x * scale).exp()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.scale = inputs[1]
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0] * ctx.scale, None


class Double(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


def test_a_saved_output_can_be_differentiated_twice():
    assert gradcheck(ScaledExp.apply, leaf(0.5, -1))
    assert gradgradcheck(ScaledExp.apply, leaf(0.5, -1))
    assert type(ScaledExp.apply(leaf(1)).grad_fn).__name__ == "ScaledExpBackward"


def test_a_dirty_input_comes_back_as_itself_even_if_it_is_a_view():
    x = leaf(1, 1)
    root = x * 1
    view = root[:1]
    assert Double.apply(view) is view
    root.sum().backward()
    assert x.grad.tolist() == [2, 1]
    with pytest.raises(RuntimeError):
        Double.apply(x)


@pytest.mark.parametrize(("materialize", "expected"), [(True, [0]), (False, None)])
def test_unused_and_non_differentiable_outputs(materialize, expected):
    seen = []

    def forward(ctx, x, constant):
        ctx.set_materialize_grads(materialize)
        ctx.mark_non_differentiable(flag := x * 0)
        seen.append(ctx.needs_input_grad)
        return x * 2, x * 3, flag, "label"

    def backward(ctx, used, unused, flag, label):
        seen.extend([None if unused is None else unused.tolist(), label])
        return used * 2, None

    used, unused, flag, label = define(forward, backward).apply(leaf(1), torch.ones(1))
    assert (unused.requires_grad, flag.requires_grad, label) == (True, False, "label")
    used.backward()
    assert seen == [(True, False), expected, None]


def test_an_input_that_is_returned_keeps_its_own_history():
    x = leaf(1)
    reversed_ = define(lambda ctx, x: x, lambda ctx, grad: -grad).apply(x)
    assert x.is_leaf
    reversed_.backward()
    assert x.grad.item() == -1
    with pytest.raises(RuntimeError):
        reversed_.mul_(2)


@pytest.mark.parametrize(
    "backward",
    [lambda ctx, g: g, lambda ctx, g: (g, g), lambda ctx, g: (torch.ones(3), None), lambda ctx, g: (g, None, g)],
)
def test_wrong_gradients_are_refused(backward):
    with pytest.raises(RuntimeError):
        define(lambda ctx, x, n: x * n, backward).apply(leaf(1, 2), 2).sum().backward()


def test_once_differentiable_refuses_a_second_derivative():
    x = leaf(1)
    y = define(lambda ctx, x: x * 2, once_differentiable(lambda ctx, g: g * 2)).apply(x)
    (slope,) = torch.autograd.grad(y * y, x, create_graph=True)
    assert slope.item() == 8
    with pytest.raises(RuntimeError, match="once_differentiable"):
        slope.backward()


@pytest.mark.parametrize("fast_mode", [False, True])
def test_gradcheck_catches_a_wrong_slope_and_a_missing_conjugate(fast_mode):
    assert not gradcheck(
        define(lambda ctx, x: x * 2, lambda ctx, g: g * 2.1).apply,
        leaf(1, 2),
        raise_exception=False,
        fast_mode=fast_mode,
    )
    z = torch.tensor([1 + 2j], dtype=torch.complex128, requires_grad=True)
    with pytest.raises(RuntimeError, match="mismatch"):
        gradcheck(define(lambda ctx, x: x * 1j, lambda ctx, g: g * 1j).apply, z, fast_mode=fast_mode)
    assert gradcheck(define(lambda ctx, x: x * 1j, lambda ctx, g: g * -1j).apply, z, fast_mode=fast_mode)


def test_a_saved_input_may_be_detached_in_place():
    class Square(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: (ctx.save_for_backward(x), x * x)[1])
        backward = staticmethod(lambda ctx, grad: 2 * ctx.saved_tensors[0] * grad)

    leaf = torch.tensor(3.0, requires_grad=True)
    inner = leaf * 2
    result = Square.apply(inner)
    inner.detach_()
    result.backward()
    assert leaf.grad == 24


def test_a_view_returned_under_no_grad_guards_its_leaf():
    class Head(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x[:2])

    with torch.no_grad():
        head = Head.apply(torch.ones(3, requires_grad=True))
    with pytest.raises(RuntimeError, match="no_grad"):
        head.fill_(7)
