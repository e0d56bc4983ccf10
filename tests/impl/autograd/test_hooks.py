import pytest

import torchtwin as torch
from torchtwin.autograd.graph import register_multi_grad_hook, saved_tensors_hooks


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def test_hooks_run_in_pytorchs_order():
    x, calls = leaf(1), []
    y = x * 2
    x.register_post_accumulate_grad_hook(lambda t: calls.append(("accumulated", t.grad.item())))
    x.register_hook(lambda g: calls.append(("leaf", g.item())))
    y.grad_fn.register_hook(lambda inputs, outputs: (inputs[0] + 1, *inputs[1:]))
    y.grad_fn.register_prehook(lambda outputs: (outputs[0] * 5,))
    y.retain_grad()
    y.register_hook(lambda g: g * 3)
    y.backward()
    assert y.grad.item() == 3
    assert calls == [("leaf", 31), ("accumulated", 31)]


def test_a_removed_hook_is_not_called():
    x = leaf(1)
    x.register_hook(lambda g: g * 2).remove()
    x.backward()
    assert x.grad.item() == 1


def test_after_a_write_a_hook_sees_the_old_value_and_retain_grad_the_new():
    y, seen = leaf(1) * 1, []
    y.register_hook(lambda g: seen.append(g.item()))
    y.retain_grad()
    y.mul_(7).backward()
    assert (seen, y.grad.item()) == ([7], 1)


@pytest.mark.parametrize("hook", [lambda g: g.float(), lambda g: g.expand(2)])
def test_a_hook_may_not_change_dtype_or_shape(hook):
    x = leaf(1)
    x.register_hook(hook)
    with pytest.raises(RuntimeError):
        x.backward()


def test_saved_tensors_go_through_pack_and_unpack_even_for_second_derivatives():
    x, packed = leaf(3), []
    with saved_tensors_hooks(lambda t: packed.append(t.tolist()) or packed[-1], lambda v: torch.tensor(v).double()):
        y = x * x * x
    assert sorted(packed) == [[3], [3], [3], [9]]
    (slope,) = torch.autograd.grad(y, x, create_graph=True)
    assert (slope.item(), torch.autograd.grad(slope, x)[0].item()) == (27, 18)


def test_a_multi_grad_hook_waits_for_the_gradients_that_will_come():
    a, b, unused, calls = leaf(2), leaf(3), leaf(4), []
    register_multi_grad_hook([a, b, unused], lambda grads: calls.append([g and g.item() for g in grads]))
    register_multi_grad_hook([a, b], lambda grad: calls.append("any"), mode="any")
    (a * b).backward()
    assert calls == ["any", [3, 2, None]]


def test_what_a_copy_overwrote_gets_a_contiguous_zero_gradient():
    x = torch.ones(2, 3).t().requires_grad_()
    y, seen = x * 3, []
    y.grad_fn.register_prehook(lambda grads: seen.append(grads[0].stride()))
    y.copy_(x)
    (y * y).sum().backward()
    assert seen == [(2, 1)]


def test_a_stale_view_is_refused_only_its_first_hook():
    base = torch.ones(2, 3, requires_grad=True)
    with torch.no_grad():
        view = base.reshape(6)
        base.mul_(2)
    with pytest.raises(RuntimeError, match="no_grad"):
        view.register_hook(print)
    view.register_hook(print).remove()


def test_a_view_hooked_before_it_went_stale_takes_more_hooks():
    leaf, seen = torch.ones(2, requires_grad=True), []
    base = leaf * 1
    view = base.unbind()[0]
    view.register_hook(lambda grad: seen.append("early"))
    loss = view * 2
    with torch.no_grad():
        base.add_(1)
    view.register_hook(lambda grad: grad * 5)
    loss.backward()
    assert (seen, leaf.grad.tolist()) == (["early"], [10, 0])


def test_an_accumulators_hook_sees_the_memory_that_became_the_gradient():
    x, seen = torch.ones(2, requires_grad=True), []
    node = torch.autograd.graph.get_gradient_edge(x).node
    node.register_hook(lambda _, arrived: seen.append(arrived[0].data_ptr()))
    (x * 2).sum().backward()
    assert seen == [x.grad.data_ptr()]


def test_an_unpacked_tensor_without_history_is_the_hooks_own_object():
    class Keeping(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, mask):
            ctx.save_for_backward(mask)
            return x * mask

    mask = torch.ones(1)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: t):
        y = Keeping.apply(torch.ones(1, requires_grad=True), mask)
    assert y.grad_fn.saved_tensors[0] is mask
