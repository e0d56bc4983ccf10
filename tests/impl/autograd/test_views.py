import pytest

import torchtwin as torch
from torchtwin.autograd import gradcheck, gradgradcheck


def write_through_view(x, y):
    root = x.clone()
    root.t()[1:].mul_(y[0])
    return root


def stale_view(x, y):
    root = x.clone()
    row = root[1]
    root.mul_(y)
    return row


def constant_root(x, y):
    root = torch.zeros(3, 3, dtype=x.dtype)
    column = root[:, 0]
    root[1:] = x[1:] * y[1:]
    root[0, 0] = y[0, 0]
    return column


def overlapping_window(x, y):
    return x.as_strided((3, 3), (1, 1), 2) * y


def window_on_expanded(x, y):
    return x[0].expand(3, 3).as_strided((2,), (2,)) * y[0, :2]


def saved_result_of_a_view(x, y):
    root = x * y
    root[::2].exp_()
    return root


def reshaped_in_place(x, y):
    return (x * y).t_().unsqueeze_(0).mul_(x)


def indexed_write(x, y):
    root = x.clone()
    root[[2, 0]] = y[:2] * 2
    return root[[0, 0, 1], 1:]


def write_to_imaginary_part(x, y):
    root = torch.complex(x.real, y.real)
    root.conj().imag[0].mul_(y.real[1])
    return root


def write_through_complex_view(x, y):
    root = torch.stack([x.real, y.real], -1)
    torch.view_as_complex(root)[1:].conj().mul_(y[0])
    return root


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(
    "program",
    [
        write_through_view,
        stale_view,
        constant_root,
        overlapping_window,
        window_on_expanded,
        saved_result_of_a_view,
        reshaped_in_place,
        indexed_write,
        write_to_imaginary_part,
        write_through_complex_view,
    ],
)
def test_first_and_second_derivatives(program, dtype):
    generator = torch.Generator().manual_seed(0)
    inputs = tuple(torch.randn(3, 3, dtype=dtype, generator=generator, requires_grad=True) for _ in range(2))
    assert gradcheck(program, inputs)
    assert gradgradcheck(program, inputs, fast_mode=True)


def view_made_without_grad(x):
    root = x * 1
    with torch.no_grad():
        view = root[0]
    return view


@pytest.mark.parametrize("target", [lambda x: x, lambda x: x[0], lambda x: (x * 1).unbind()[0], view_made_without_grad])
def test_writes_that_autograd_refuses_change_nothing(target):
    tensor = target(torch.ones(2, 2, requires_grad=True))
    with pytest.raises(RuntimeError):
        tensor.mul_(2)
    assert (tensor.detach() == 1).all()


def test_views_and_detach_share_a_version_and_data_does_not():
    x = torch.ones(4)
    view, detached, data = x[1:], x.detach(), x.data
    view.add_(1)
    assert (x._version, detached._version, data._version) == (1, 1, 0)
    assert view._base is x
    assert view[1:]._base is x


def test_an_operand_that_is_also_the_destination_counts_as_overwritten():
    y = torch.ones(1, requires_grad=True) * 2
    with pytest.raises(RuntimeError, match="inplace"):
        y.mul_(y).backward()


def test_a_view_that_is_given_other_data_stays_a_view_and_leaves_its_root_alone():
    root, weight = torch.ones(2), torch.ones(1, requires_grad=True)
    view = root[:1]
    view.data = torch.full((3,), 2.0)
    with pytest.raises(RuntimeError, match="a view cannot be detached"):
        view.detach_()
    view.mul_(weight).sum().backward()
    assert (weight.grad.tolist(), root.requires_grad) == ([6.0], False)
