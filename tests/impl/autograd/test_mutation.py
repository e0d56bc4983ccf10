import pytest

import torchtwin as torch
from torchtwin.autograd.graph import allow_mutation_on_saved_tensors

WRITES = {
    "in place": lambda factor: factor.zero_(),
    "through a view": lambda factor: factor[1:].mul_(5),
    "through data": lambda factor: factor.data.fill_(9),
    "by index": lambda factor: factor.__setitem__(torch.tensor([0]), 8),
    "as out": lambda factor: torch.ones(2, out=factor),
    "at random": lambda factor: factor.normal_(),
    "by a Python op": lambda factor: factor.put_(torch.tensor([0]), torch.zeros(1)),
}


@pytest.mark.parametrize("write", WRITES)
def test_the_gradient_is_that_of_the_values_as_they_were_saved(write):
    x, factor = torch.ones(2, requires_grad=True), torch.tensor([2.0, 3.0])
    with allow_mutation_on_saved_tensors():
        first = x * factor
        WRITES[write](factor)
        later = factor.clone()
        second = x * factor
        factor.neg_()
        assert torch.autograd.grad(first.sum(), x)[0].tolist() == [2, 3]
        assert torch.autograd.grad(second.sum(), x)[0].equal(later)


def test_an_optimizer_may_step_between_forward_and_backward():
    weight = torch.full((2,), 3.0, requires_grad=True)
    optimizer, weight.grad = torch.optim.Adam([weight], lr=1), torch.ones(2)
    optimizer.step()
    with allow_mutation_on_saved_tensors():
        loss, before = (weight * weight).sum(), weight.detach().clone()
        optimizer.step()
        assert not weight.equal(before) and torch.autograd.grad(loss, weight)[0].equal(2 * before)


def test_an_op_may_write_its_own_operand_and_be_differentiated_twice():
    x = torch.tensor(3.0, requires_grad=True)
    with allow_mutation_on_saved_tensors():
        y = x.clone()
        (slope,) = torch.autograd.grad(y.mul_(y).mul_(x), x, create_graph=True)
        assert (slope.item(), torch.autograd.grad(slope, x)[0].item()) == (27, 18)


def test_a_copy_is_made_once_at_the_write_and_goes_with_the_graph():
    y = torch.ones(1000, requires_grad=True).clone()
    with allow_mutation_on_saved_tensors() as context:
        losses = [y.sin().sum(), y.cos().sum()]
        assert len(context.cloned) == 0
        y.add_(1).add_(1)
        assert len(context.cloned) == 1
        losses.clear()
        assert len(context.cloned) == 0


def test_backward_belongs_in_the_same_context():
    with allow_mutation_on_saved_tensors():
        loss = torch.ones(1, requires_grad=True).exp()
        with pytest.raises(RuntimeError, match="nested"), allow_mutation_on_saved_tensors():
            pass
    with pytest.raises(AssertionError, match="in the context"):
        loss.backward()
