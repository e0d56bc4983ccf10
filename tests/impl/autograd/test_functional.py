import pytest

import torchtwin as torch
from torchtwin.autograd import functional

X, V = torch.tensor([1.0, 2.0]), torch.tensor([1.0, 10.0])


def vector(x):
    return torch.stack([x[0] * x[1], x[1] * x[1]])


def scalar(x):
    return x[0] * x[0] * x[1]


def test_jacobian_and_its_products():
    assert functional.jacobian(vector, X).tolist() == [[2, 1], [0, 4]]
    assert [t.tolist() for t in functional.vjp(vector, X, V)] == [[2, 4], [2, 41]]
    assert [t.tolist() for t in functional.jvp(vector, X, V)] == [[2, 4], [12, 40]]


def test_hessian_and_its_products():
    assert functional.hessian(scalar, X).tolist() == [[4, 2], [2, 0]]
    assert functional.hvp(scalar, X, V)[1].tolist() == functional.vhp(scalar, X, V)[1].tolist() == [24, 2]


def test_tuples_nest_outputs_then_inputs():
    blocks = functional.jacobian(lambda a, b: (a * 2, (a * b).sum()), (X, V))
    assert [[block.tolist() for block in row] for row in blocks] == [
        [[[2, 0], [0, 2]], [[0, 0], [0, 0]]],
        [[1, 10], [1, 2]],
    ]


def test_strict_refuses_an_unused_input():
    with pytest.raises(RuntimeError):
        functional.jacobian(lambda a, b: a * 2, (X, V), strict=True)


def test_create_graph_reaches_the_callers_tensor():
    x = X.clone().requires_grad_()
    assert not functional.jacobian(vector, x).requires_grad
    functional.jacobian(vector, x, create_graph=True).sum().backward()
    assert x.grad.tolist() == [1, 3]
