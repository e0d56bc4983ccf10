import pytest

import torchtwin as torch


def train(scaler, slopes):
    weight = torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=1)
    path = []
    for slope in slopes:
        optimizer.zero_grad()
        scaler.scale((weight * slope).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        path.append((weight.item(), scaler.get_scale()))
    return path


def test_an_overflow_skips_the_step_and_calm_steps_grow_the_scale():
    scaler = torch.amp.GradScaler("cpu", init_scale=8, growth_interval=2)
    assert train(scaler, [1, float("inf"), 1, 1, 1]) == [(-1, 8), (-1, 4), (-2, 4), (-3, 8), (-4, 8)]
    resumed = torch.amp.GradScaler("cpu")
    resumed.load_state_dict(scaler.state_dict())
    assert train(resumed, [1]) == [(-1, 16)]


def test_a_cuda_scaler_disables_itself():
    with pytest.warns(UserWarning, match="disabled"):
        scaler = torch.cuda.amp.GradScaler()
    assert train(scaler, [2]) == [(-2, 1)]
    assert scaler.state_dict() == {}


def test_unscaling_twice_is_refused():
    scaler, optimizer = torch.amp.GradScaler("cpu"), torch.optim.SGD([torch.zeros(1)], lr=1)
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match="already"):
        scaler.unscale_(optimizer)
