import pytest

import torchtwin as torch
from torchtwin import nn


def test_a_module_list_prints_repeats_once():
    layers = nn.ModuleList([nn.ReLU(), nn.ReLU(), nn.Conv1d(2, 2, 3, bias=False)])
    assert repr(layers).splitlines()[1:3] == [
        "  (0-1): 2 x ReLU()",
        "  (2): Conv1d(2, 2, kernel_size=(3,), stride=(1,), bias=False)",
    ]


def test_deleting_from_a_sequential_renumbers_it():
    model = nn.Sequential(nn.ReLU(), nn.Linear(1, 1))
    del model[0]
    assert list(model.state_dict()) == ["0.weight", "0.bias"]


def test_a_lazy_layer_keeps_its_parameter_objects():
    layer = nn.LazyConv1d(4, 2)
    weight = layer.weight
    with pytest.raises(ValueError, match="no values"):
        weight + 1
    assert layer(torch.ones(1, 3, 5)).shape == (1, 4, 4)
    assert type(layer) is nn.Conv1d and layer.weight is weight and type(weight) is nn.Parameter


def test_batch_norm_stores_the_unbiased_variance():
    norm = nn.BatchNorm1d(1, momentum=None)
    for batch in ([[0.0], [2.0]], [[0.0], [4.0]]):
        assert norm(torch.tensor(batch)).flatten().tolist() == pytest.approx([-1, 1], abs=1e-4)
    assert (norm.running_mean.item(), norm.running_var.item(), norm.num_batches_tracked.item()) == (1.5, 5, 2)
    with pytest.raises(ValueError):
        norm(torch.ones(1, 1))


def test_a_transposed_convolution_reaches_a_requested_size():
    layer, x = nn.ConvTranspose1d(1, 1, 3, stride=2), torch.ones(1, 1, 4)
    assert layer(x, output_size=[10]).shape == (1, 1, 10)
    with pytest.raises(ValueError, match=r"between \[9\] and \[10\]"):
        layer(x, output_size=[11])


def test_a_causal_encoder_ignores_later_positions():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8), 2).eval()
    x, mask = torch.randn(5, 2, 4), nn.Transformer.generate_square_subsequent_mask(5)
    assert torch.allclose(encoder(x, mask)[:3], encoder(x[:3], mask[:3, :3]), atol=1e-5)


def test_attention_agrees_with_and_without_weights():
    layer, x = nn.MultiheadAttention(4, 2, add_bias_kv=True, batch_first=True), torch.randn(2, 3, 4)
    padding = torch.tensor([[False, False, True], [False, True, True]])
    output, weights = layer(x, x, x, padding)
    assert torch.allclose(output, layer(x, x, x, padding, need_weights=False)[0], atol=1e-6)
    assert not weights[1, :, 1:3].any() and torch.allclose(weights.sum(-1), torch.ones(2, 3))


def test_adaptive_softmax_is_a_distribution_that_agrees_with_its_loss():
    layer, x, target = nn.AdaptiveLogSoftmaxWithLoss(16, 9, [2, 5]), torch.randn(4, 16), torch.tensor([0, 3, 8, 5])
    table = layer.log_prob(x)
    assert torch.allclose(table.exp().sum(1), torch.ones(4))
    assert torch.allclose(layer(x, target).output, table[torch.arange(4), target])
    assert torch.equal(layer.predict(x), table.argmax(1))
