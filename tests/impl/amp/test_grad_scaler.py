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


@pytest.mark.parametrize("unscales_first, seen", [(False, [8, 8, 0]), (True, [1, None, 0])])
def test_an_optimizer_that_unscales_for_itself_is_handed_the_scale(unscales_first, seen):
    class Own(torch.optim.SGD):
        _step_supports_amp_scaling = True

        def step(self):
            return [weight.grad, self.grad_scale, self.found_inf]

    weight, scaler = torch.ones((), requires_grad=True), torch.amp.GradScaler("cpu", init_scale=8.0)
    optimizer = Own([weight])
    scaler.scale(weight).backward()
    if unscales_first:
        scaler.unscale_(optimizer)
    assert scaler.step(optimizer) == seen and not hasattr(optimizer, "grad_scale")
    scaler.update()
    weight.grad.fill_(torch.inf)
    assert scaler.step(optimizer)[2] == 1
    scaler.update()
    assert scaler.get_scale() == 4


def test_an_optimizer_that_takes_the_scaler_is_not_told_the_scale_as_well():
    class Older(torch.optim.SGD):
        _step_supports_amp_scaling = True

        def step(self, grad_scaler):
            grad_scaler.unscale_(self)
            weight.grad /= getattr(self, "grad_scale", 1)
            super().step()

    weight, scaler = torch.zeros((), requires_grad=True), torch.amp.GradScaler("cpu")
    scaler.scale(weight * 3).backward()
    with pytest.warns(FutureWarning):
        scaler.step(Older([weight], lr=1))
    assert weight.item() == -3
