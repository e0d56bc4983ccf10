"""Corners of the engine that generated sequences reach. Each expected value is PyTorch's."""

import pytest

import torchtwin as torch


def leaf(*values):
    return torch.tensor(values or [1.0], requires_grad=True)


def test_a_tensor_can_be_assigned_as_its_own_data():
    x = leaf(2.0)
    x.data = x
    assert x.tolist() == [2]


def test_leaves_that_become_ready_together_run_in_the_order_of_the_inputs():
    a, b, order = leaf(), leaf(), []
    b.register_hook(lambda _: order.append("b"))
    a.register_hook(lambda _: order.append("a"))
    (a * b).backward()
    assert order == ["a", "b"]


def test_a_lone_root_retains_its_gradient_though_no_input_lies_beyond_it():
    y = leaf() * 3
    y.retain_grad()
    y.backward(inputs=[leaf()])
    assert y.grad.tolist() == [1]


def test_a_refused_backward_does_not_make_its_inputs_retain():
    y = leaf() * 3
    with pytest.raises(RuntimeError):
        torch.ones(1).backward(inputs=[y])
    assert not y.retains_grad


def test_a_node_checks_saved_tensors_that_this_pass_does_not_need():
    a, b = leaf(), leaf()
    product = a * b
    a.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified"):
        torch.autograd.grad(product, a)


def test_a_saved_input_that_was_detached_in_place_is_refused():
    y = leaf() * 1
    product = y * leaf()
    y.detach_()
    with pytest.raises(RuntimeError, match="detached"):
        product.backward()


def test_a_leaf_frozen_after_the_forward_pass_gets_no_gradient_but_its_hook_runs():
    x, seen = leaf(), []
    x.register_post_accumulate_grad_hook(lambda tensor: seen.append(tensor.grad))
    y = x * 2
    x.requires_grad_(False)
    y.backward()
    assert seen == [None]


def test_a_view_with_history_of_a_since_frozen_leaf_cannot_be_written():
    x = leaf()
    view = x[:]
    x.requires_grad_(False)
    with pytest.raises(RuntimeError, match="view of a leaf"):
        view.add_(1)


def test_a_write_through_a_view_is_spent_after_one_pass():
    y = leaf() + 1
    y[0] = leaf()[0]
    y.backward()
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


def test_only_a_unary_op_saves_for_a_view_made_in_no_grad_mode():
    x = leaf()
    with torch.no_grad():
        view = x[:]
    y = view * 2
    y.backward()
    y.backward()
    assert x.grad is None
    y = view.relu()
    y.backward()
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


def test_a_dense_gradient_is_added_to_a_sparse_one():
    x = leaf(1.0, 2.0)
    x.grad = torch.sparse_coo_tensor([[1]], [10.0], (2,))
    x.sum().backward()
    assert x.grad.tolist() == [1, 11]


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, written, bystander):
        ctx.mark_dirty(written)
        return written.mul_(2)

    @staticmethod
    def backward(ctx, grad):
        return grad * 2, None


def test_a_function_that_writes_a_tensor_drops_its_retained_gradient():
    y = leaf() + 1
    y.backward(inputs=[y])
    assert Doubling.apply(y, None).grad is None


def test_a_post_accumulate_hook_runs_for_an_undefined_gradient():
    x, seen = leaf(), []
    x.register_post_accumulate_grad_hook(lambda tensor: seen.append(tensor.grad))
    Doubling.apply(leaf() + 1, x).backward()
    assert seen == [None]


def test_the_gradient_of_relu_is_laid_out_like_its_result():
    x = torch.ones(2, 3).t().requires_grad_()
    assert torch.autograd.grad(x.relu(), x, torch.ones(3, 2))[0].stride() == (1, 3)


def test_a_leaf_that_has_since_gained_a_history_is_refused():
    x = leaf()
    y = -x
    x.requires_grad_(False).mul_(leaf())
    with pytest.raises(RuntimeError, match="has since been written"):
        y.backward()


