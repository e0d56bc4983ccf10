import inspect

import pytest

import torchtwin as torch
from torchtwin._api._stubs import stubs


def test_every_signature_can_be_read():
    for function in torch._C._registry().values():
        assert function.__doc__.startswith(f"{function.__name__}(")
    assert list(inspect.signature(torch.add).parameters) == ["input", "other", "alpha", "out"]


def test_the_committed_stubs_are_current():
    stale = [path.name for path, text in stubs().items() if not path.exists() or path.read_text() != text]
    assert not stale, "run `make stubs`"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: x.unsqueeze(), "needs the argument 'dim'"),
        (lambda x: x.unsqueeze(1.0), "'dim' must be an int, got float"),
        (lambda x: x.unsqueeze(0, dim=0), "got 'dim' twice"),
        (lambda x: x.unsqueeze(0, colour=1), "no argument 'colour'"),
        (lambda x: torch.sinc([1.0]), "'input' must be a tensor, got list"),
        (lambda x: x + "a", "unsupported operand"),
    ],
)
def test_a_call_that_does_not_fit_says_why(call, words):
    with pytest.raises(TypeError, match=words):
        call(torch.ones(2))


def test_spellings_that_the_binder_accepts():
    x = torch.ones(2, 3)
    assert x.view(3, 2).shape == x.view((3, 2)).shape == x.view(size=[3, 2]).shape == (3, 2)
    assert x.sum(axis=1, keepdims=True).shape == (2, 1)
    with pytest.warns(UserWarning, match="alpha"):
        assert x.add(-3, x)[0].tolist() == [-2] * 3
    assert torch.zeros(torch.tensor(2), dtype=float).dtype is torch.float64


@pytest.mark.parametrize("name", ["neg", "sinc"])
def test_out_is_resized_and_checked(name):
    op, x = getattr(torch, name), torch.tensor([0.0, 1.0])
    out = torch.empty(0)
    assert op(x, out=out) is out
    assert out.tolist() == op(x).tolist()
    with pytest.warns(UserWarning, match="resized"):
        op(x, out=torch.empty(5))
    for refused in (lambda: op(x, out=torch.empty(2, dtype=torch.int64)), lambda: op(x.requires_grad_(), out=out)):
        with pytest.raises(RuntimeError):
            refused()


def test_a_destination_may_not_overlap_itself_or_part_of_an_input():
    x = torch.arange(4.0)
    for refused in (lambda: x[1:].add_(x[:-1]), lambda: x[:1].expand(3).mul_(2), lambda: x[1:].copy_(x[:-1])):
        with pytest.raises(RuntimeError):
            refused()
    assert x.tolist() == [0, 1, 2, 3]


def test_meta_tensors_carry_shapes_through_any_op():
    with torch.device("meta"):
        weight = torch.randn(4, 3, requires_grad=True)
        result = (torch.ones(2, 4) @ weight).softmax(1).sum(0)
    assert (result.shape, result.is_meta, torch.ones(1).is_meta) == ((3,), True, False)
    result.sum().backward()
    assert (weight.grad.shape, weight.grad.is_meta) == ((4, 3), True)
    with pytest.raises(RuntimeError):
        result[0].item()


def test_lazy_conjugates_reach_ops_that_do_not_know_them():
    z = torch.tensor([1 + 2j, 3j])
    assert z.conj().cumsum(0).tolist() == [1 - 2j, 1 - 5j]
    z.conj().index_add_(0, torch.tensor([0]), torch.tensor([1j]))
    assert z.tolist() == [1 + 1j, 3j]


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.empty(2**40, 2**40),
        lambda: torch.empty(2**62),
        lambda: torch.empty(2**50),
        lambda: torch.empty(-1),
        lambda: torch.ones(4).as_strided((3,), (2,)),
        lambda: torch.ones(4).as_strided((3,), (2**62,)),
        lambda: torch.ones(1).expand(2**40, 2**40),
    ],
)
def test_impossible_sizes_are_refused(call):
    with pytest.raises(RuntimeError):
        call()


def test_a_tensor_whose_storage_shrank_cannot_be_read():
    x = torch.ones(100)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError):
        x + 1


def test_rank_has_no_small_cap():
    assert (torch.ones((1,) * 40 + (2,)).transpose(0, -1) * 2).sum().item() == 4


def test_a_number_that_a_rule_casts_keeps_that_dtypes_precision():
    x = torch.ones(1, dtype=torch.float64, requires_grad=True)
    (2.0**x).backward()
    assert x.grad.item() == pytest.approx(1.3862943611198906, rel=1e-15)
