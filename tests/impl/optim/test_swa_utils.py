import pytest

import torchtwin as torch
from torchtwin.optim.swa_utils import AveragedModel, get_ema_avg_fn, get_ema_multi_avg_fn, update_bn


@pytest.mark.parametrize(
    ("options", "weight", "running_mean"),
    [
        ({}, 3, 6),
        ({"use_buffers": True}, 3, 3),
        ({"avg_fn": get_ema_avg_fn(0.5)}, 3.75, 6),
        ({"multi_avg_fn": get_ema_multi_avg_fn(0.5)}, 3.75, 6),
    ],
)
def test_parameters_are_averaged_and_buffers_only_on_request(options, weight, running_mean):
    model = torch.nn.BatchNorm1d(1)
    averaged = AveragedModel(model, **options)
    for value in (1, 2, 6):
        model.weight.data.fill_(value)
        model.running_mean.fill_(value)
        averaged.update_parameters(model)
    assert (averaged.module.weight.item(), averaged.module.running_mean.item()) == (weight, running_mean)
    assert averaged.state_dict()["n_averaged"].item() == 3


def test_update_bn_takes_the_mean_over_batches_and_restores_the_model():
    model = torch.nn.BatchNorm1d(1, momentum=0.3).eval()
    update_bn([torch.tensor([[0.0], [2.0]]), (torch.tensor([[4.0], [6.0]]), "labels")], model)
    assert (model.running_mean.item(), model.momentum, model.training) == (3, 0.3, False)
