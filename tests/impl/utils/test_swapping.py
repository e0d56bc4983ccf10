import weakref

import pytest

import torchtwin as torch
from torchtwin.utils import swap_tensors


def test_data_gradient_class_and_attributes_change_places():
    weight, plain = torch.nn.Parameter(torch.ones(2)), torch.zeros(3, dtype=torch.int8)
    weight.tag, weight.grad = "first", torch.ones(2)
    swap_tensors(weight, plain)
    assert (type(weight), weight.tolist(), weight.grad, hasattr(weight, "tag")) == (torch.Tensor, [0] * 3, None, False)
    plain.sum().backward()
    assert (type(plain), plain.tag, plain.grad.tolist()) == (torch.nn.Parameter, "first", [2, 2])


def test_a_graph_from_before_the_swap_cannot_go_backward():
    leaf = torch.ones(2, requires_grad=True)
    total = leaf.sum()
    swap_tensors(leaf, torch.ones(3, requires_grad=True))
    with pytest.raises(RuntimeError, match="swap_tensors"):
        total.backward()


@pytest.mark.parametrize("hold", [weakref.ref, lambda t: t[0], lambda t: t * torch.ones(2, requires_grad=True)])
def test_a_tensor_that_something_else_follows_is_refused(hold):
    tensor = torch.ones(2)
    holder = hold(tensor)
    with pytest.raises(RuntimeError):
        swap_tensors(tensor, torch.zeros(1))
    assert tensor.tolist() == [1, 1] and holder is not None


def test_slots_change_places_too():
    class Tagged(torch.Tensor):
        __slots__ = ("tag",)

    tagged, blank = Tagged([1.0]), Tagged([2.0])
    tagged.tag = "one"
    swap_tensors(tagged, blank)
    assert (blank.tag, blank.item(), hasattr(tagged, "tag")) == ("one", 1, False)
