import copy

import pytest

import torchtwin as torch
from torchtwin import nn
from torchtwin.nn.utils import parametrizations, parametrize, prune, rnn


def test_clipping_scales_all_gradients_together():
    a, b = torch.zeros(1, requires_grad=True), torch.zeros(1, requires_grad=True)
    a.grad, b.grad = torch.tensor([3.0]), torch.tensor([4.0])
    assert nn.utils.clip_grad_norm_([a, b], 1).item() == 5
    assert [a.grad.item(), b.grad.item()] == pytest.approx([0.6, 0.8])


def test_packing_interleaves_and_unpacking_restores_the_order():
    packed = rnn.pack_sequence([torch.tensor([1]), torch.tensor([2, 3, 4]), torch.tensor([5, 6])], False)
    assert (packed.data.tolist(), packed.batch_sizes.tolist()) == ([2, 5, 1, 3, 6, 4], [3, 2, 1])
    assert [row.tolist() for row in rnn.unpack_sequence(packed)] == [[1], [2, 3, 4], [5, 6]]
    with pytest.raises(RuntimeError, match="lengths must lie"):
        rnn.pack_padded_sequence(torch.ones(2, 2), [3, 2])


def test_a_parametrization_keeps_the_parameter_and_can_be_removed_from_one_copy():
    layer = nn.Linear(2, 2)
    weight = layer.weight
    twin = copy.deepcopy(parametrize.register_parametrization(layer, "weight", nn.Tanh()))
    with parametrize.cached():
        assert layer.weight is layer.weight
    parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
    assert layer.weight is weight and type(layer) is nn.Linear
    assert torch.equal(twin.weight, weight.tanh())


def test_weight_norm_reads_checkpoints_of_its_older_form():
    with pytest.warns(FutureWarning):
        old = nn.utils.weight_norm(nn.Linear(3, 2))
    new = parametrizations.weight_norm(nn.Linear(3, 2))
    new.load_state_dict(old.state_dict())
    assert torch.equal(new.weight, old.weight)


def test_spectral_norm_divides_by_the_largest_singular_value():
    layer = nn.Linear(2, 2)
    layer.weight.data = torch.tensor([[4.0, 0], [0, 1]])
    assert torch.allclose(parametrizations.spectral_norm(layer).weight, torch.tensor([[1, 0], [0, 0.25]]))


def test_repeated_pruning_takes_a_share_of_what_is_left():
    layer = nn.Linear(4, 1)
    layer.weight.data = torch.tensor([[3.0, -1, -4, 2]])
    for _ in range(2):
        prune.l1_unstructured(layer, "weight", 0.5)
    assert prune.remove(layer, "weight").weight.tolist() == [[0, 0, -4, 0]]


def test_global_pruning_ranks_across_layers():
    small, large = nn.Linear(2, 1), nn.Linear(2, 1)
    small.weight.data, large.weight.data = torch.tensor([[1.0, 2]]), torch.tensor([[3.0, 4]])
    prune.global_unstructured([(small, "weight"), (large, "weight")], prune.L1Unstructured, amount=3)
    assert (small.weight.tolist(), large.weight.tolist()) == ([[0, 0]], [[0, 4]])


def test_skip_init_draws_nothing():
    before = torch.get_rng_state()
    assert nn.utils.skip_init(nn.Linear, 3, 2).weight.device.type == "cpu"
    assert torch.equal(torch.get_rng_state(), before)


def test_importance_scores_may_be_given_by_position():
    first, second = nn.Linear(1, 3), nn.Linear(1, 3)
    scores = torch.tensor([[2.0], [1.0], [3.0]])
    prune.L1Unstructured.apply(first, "weight", 1, scores)
    prune.LnStructured.apply(second, "weight", 1, 2, 0, scores)
    assert first.weight_mask.tolist() == second.weight_mask.tolist() == [[1], [0], [1]]


def test_the_oldest_spectral_norm_checkpoints_give_the_same_weight():
    old, new = (nn.utils.spectral_norm(nn.Linear(3, 4)) for _ in range(2))
    old(torch.ones(3))
    state = {name: value for name, value in old.state_dict().items() if name != "weight_v"}
    new.load_state_dict(state | {"weight": old.weight.detach()})
    torch.testing.assert_close(new.eval()(torch.ones(3)), old.eval()(torch.ones(3)))
