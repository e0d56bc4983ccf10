import pytest

import torchtwin as torch


@pytest.mark.parametrize("op", [lambda x: x.squeeze(0), lambda x: x.repeat(1), lambda x: x.repeat(1, 1)])
def test_an_op_that_changes_no_element_leaves_the_callers_gradient_alone(op):
    x = torch.ones(2, requires_grad=True)
    upstream = torch.ones_like(op(x))
    for _ in range(2):
        op(x).backward(upstream)
    assert (x.grad.tolist(), upstream.flatten().tolist()) == ([2, 2], [1, 1])
