import copy
import inspect
import pickle

import pytest

import torchtwin as torch
from torchtwin.optim import SGD, Adam, AdamW, Optimizer
from torchtwin.optim.optimizer import register_optimizer_step_pre_hook, required


def with_grad(*values):
    p = torch.tensor(values, requires_grad=True)
    p.grad = torch.ones_like(p)
    return p


def test_zero_grad_drops_or_clears_and_leaves_undefined_alone():
    used, idle = with_grad(1.0), torch.ones(1, requires_grad=True)
    opt, held = SGD([used, idle]), used.grad
    opt.zero_grad(set_to_none=False)
    assert used.grad is held and held.tolist() == [0] and idle.grad is None
    opt.zero_grad()
    assert used.grad is None


def test_a_step_skips_none_and_does_not_skip_zeros():
    zeroed, idle = with_grad(1.0), torch.ones(1, requires_grad=True)
    zeroed.grad.zero_()
    opt = AdamW([zeroed, idle], lr=0.5, weight_decay=1.0)
    opt.step()
    assert (zeroed.item(), idle.item()) == (0.5, 1) and list(opt.state_dict()["state"]) == [0]


def test_a_parameter_listed_twice_takes_two_first_steps():
    p = with_grad(0.0)
    with pytest.warns(UserWarning, match="duplicate"):
        opt = SGD([p, p], lr=1.0, momentum=0.5)
    opt.step()
    assert p.item() == -2
    opt.step()
    assert p.item() == -2 - 1.5 - 1.75


def test_loaded_state_carries_options_and_takes_the_parameters_dtype():
    p, q = with_grad(1.0), torch.ones(1, dtype=torch.float64)
    donor, heir = Adam([("w", p)], lr=0.2), Adam([q], lr=9.0)
    donor.step()
    heir.load_state_dict(donor.state_dict())
    assert (heir.param_groups[0]["lr"], heir.param_groups[0]["param_names"]) == (0.2, ["w"])
    assert (heir.state[q]["exp_avg"].dtype, heir.state[q]["step"].dtype) == (torch.float64, torch.float32)


def test_an_old_checkpoint_with_fewer_options_and_an_int_step_loads():
    p = with_grad(1.0)
    group = {"lr": 0.1, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0, "params": [7]}
    opt = Adam([p])
    opt.load_state_dict(
        {"state": {7: {"step": 3, "exp_avg": torch.ones(1), "exp_avg_sq": torch.ones(1)}}, "param_groups": [group]}
    )
    opt.step()
    assert opt.state[p]["step"].item() == 4


def test_a_state_dict_of_other_groups_is_refused_and_changes_nothing():
    opt = SGD([with_grad(1.0)], lr=0.5)
    with pytest.raises(ValueError, match=r"\[2\] params"):
        opt.load_state_dict(SGD([with_grad(1.0), with_grad(2.0)]).state_dict())
    assert opt.param_groups[0]["lr"] == 0.5


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda opt: pickle.loads(pickle.dumps(opt))])
def test_a_copy_has_its_own_parameters_and_state(clone):
    p = with_grad(1.0)
    opt = Adam([p])
    opt.step()
    twin = clone(opt)
    (q,) = twin.param_groups[0]["params"]
    q.grad = torch.ones(1)
    twin.step()
    assert (opt.state[p]["step"].item(), twin.state[q]["step"].item()) == (1, 2)


def test_hooks_run_once_around_a_subclass_that_calls_super():
    class Twice(SGD):
        def step(self, closure=None):
            super().step()
            return super().step(closure)

    p, log = with_grad(0.0), []
    opt = Twice([p], lr=1.0)
    opt.register_step_pre_hook(lambda opt, args, kwargs: (args, {"closure": lambda: "loss"}))
    opt.register_step_post_hook(lambda *_: log.append(p.item()))
    with register_optimizer_step_pre_hook(lambda *_: log.append("global")):
        assert opt.step() == "loss"
    assert log == ["global", -2]


def test_a_required_option_must_come_with_every_group():
    assert Optimizer([{"params": with_grad(1.0), "lr": 1}], {"lr": required}).param_groups[0]["lr"] == 1
    with pytest.raises(ValueError, match="value for lr"):
        Optimizer([with_grad(1.0)], {"lr": required})


def test_a_refused_gradient_moves_no_parameter_of_its_group():
    dense, sparse = with_grad(1.0), with_grad(1.0)
    sparse.grad = torch.sparse_coo_tensor([[0]], [1.0], (1,))
    with pytest.raises(RuntimeError, match="sparse"):
        Adam([dense, sparse]).step()
    assert dense.item() == 1


@pytest.mark.parametrize("options", [{"lr": -1}, {"betas": (0.9, 1.0)}, {"eps": float("nan")}, {"betas": (0, 0.9)}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Adam([with_grad(1.0)], **options)


def test_signatures_show_the_options():
    assert "fused" in inspect.signature(AdamW).parameters
    assert list(inspect.signature(AdamW.step).parameters) == ["self", "closure"]
