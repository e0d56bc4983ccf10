import functools

import pytest

import torchtwin as torch
from torchtwin import func
from torchtwin.autograd import forward_ad, gradcheck, gradgradcheck
from torchtwin.testing import assert_close
from torchtwin.utils.checkpoint import checkpoint

X = torch.tensor([0.5, -1.0, 2.0], dtype=torch.float64)


class Cube(torch.autograd.Function):
    """Of the older kind, with a jvp that is off by a factor."""

    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return grad * 3 * ctx.saved_tensors[0] ** 2, None

    @staticmethod
    def jvp(ctx, tangent, _):
        return tangent * ctx.factor * ctx.saved_tensors[0] ** 2


def test_no_grad_does_not_stop_a_tangent_but_detach_does():
    assert_close(func.jvp(torch.no_grad()(lambda x: x * x + x.detach()), (X,), (X,))[1], 2 * X * X)


def test_a_branch_that_is_not_taken_leaves_no_nan():
    assert func.jacfwd(lambda x: torch.where(x > 0, x.sqrt(), x * 2))(X).isfinite().all()


def test_levels_are_kept_apart():
    def slope(function, x):
        return func.jvp(function, (x,), (torch.ones_like(x),))[1]

    assert slope(lambda a: a * slope(lambda b: a + b, a), X).tolist() == [1, 1, 1]


def test_a_write_does_not_reach_the_tangent_of_an_operand():
    tangent = torch.ones_like(X)
    func.jvp(lambda x: (x + 1).mul_(5), (X,), (tangent,))
    assert tangent.tolist() == [1, 1, 1]


def test_a_gradient_inside_a_dual_level_has_a_tangent():
    x = X.clone().requires_grad_()
    with forward_ad.dual_level():
        (forward_ad.make_dual(x, X) ** 3).sum().backward()
        assert_close(tuple(forward_ad.unpack_dual(x.grad)), (3 * X**2, 6 * X * X))


def test_gradcheck_checks_forward_mode():
    x, options = X.clone().requires_grad_(), {"check_forward_ad": True, "raise_exception": False}
    assert [gradcheck(Cube.apply, (x, factor), **options) for factor in (3, 2)] == [True, False]
    assert gradcheck(torch.sinc, x, check_batched_grad=True, check_batched_forward_grad=True, **options)
    assert gradgradcheck(lambda x: x.softmax(0) * x, x, check_fwd_over_rev=True)


def test_a_function_without_a_jvp_is_refused():
    kind = type("Same", (torch.autograd.Function,), {"forward": staticmethod(lambda ctx, x: x * 1)})
    with pytest.raises(NotImplementedError, match="jvp"):
        func.jvp(kind.apply, (X,), (X,))


def test_linearize_keeps_its_point_and_its_draws():
    x = X.clone()
    value, push = func.linearize(lambda x: x.square() * torch.rand(3), x)
    x.zero_()
    assert_close(push(X), 2 * value)


def test_the_forward_strategy_gives_the_same_matrices():
    functional = torch.autograd.functional
    assert_close(functional.jacobian(torch.exp, X, vectorize=True, strategy="forward-mode"), X.exp().diag())
    found = functional.hessian(lambda x: x.exp().sum(), X, vectorize=True, outer_jacobian_strategy="forward-mode")
    assert_close(found, X.exp().diag())


@pytest.mark.parametrize("tangent", [X[:2], X.long()])
def test_a_tangent_must_suit_its_tensor(tangent):
    with forward_ad.dual_level(), pytest.raises((RuntimeError, ValueError), match="tensor"):
        forward_ad.make_dual(X, tangent)


def test_a_subclass_keeps_its_tangent():
    kind = type("Marked", (torch.Tensor,), {})
    assert func.jvp(lambda x: x.as_subclass(kind).exp() * 2, (X,), (X,))[1].tolist() == (X * X.exp() * 2).tolist()


def test_a_norm_has_no_slope_at_zero():
    assert func.jvp(lambda x: x.norm(3.5), (X * 0,), (X,))[1] == 0


def test_16_bit_sums_are_rounded_once_under_a_tangent():
    x, ones = torch.tensor([8.0, 6.84375], dtype=torch.bfloat16), torch.ones(2, dtype=torch.bfloat16)
    assert torch.func.jvp(lambda x: x.logsumexp(0), (x,), (ones,))[1].item() == 1
    addend, left = ones[:1, None] * -256, torch.tensor([[256.0, 1.0]], dtype=torch.bfloat16)
    assert torch.func.jvp(lambda a: torch.addmm(a, left, ones[:, None]), (addend,), (addend,))[0].item() == 1


