import math

import pytest

import torchtwin as torch
from torchtwin import nn
from torchtwin.autograd import gradcheck
from torchtwin.nn import functional as F


def test_bce_is_finite_at_certain_probabilities():
    chance = torch.tensor([1.0, 0.0, 1.0, 0.0], requires_grad=True)
    loss = F.binary_cross_entropy(chance, torch.tensor([0.0, 1.0, 1.0, 0.0]), reduction="none")
    loss.sum().backward()
    assert loss.tolist() == [100, 100, 0, 0]
    assert chance.grad.tolist() == pytest.approx([1e12, -1e12, 0, 0])


def test_logits_do_not_overflow():
    loss = F.binary_cross_entropy_with_logits(torch.tensor([500.0, -500.0]), torch.zeros(2), reduction="none")
    assert loss.tolist() == [500, 0]


def test_robust_losses_turn_linear():
    x, zeros = torch.tensor([1.0, -4.0]), torch.zeros(2)
    assert F.huber_loss(x, zeros, "none", 2).tolist() == [0.5, 6]
    assert F.smooth_l1_loss(x, zeros, reduction="none", beta=2).tolist() == [0.25, 3]


def test_a_broadcast_target_and_the_old_flags_warn():
    with pytest.warns(UserWarning, match="broadcast"):
        assert F.mse_loss(torch.ones(2, 1), torch.zeros(2), reduction="sum").item() == 4
    with pytest.warns(UserWarning, match="reduction='sum'"):
        assert F.l1_loss(torch.ones(2), torch.zeros(2), size_average=False).item() == 2


def test_multilabel_margin_stops_at_minus_one():
    loss = F.multilabel_margin_loss(torch.tensor([0.0, 1.0, 3.0]), torch.tensor([1, -1, 2]))
    assert loss.item() == 1


def test_ctc_counts_alignments():
    # Of the 8 paths of length 3 over a blank and one label, 6 spell the label once and 1 spells it twice.
    uniform = torch.full((3, 3, 2), math.log(0.5))
    losses = F.ctc_loss(uniform, torch.ones(3, 3).long(), [3, 3, 3], [1, 2, 3], reduction="none")
    assert losses.neg().exp().tolist() == pytest.approx([6 / 8, 1 / 8, 0])


def test_ctc_gradient_through_log_softmax():
    logits = torch.randn(5, 2, 3, dtype=torch.float64, requires_grad=True)
    assert gradcheck(lambda x: F.ctc_loss(x.log_softmax(2), torch.tensor([1, 1, 2]), [5, 3], [2, 1]), logits)


def test_chunks_do_not_change_linear_cross_entropy():
    x, weight, target = torch.randn(7, 3), torch.randn(4, 3, requires_grad=True), torch.tensor([0, 1, 2, 3, 1, 1, 0])
    settings = {"weight": torch.rand(4), "ignore_index": 1}
    whole = F.linear_cross_entropy(x, weight, target, **settings)
    options = nn.LinearCrossEntropyOptions(batch_chunk_size=3)
    chunked = F.linear_cross_entropy(x, weight, target, options=options, **settings)
    assert torch.allclose(whole, chunked)
    assert torch.allclose(*(torch.autograd.grad(loss, weight)[0] for loss in (whole, chunked)), atol=1e-6)


def test_a_chunked_linear_cross_entropy_has_a_second_derivative_and_checks_dtypes():
    def loss(input, matrix):
        options = torch.nn.LinearCrossEntropyOptions(batch_chunk_size=1)
        return torch.nn.functional.linear_cross_entropy(input, matrix, torch.tensor([0, 1]), options=options)

    x = torch.tensor([[1.0, 2.0], [0.5, -1.0]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(loss, (x, x.detach().t().clone()))
    with pytest.raises(RuntimeError, match="float32"):
        loss(x, x.float())
    with pytest.raises(ValueError, match="int64"):
        loss(x.long(), x.long())


def test_the_cosine_loss_of_a_tensor_with_itself_has_no_gradient_in_bfloat16():
    x = torch.tensor([-7.40625], dtype=torch.bfloat16, requires_grad=True)
    torch.nn.functional.cosine_embedding_loss(x, x, torch.tensor(1.0)).backward()
    assert x.grad.item() == 0


def test_an_expanded_16_bit_operand_leaves_the_layout_to_the_other():
    row, columns = torch.ones(2, dtype=torch.half, requires_grad=True), torch.zeros(2, 2, dtype=torch.half).t()
    losses = F.mse_loss(row.expand(2, 2), columns, reduction="none")
    losses.sum().backward()
    assert (losses.stride(), row.grad.tolist()) == ((1, 2), [4, 4])
