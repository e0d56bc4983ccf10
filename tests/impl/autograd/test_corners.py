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
