import pytest

import torchtwin as torch


def lists():
    return [torch.tensor([3.0, 4.0]), torch.tensor([-2.0])]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda a: torch._foreach_add(a, a, alpha=2), [[9, 12], [-6]]),
        (lambda a: torch._foreach_mul(a, [2, 3]), [[6, 8], [-6]]),
        (lambda a: torch._foreach_div(a, torch.tensor(2.0)), [[1.5, 2], [-1]]),
        (lambda a: torch._foreach_pow(2, a), [[8, 16], [0.25]]),
        (lambda a: torch._foreach_maximum(a, 3.5), [[3.5, 4], [3.5]]),
        (lambda a: torch._foreach_addcmul(a, a, a, value=2), [[21, 36], [6]]),
        (lambda a: torch._foreach_addcdiv(a, a, a, torch.tensor([1.0, 2.0])), [[4, 5], [0]]),
        (lambda a: torch._foreach_lerp(a, torch._foreach_neg(a), weight=0.25), [[1.5, 2], [-1]]),
        (lambda a: torch._foreach_norm(a), [5, 2]),
        (lambda a: torch._foreach_norm(a, ord=1), [7, 2]),
    ],
)
def test_an_operand_is_a_list_or_is_shared(call, expected):
    assert [tensor.tolist() for tensor in call(lists())] == expected


def test_in_place_forms_write_nothing_if_the_lengths_differ():
    tensors = lists()
    torch._foreach_sub_(tensors, 1)
    with pytest.raises(RuntimeError):
        torch._foreach_copy_(tensors, lists()[:1])
    assert [tensor.tolist() for tensor in tensors] == [[2, 3], [-3]]