def test_a_function_may_use_pytorchs_names_on_ctx_and_leave_defaults_out():
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, factor=2, unused=None):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            ctx.variable = ctx.name = ctx._constant = factor
            return ctx.to_save[0] * factor

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.variable, None

    x = leaf()
    Scale.apply(x, factor=3).backward()
    assert x.grad.tolist() == [3]


def test_a_hook_cannot_change_a_gradients_layout():
    x = leaf()
    x.register_hook(lambda grad: grad.to_sparse())
    with pytest.raises(RuntimeError, match="hook changed"):
        x.backward()


def test_strict_refuses_a_constant_derivative_under_create_graph():
    with pytest.raises(RuntimeError, match="constant"):
        torch.autograd.functional.jacobian(lambda x: x * 2, leaf(), create_graph=True, strict=True)


def test_a_checkpoints_inputs_go_through_the_saved_tensor_hooks_around_it():
    x, packed = leaf(0.0, 0.0), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: packed.append(t.shape) or t.detach(), lambda t: t):
        y = torch.utils.checkpoint.checkpoint(lambda a, k: a.sin().sin() * k, x, k=2, use_reentrant=False)
    y.sum().backward()
    assert (packed, x.grad.tolist()) == ([(2,)], [2, 2])


def test_dividing_a_sparse_gradients_data_reaches_the_gradient():
    table = torch.nn.Embedding(3, 1, sparse=True)
    table(torch.tensor([1, 1, 2])).sum().backward()
    table.weight.grad.data.div_(4)
    table.weight.grad.detach().neg_()
    assert table.weight.grad.to_dense().tolist() == [[0], [-0.5], [-0.25]]


def test_a_saved_tensor_that_comes_back_in_another_shape_is_refused():
    x = torch.ones(100_000, requires_grad=True)
    hidden = x * 1
    replaced = torch.nn.functional.layer_norm(hidden, x.shape)
    hidden.data = torch.ones(1)
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda t: t.flatten()[:1].clone()):
        unpacked = x.log_softmax(0)
    for output in (replaced, unpacked):
        with pytest.raises(RuntimeError, match="new shape"):
            output.sum().backward()


@pytest.mark.parametrize("unpack", [torch.Tensor.double, lambda t: torch.stack([t, t * 0], -1)[..., 0]])
def test_a_saved_tensor_may_come_back_in_another_dtype_or_with_gaps(unpack):
    x = leaf(0.0, 0.0)
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, unpack):
        y = x.softmax(0)
    y[0].backward()
    assert x.grad.tolist() == [0.25, -0.25]


class Changed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, change, x):
        ctx.change = change
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return None, ctx.change(grad)


def test_a_functions_node_has_edges_for_its_tensors_only():
    y, seen = Changed.apply(torch.neg, leaf()), []
    y.grad_fn.register_hook(lambda given, _: seen.append([grad.tolist() for grad in given]))
    y.backward()
    assert (len(y.grad_fn.next_functions), seen) == (1, [[[-1]]])


@pytest.mark.parametrize("change", [lambda grad: grad * 1j, lambda grad: grad.to("meta"), lambda grad: [grad]])
def test_a_gradient_of_the_wrong_kind_is_refused(change):
    x = leaf()
    with pytest.raises(RuntimeError, match="input 1"):
        Changed.apply(change, x).backward()
    with pytest.raises(RuntimeError, match="meta"):
        x.backward(torch.ones(1, device="meta"))
    assert x.grad is None


def test_a_division_in_place_without_rounding_has_a_gradient():
    divisor = torch.tensor([2.0], requires_grad=True)
    torch.tensor([3.0]).div_(divisor, rounding_mode=None).backward()
    assert divisor.grad.item() == -0.75


def test_index_add_does_not_stall_in_16_bits():
    ones = torch.ones(1000, 2, dtype=torch.bfloat16)
    assert ones[:1].index_add(0, torch.zeros(1000, dtype=torch.int64), ones).tolist() == [[1000, 1000]]
