import copy

import pytest

import torchtwin as torch
from torchtwin.optim import lr_scheduler as s
from torchtwin.optim import swa_utils

# The rates that PyTorch 2.13.0 gives.
EXPECTED = [
    (lambda o: s.LambdaLR(o, lambda e: 1 / (1 + e)), [1.0, 0.5, 0.333333, 0.25, 0.2, 0.166667]),
    (lambda o: s.MultiplicativeLR(o, lambda e: 1 / (1 + e)), [1.0, 0.5, 0.166667, 0.041667, 0.008333, 0.001389]),
    (lambda o: s.StepLR(o, 2), [1.0, 1.0, 0.1, 0.1, 0.01, 0.01]),
    (lambda o: s.MultiStepLR(o, [1, 3, 3], 0.5), [1.0, 0.5, 0.5, 0.125, 0.125, 0.125]),
    (lambda o: s.ConstantLR(o, 0.25, 2), [0.25, 0.25, 1.0, 1.0, 1.0, 1.0]),
    (lambda o: s.LinearLR(o, 0.2, 0.8, 3), [0.2, 0.4, 0.6, 0.8, 0.8, 0.8]),
    (lambda o: s.ExponentialLR(o, 0.5), [1.0, 0.5, 0.25, 0.125, 0.0625, 0.03125]),
    (lambda o: s.PolynomialLR(o, 4, 2), [1.0, 0.5625, 0.25, 0.0625, 0.0, 0.0]),
    (lambda o: s.CosineAnnealingLR(o, 3, 0.2), [1.0, 0.8, 0.4, 0.2, 0.4, 0.8]),
    (lambda o: s.CosineAnnealingWarmRestarts(o, 2, 2), [1.0, 0.5, 1.0, 0.853553, 0.5, 0.146447]),
    (lambda o: s.CyclicLR(o, 0.1, 0.5, 2, 1, "triangular2"), [0.1, 0.3, 0.5, 0.1, 0.2, 0.3]),
    (lambda o: s.OneCycleLR(o, 1.0, 6, pct_start=0.5), [0.04, 0.52, 1.0, 0.750001, 0.250003, 4e-06]),
    (lambda o: s.SequentialLR(o, [s.LinearLR(o, 0.5), s.ExponentialLR(o, 0.5)], [3]), [0.5, 0.6, 0.7, 1.0, 0.5, 0.25]),
    (lambda o: s.ChainedScheduler([s.ConstantLR(o, 0.5, 2), s.StepLR(o, 3)]), [0.5, 0.5, 1.0, 0.1, 0.1, 0.1]),
    (lambda o: swa_utils.SWALR(o, 0.2, 3), [1.0, 0.8, 0.4, 0.2, 0.2, 0.2]),
]


def rates(make, epochs=6):
    opt = torch.optim.SGD([torch.zeros(1)], lr=1.0, momentum=0.5)
    scheduler, seen = make(opt), []
    for _ in range(epochs):
        opt.step()
        seen.append(opt.param_groups[0]["lr"])
        scheduler.step()
    return seen


@pytest.mark.parametrize(("make", "expected"), EXPECTED)
def test_a_schedule_is_pytorchs(make, expected):
    assert rates(make) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("make", "expected"), EXPECTED)
def test_a_schedule_goes_on_from_its_state_dict(make, expected):
    first, second = (torch.optim.SGD([torch.zeros(1)], lr=1.0, momentum=0.5) for _ in range(2))
    old, new = make(first), make(second)
    first.step()
    second.step()
    old.step()
    old.step()
    second.load_state_dict(first.state_dict())
    new.load_state_dict(copy.deepcopy(old.state_dict()))
    new.step()
    assert new.get_last_lr() == pytest.approx([expected[3]], abs=1e-6)


def test_a_plateau_lowers_the_rate_after_its_patience_and_then_cools_down():
    opt = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    scheduler, seen = s.ReduceLROnPlateau(opt, factor=0.5, patience=1, cooldown=1, min_lr=0.3), []
    for metric in (3, 2, 2, 2, 2, 2, 2):
        scheduler.step(metric)
        seen += scheduler.get_last_lr()
    assert seen == [1, 1, 1, 0.5, 0.5, 0.5, 0.3]


def test_stepping_the_scheduler_first_warns():
    with pytest.warns(UserWarning, match="before optimizer.step"):
        s.StepLR(torch.optim.SGD([torch.zeros(1)]), 1).step()


@pytest.mark.parametrize("name", ["CosineAnnealingLR", "CosineAnnealingWarmRestarts"])
def test_a_cosine_has_pytorchs_last_bit_on_which_a_chained_plateau_can_turn(name):
    def schedule(library):
        optimizer = library.optim.SGD([library.zeros(1)], 0.37)
        scheduler = getattr(library.optim.lr_scheduler, name)(optimizer, 13, eta_min=0.01)
        return [(optimizer.step(), scheduler.step(), scheduler.get_last_lr()) for _ in range(45)]

    assert schedule(torch) == schedule(pytest.importorskip("torch"))
