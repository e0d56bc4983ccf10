import copy
import warnings

import pytest

import torchtwin as torch

OPTIONS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.8, "nesterov": True}),
    ("Adam", {"weight_decay": 0.1}),
    ("Adam", {"betas": (0.0, 0.5), "amsgrad": True, "maximize": True}),
    ("AdamW", {"weight_decay": 0.3}),
    ("Adamax", {"betas": (0.4, 0.6)}),
    ("NAdam", {"decoupled_weight_decay": True, "weight_decay": 0.1}),
    ("RAdam", {"betas": (0.9, 0.9)}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adadelta", {"eps": 0.1}),
    ("RMSprop", {}),
    ("RMSprop", {"centered": True, "momentum": 0.5}),
    ("ASGD", {"t0": 2, "lambd": 0.1}),
    ("Rprop", {"step_sizes": (0.03, 0.15)}),
]


def pair(name, params, options):
    """The optimizer, and one over copies that runs only the plain rule."""
    kind = getattr(torch.optim, name)
    plain = type("Plain", (kind,), {"_kernel": None})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return kind(params, lr=0.1, **options), plain(copy.deepcopy(params), lr=0.1, **options)


def race(fused, plain, steps, tolerance=1e-12):
    torch.manual_seed(0)
    ours, theirs = fused.param_groups[0]["params"], plain.param_groups[0]["params"]
    for step in range(steps):
        for index, (p, q) in enumerate(zip(ours, theirs)):
            # The second parameter misses steps, so that its count differs from its neighbours'.
            p.grad = q.grad = None if index == 1 and step % 3 == 1 else torch.randn_like(p)
        fused.step()
        plain.step()
    for p, q in zip(ours, theirs):
        assert fused.state[p].keys() == plain.state[q].keys()
        for got, expected in [(p, q), *((fused.state[p][key], value) for key, value in plain.state[q].items())]:
            assert torch.allclose(got, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
@pytest.mark.parametrize(("name", "options"), OPTIONS)
def test_the_kernel_follows_the_plain_rule(name, options, dtype, tolerance):
    torch.manual_seed(1)
    params = [torch.randn(shape, dtype=dtype) for shape in ((), (3,), (0,), (16,), (5, 7))]
    params += [torch.randn(4, 3, dtype=dtype).t().detach(), torch.randn(10, dtype=dtype)[::2].detach()]
    race(*pair(name, params, options), 9, tolerance)


@pytest.mark.parametrize(("name", "options"), OPTIONS)
def test_after_the_first_step_the_plain_rule_is_not_called(name, options):
    p = torch.nn.Parameter(torch.ones(3))
    p.grad = torch.ones(3)
    opt = getattr(torch.optim, name)([p], **options)
    opt.step()
    opt._step_param, before = pytest.fail, p.tolist()
    opt.step()
    assert p.tolist() != before


@pytest.mark.parametrize("tied", [False, True])
def test_threads_share_many_tensors_and_keep_tied_ones_in_order(tied):
    params = [torch.ones(size, dtype=torch.float64) for size in (9001, 70001, 0, 5, 20011, 9001)]
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        race(*pair("Adam", params + params[1:2] * tied, {"weight_decay": 0.1}), 3)
    finally:
        torch.set_num_threads(threads)


def test_a_fused_step_counts_as_a_write():
    p = torch.ones(2, requires_grad=True)
    p.grad, loss = torch.ones(2), (p * p).sum()
    torch.optim.SGD([p]).step()
    with pytest.raises(RuntimeError):
        loss.backward()


def test_a_gradient_on_the_parameters_own_memory_gets_the_plain_rule():
    fused, plain = pair("AdamW", [torch.ones(3)], {"weight_decay": 5.0})
    for opt in (fused, plain):
        (p,) = opt.param_groups[0]["params"]
        p.grad = p.detach()
        opt.step()
        opt.step()
    assert fused.state_dict()["state"][0]["exp_avg"].tolist() == plain.state_dict()["state"][0]["exp_avg"].tolist()


def test_state_of_the_wrong_shape_is_refused():
    p = torch.ones(40)
    p.grad = torch.ones(40)
    opt = torch.optim.Adam([p])
    opt.step()
    opt.state[p]["exp_avg"] = torch.zeros(2)
    with pytest.raises(RuntimeError):
        opt.step()