@pytest.mark.parametrize("factor", [None, 2])
@pytest.mark.parametrize("place", ["leaf", "intermediate"])
def test_a_hook_runs_once_on_a_dual_gradient(place, factor):
    x, seen = X.clone().requires_grad_(), []

    def hook(grad):
        seen.append(tuple(part.clone() for part in forward_ad.unpack_dual(grad)))
        return None if factor is None else grad * factor

    with forward_ad.dual_level():
        y = forward_ad.make_dual(x, X).exp()  # its tangent is computed from itself
        (x if place == "leaf" else y).register_hook(hook)
        (y * y).sum().backward()
        grad = 2 * (2 * X).exp()
        assert_close(seen, [(grad, 2 * X * grad) if place == "leaf" else (2 * X.exp(), 2 * X * X.exp())])
        assert_close(tuple(forward_ad.unpack_dual(x.grad)), (grad * (factor or 1), 2 * X * grad * (factor or 1)))


def test_a_retained_gradient_and_a_hook_of_a_node_see_one_pass():
    x, calls = X.clone().requires_grad_(), []
    with forward_ad.dual_level():
        y = forward_ad.make_dual(x, X).exp()
        y.retain_grad()
        y.grad_fn.register_prehook(calls.append)
        (y * y).sum().backward()
        assert_close(tuple(forward_ad.unpack_dual(y.grad)), (2 * X.exp(), 2 * X * X.exp()))
    assert len(calls) == 1


def test_a_hook_of_a_node_may_not_change_a_dual_gradient():
    with forward_ad.dual_level():
        y = forward_ad.make_dual(X.clone().requires_grad_(), X).exp()
        y.grad_fn.register_prehook(lambda grads: (grads[0] * 2,))
        with pytest.raises(NotImplementedError, match="hook changes"):
            y.sum().backward()


def tangent_of(dual):
    return forward_ad.unpack_dual(dual).tangent


def tripled_window(x, stride, offset):
    x.as_strided((2,), (stride,), offset).mul_(3)
    return x


@pytest.mark.parametrize(
    ("primal", "tangent", "stride", "offset"),
    [
        (lambda: torch.ones(5)[1:], lambda: torch.ones(4), 1, 2),
        (lambda: torch.ones(4), lambda: torch.ones(5)[1:], 1, 1),
        (lambda: torch.ones(8)[::2], lambda: torch.ones(4), 2, 2),
    ],
)
def test_a_write_through_as_strided_reaches_the_tangent(primal, tangent, stride, offset):
    def written(x):
        return tripled_window(x, stride, offset)

    with forward_ad.dual_level():
        assert tangent_of(written(forward_ad.make_dual(primal(), tangent()))).tolist() == [1, 3, 3, 1]
    if stride == 1:
        assert func.jvp(written, (primal(),), (tangent(),))[1].tolist() == [1, 3, 3, 1]
        assert func.jacfwd(written)(primal()).diag().tolist() == [1, 3, 3, 1]
    else:
        with pytest.raises(NotImplementedError, match="write to this as_strided"):
            func.jvp(written, (primal(),), (tangent(),))


def test_an_as_strided_view_of_a_slice_sees_later_writes():
    def watched(x):
        view = x.as_strided((2,), (2,), 2)[:]
        x.mul_(5)
        return view

    assert func.jvp(watched, (torch.ones(8)[::2],), (torch.arange(4.0),))[1].tolist() == [5, 10]
    with pytest.raises(NotImplementedError, match="reaches outside"):
        func.jvp(lambda x: x[:2].as_strided((2,), (1,), 3), (torch.ones(6)[1:],), (torch.ones(5),))


def test_as_strided_reaches_the_memory_around_a_dual_tensor():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(4)[1:3], torch.ones(2))
        assert tangent_of(dual.as_strided((4,), (1,), 0)).tolist() == [0, 1, 1, 0]
        spaced = torch.zeros(8)[::2].detach()
        spaced.as_strided((2,), (2,), 2).copy_(dual)
        assert tangent_of(spaced).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("lazy", [torch.clone, torch.conj, torch._neg_view])
