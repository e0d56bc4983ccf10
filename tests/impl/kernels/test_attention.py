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
