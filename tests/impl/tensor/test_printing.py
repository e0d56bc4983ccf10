import math

import pytest

import torchtwin as torch


class Mine(torch.Tensor):
    pass


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (torch.tensor(1.5), "tensor(1.5000)"),
        (torch.tensor([1e-5, 1.0]), "tensor([1.0000e-05, 1.0000e+00])"),
        (torch.tensor([1e9, 1e9]), "tensor([1.0000e+09, 1.0000e+09])"),
        (torch.tensor([math.nan, 1.0]), "tensor([nan, 1.])"),
        (torch.tensor([math.inf, -1.5]), "tensor([    inf, -1.5000])"),
        (torch.tensor([1 + 2j, 3.5 - 1j]), "tensor([1.0000+2.j, 3.5000-1.j])"),
        (torch.tensor([True, False]), "tensor([ True, False])"),
        (torch.tensor([[1, -20]], dtype=torch.int8), "tensor([[  1, -20]], dtype=torch.int8)"),
        (torch.zeros(0), "tensor([])"),
        (torch.zeros(2, 0, dtype=torch.int64), "tensor([], size=(2, 0), dtype=torch.int64)"),
        (torch.ones(3, device="meta"), "tensor(..., device='meta', size=(3,))"),
        (torch.arange(2000), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"),
        (torch.ones(2, 1, 2), "tensor([[[1., 1.]],\n\n        [[1., 1.]]])"),
        (torch.ones(2, 2).as_subclass(Mine), "Mine([[1., 1.],\n      [1., 1.]])"),
        (torch.nn.Parameter(torch.ones(2)), "Parameter containing:\ntensor([1., 1.], requires_grad=True)"),
        (
            torch.ones(25, requires_grad=True).double(),
            f"tensor([{'1., ' * 17}1.,\n        {'1., ' * 6}1.], dtype=torch.float64,\n"
            "       grad_fn=<ToCopyBackward0>)",
        ),
        (
            torch.eye(2).to_sparse(),
            "tensor(indices=tensor([[0, 1],\n                       [0, 1]]),\n       values=tensor([1., 1.]),\n"
            "       size=(2, 2), nnz=2, layout=torch.sparse_coo)",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_repr(tensor, text):
    assert repr(tensor) == str(tensor) == text


def test_print_options():
    try:
        torch.set_printoptions(precision=1, threshold=3, edgeitems=1, sci_mode=False)
        assert repr(torch.tensor([1e-5, 1, 2, 3.25])) == "tensor([0.0,  ..., 3.2])"
    finally:
        torch.set_printoptions(profile="default")
    assert repr(torch.tensor([3.25])) == "tensor([3.2500])"


def test_only_a_zero_dim_tensor_takes_a_format():
    assert f"{torch.tensor(1.5):.2f} {torch.tensor([1])}" == "1.50 tensor([1])"
    with pytest.raises(TypeError):
        f"{torch.tensor([1.5]):.2f}"


@pytest.mark.parametrize(
    ("options", "text"),
    [({"sci_mode": True}, "tensor([0., 0., 0.])"), ({"edgeitems": 0, "threshold": 2}, "tensor([...], size=(3,))")],
)
def test_options_with_nothing_to_measure(options, text):
    torch.set_printoptions(**options)
    try:
        assert repr(torch.zeros(3)) == text
    finally:
        torch.set_printoptions(profile="default")


def test_subclasses_as_parameters_and_with_contents_of_their_own():
    class Tagged(torch.Tensor):
        pass

    class Weight(torch.nn.Parameter):
        pass

    assert repr(torch.nn.Parameter(Tagged([1.0]))) == "Parameter(Tagged([1.], requires_grad=True))"
    assert repr(Weight(torch.ones(1), False)) == "Parameter containing:\nParameter(Weight([1.]))"
    assert Tagged([1.0]).__repr__(tensor_contents="hidden") == "Tagged(hidden)"
