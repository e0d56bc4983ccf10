"""What the `quantized` suite cannot compare with PyTorch, which refuses it or gets it wrong."""

import copy
import pickle

import pytest

import torchtwin as torch
from torchtwin import nn
from torchtwin.ao.quantization import quantize_dynamic
from torchtwin.testing import assert_close


@pytest.fixture
def q():
    return torch.quantize_per_tensor(torch.tensor([[-1.0, 0.5], [2.0, 3.0]]), 0.5, 3, torch.qint8)


@pytest.mark.parametrize(
    "use",
    [
        *(lambda q: q + 1, lambda q: torch.ones(2, 2) @ q, lambda q: q.float(), lambda q: q.numpy()),
        *(lambda q: q.tolist(), lambda q: torch.tensor(q, dtype=torch.float32), lambda q: q.view(torch.int8)),
        *(lambda q: torch.ones(9)[q], lambda q: torch.ones(2, 2).__setitem__(..., q), lambda q: q.to(torch.int8)),
        lambda q: torch.zeros(2, dtype=torch.qint8),
    ],
)
def test_levels_are_never_taken_for_values(q, use):
    with pytest.raises((RuntimeError, TypeError, IndexError)):
        use(q)


def test_a_quantized_tensor_is_pickled_and_compared(q):
    assert_close(pickle.loads(pickle.dumps(q)), q)
    assert [row.dequantize().tolist() for row in q] == [[-1.0, 0.5], [2.0, 3.0]]
    with pytest.raises(AssertionError):
        assert_close(q.t(), q)


def test_channels_follow_a_transpose():
    x = torch.arange(6.0).view(2, 3)
    turned = torch.quantize_per_channel(x, torch.tensor([0.5, 1.0]), torch.tensor([0, 1]), 0, torch.quint8).t()
    assert turned.q_per_channel_axis() == 1
    assert torch.equal(turned.dequantize(), x.t())


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_a_bag_keeps_its_mode(mode):
    bag = nn.Sequential(nn.EmbeddingBag(9, 4, mode=mode))
    given = torch.tensor([1, 8, 1, 4]), torch.tensor([0, 3])
    assert_close(quantize_dynamic(bag, dtype=torch.quint8)[0](*given), bag[0](*given), rtol=0, atol=0.04)


def test_recurrent_layers_need_no_bias():
    model, x = nn.Sequential(nn.LSTM(3, 4, bias=False)), torch.randn(5, 2, 3)
    assert_close(copy.deepcopy(quantize_dynamic(model))(x), model(x), rtol=0, atol=0.03)


def test_a_state_dict_of_other_sizes_is_refused_and_changes_nothing():
    model, other = (quantize_dynamic(nn.Sequential(nn.Linear(3, n), nn.GRU(n, 2))) for n in (2, 4))
    x = torch.randn(2, 1, 3)
    before = model(x)
    with pytest.raises(RuntimeError, match=r"(?s)size mismatch.*size mismatch"):
        model.load_state_dict(other.state_dict())
    assert_close(model(x), before)
    assert model.load_state_dict({}, strict=False).missing_keys == list(model.state_dict())


def test_a_refusal_in_place_leaves_the_model_as_it_was():
    model = nn.Sequential(nn.Linear(3, 2), nn.LSTM(2, 4, proj_size=2))
    with pytest.raises(NotImplementedError, match="proj_size"):
        quantize_dynamic(model, inplace=True)
    assert type(model[0]) is nn.Linear
    assert not hasattr(model, "qconfig")
