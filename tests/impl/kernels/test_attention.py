import numpy as np
import pytest

import torchtwin as torch
import torchtwin.nn.functional as F


def plain_attention(query, key, value, allowed):
    scores = query.double() @ key.double().transpose(-1, -2) / query.shape[-1] ** 0.5
    weights = scores.exp() * allowed
    return weights / (weights.sum(-1, keepdim=True) + 1e-100) @ value.double()


@pytest.mark.parametrize("masking", ["none", "causal", "mask"])
@pytest.mark.parametrize(
    ("queries", "keys", "size", "value_size"), [(2, 1, 1, 1), (5, 9, 4, 7), (150, 210, 20, 20), (200, 70, 70, 3)]
)
def test_blocks_agree_with_the_whole_matrix(queries, keys, size, value_size, masking, normal, on_any_threads):
    shapes = [(queries, size), (keys, size), (keys, value_size)]
    inputs = [normal(2, rows, 3, columns).transpose(1, 2).requires_grad_() for rows, columns in shapes]
    grad = normal(2, 3, queries, value_size)
    allowed = torch.ones(queries, keys, dtype=torch.bool)
    if masking == "causal":
        allowed = torch.from_numpy(np.tri(queries, keys, dtype=bool))
    elif masking == "mask":
        allowed = normal(2, 1, queries, keys) > 0
        allowed[0, :, 0] = False
        allowed[1, :, :, : keys // 2] = False

    def run():
        mask = allowed if masking == "mask" else None
        output = F.scaled_dot_product_attention(*inputs, mask, is_causal=masking == "causal")
        return output, *torch.autograd.grad(output, inputs, grad)

    exact = plain_attention(*inputs, allowed)
    for got, wanted in zip(on_any_threads(run), (exact, *torch.autograd.grad(exact, inputs, grad.double()))):
        np.testing.assert_allclose(got, wanted.detach().numpy(), rtol=0, atol=2e-5)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(("queries", "keys", "causal"), [(5, 9, False), (150, 210, False), (130, 130, True)])
def test_dropout_draws_the_mask_of_the_whole_matrix(queries, keys, causal, create_graph, normal, on_any_threads):
    inputs = [normal(2, 3, rows, 12).requires_grad_() for rows in (queries, keys, keys)]
    grad = normal(2, 3, queries, 12)

    def results(attend):
        torch.manual_seed(5)
        output = attend(*inputs)
        return output, torch.rand(3), *torch.autograd.grad(output, inputs, grad, create_graph=create_graph)

    def whole(query, key, value):
        hidden = torch.ones(queries, keys, dtype=torch.bool).triu(1) & causal
        scores = (query @ key.mT / 12**0.5).masked_fill(hidden, -torch.inf)
        return F.dropout(scores.softmax(-1), 0.3) @ value

    blocked = on_any_threads(lambda: results(lambda *x: F.scaled_dot_product_attention(*x, None, 0.3, causal)))
    for got, wanted in zip(blocked, results(whole)):
        np.testing.assert_allclose(got, wanted.detach().numpy(), rtol=0, atol=2e-5)


def test_dropout_needs_no_matrix_of_weights(normal):
    query = normal(1, 1, 2048, 8).requires_grad_()
    with torch.memory.track() as tracked:
        F.scaled_dot_product_attention(query, query, query, dropout_p=0.1).sum().backward()
    assert tracked.peak_bytes < 2048**2 / 4


@pytest.mark.parametrize("dropout", [0.0, 0.3])
def test_a_weight_that_is_all_leaves_no_gradient_from_rounding(dropout, normal):
    query = (200 * torch.eye(8)).requires_grad_()
    F.scaled_dot_product_attention(query, 2 * torch.eye(8), normal(8, 37), dropout_p=dropout).backward(normal(8, 37))
    assert not query.grad.any()