@pytest.mark.parametrize("lazy_tangent", [torch.clone, torch.conj, torch._neg_view])
def test_a_tangent_has_every_view_that_its_tensor_has(lazy, lazy_tangent):
    def doubled_imag(z):
        z.imag.mul_(2)
        return torch.view_as_real(lazy(z))

    z, given = torch.tensor([1 + 2j]), torch.tensor([3 + 4j])
    expected = doubled_imag(lazy(lazy(lazy_tangent(given)).clone()))
    with forward_ad.dual_level():
        assert_close(tangent_of(doubled_imag(forward_ad.make_dual(lazy(z), lazy_tangent(given.clone())))), expected)
    batch = func.vmap(lambda t: func.jvp(doubled_imag, (lazy(z),), (t,))[1])(lazy_tangent(given.repeat(2, 1)))
    assert_close(batch[1], expected)


def test_the_current_level_tells_whether_forward_mode_is_on():
    seen = [forward_ad._current_level]
    with forward_ad.dual_level():
        seen.append(forward_ad._current_level)
    func.jvp(lambda x: seen.append(forward_ad._current_level) or x, (X,), (X,))
    assert [*seen, forward_ad._current_level] == [-1, 0, 0, -1]


def test_a_dual_tensor_prints_its_tangent_while_it_has_one():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(2), torch.zeros(2))
        assert repr(dual) == "tensor([1., 1.], tangent=tensor([0., 0.]))"
        assert repr(dual.detach()) == "tensor([1., 1.])"
    assert repr(dual) == "tensor([1., 1.])"


def test_a_jvp_gets_and_gives_none_for_what_is_not_differentiable():
    class Picked(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, index, is_wrong):
            ctx.index, ctx.is_wrong, signs = index, is_wrong, x.sign()
            ctx.mark_non_differentiable(signs)
            return x[index], signs

        @staticmethod
        def jvp(ctx, tangent, of_index, _):
            assert of_index is None
            return tangent[ctx.index], tangent if ctx.is_wrong else None

    with forward_ad.dual_level():
        dual, index = forward_ad.make_dual(X, X), torch.tensor([2])
        picked, signs = Picked.apply(dual, index, False)
        assert (tangent_of(picked).tolist(), tangent_of(signs)) == ([2], None)
        with pytest.raises(RuntimeError, match="None for output 1"):
            Picked.apply(dual, index, True)


@pytest.mark.parametrize("forgetful", [lambda tangent: tangent, lambda tangent: None])
def test_a_function_that_writes_an_input_must_write_its_tangent(forgetful):
    class Halved(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, push):
            ctx.push = push
            ctx.mark_dirty(x)
            return x.div_(2)

        @staticmethod
        def jvp(ctx, tangent, _):
            return ctx.push(tangent)

    assert_close(func.jvp(lambda x: Halved.apply(x + 0, lambda t: t.div_(2)), (X,), (X,))[1], X / 2)
    with pytest.raises(RuntimeError, match="must write that input's tangent"):
        func.jvp(lambda x: Halved.apply(x + 0, forgetful), (X,), (X,))


@pytest.mark.parametrize(("reentrant", "takes_dual"), [(True, False), (False, False), (False, True)])
def test_a_checkpoint_changes_neither_gradients_nor_their_tangents(reentrant, takes_dual):
    def gradients(run):
        x, inside, shared = (X.clone().requires_grad_() for _ in range(3))
        calls = []
        inside.register_post_accumulate_grad_hook(calls.append)
        with forward_ad.dual_level():
            for _ in range(2):
                dual = forward_ad.make_dual(x, X)
                y = run(lambda value: (value * inside).sin() * shared, dual if takes_dual else x)
                (y * y * dual * shared).sum().backward()
            return len(calls), [tuple(forward_ad.unpack_dual(leaf.grad)) for leaf in (x, inside, shared)]

    assert_close(gradients(functools.partial(checkpoint, use_reentrant=reentrant)), gradients(lambda f, x: f(x)))


def test_a_backward_inside_a_backward_accumulates_once():
    x, weight = X.clone().requires_grad_(), X.clone().requires_grad_()
    squares = weight * weight

    class Leaking(torch.autograd.Function):
        @staticmethod
        def forward(ctx, value):
            return value.clone()

        @staticmethod
        def backward(ctx, grad):
            squares.backward(grad)
            return grad

    with forward_ad.dual_level():
        torch.autograd.grad((Leaking.apply(x) * forward_ad.make_dual(X + 1, X)).sum(), x)
        assert_close(tuple(forward_ad.unpack_dual(weight.grad)), (2 * X * (X + 1), 2 * X * X))
