import math

import pytest

import torchtwin as torch

# The parameter after `stepped`, as PyTorch 2.13.0 has it.
EXPECTED = [
    ("SGD", {}, [0.8456909, -2.24, 0.556, 2.911360056]),
    (
        "SGD",
        {"momentum": 0.8, "dampening": 0.4, "weight_decay": 0.3},
        [0.296851888, -1.579797367, 0.36194902, 1.481619356],
    ),
    (
        "SGD",
        {"momentum": 0.8, "nesterov": True, "maximize": True},
        [1.45274729, -1.199469363, 0.342843546, 3.289585897],
    ),
    ("Adam", {"eps": 0.01}, [0.686742682, -2.774193548, 0.995948256, 2.81487997]),
    (
        "Adam",
        {"betas": (0.3, 0.5), "amsgrad": True, "weight_decay": 0.1},
        [0.769113827, -2.648432561, 0.793257371, 2.689729307],
    ),
    ("AdamW", {"weight_decay": 0.3}, [0.51599041, -2.288342163, 0.960037023, 2.191811883]),
    ("Adadelta", {"eps": 0.1, "weight_decay": 0.1}, [0.835017032, -2.077009196, 0.516220736, 2.801303706]),
    ("Adafactor", {"weight_decay": 0.1}, [0.44202636, -2.572606827, 0.670983976, 2.653361719]),
    (
        "Adagrad",
        {"lr_decay": 0.1, "initial_accumulator_value": 0.5},
        [0.893033626, -2.20071662, 0.552263828, 2.948774656],
    ),
    ("Adamax", {}, [0.71106875, -2.799999973, 0.886628998, 2.833557952]),
    ("ASGD", {"lambd": 0.5, "t0": 2}, [0.577037896, -1.571955381, 0.390743644, 2.01565337]),
    ("NAdam", {"momentum_decay": 0.1}, [0.811003926, -2.638634508, 1.258097932, 2.904331779]),
    ("RAdam", {}, [0.753500082, -2.159729817, 0.520109012, 2.846373708]),
    ("RMSprop", {}, [-0.438030293, -6.401429584, 5.837179639, 2.360785849]),
    (
        "RMSprop",
        {"centered": True, "momentum": 0.5, "alpha": 0.8},
        [0.333556841, -5.132771286, 3.540500839, 2.722751347],
    ),
    ("Rprop", {"step_sizes": (0.03, 0.2)}, [0.7512, -3.3368, 1.6368, 2.986]),
]


def stepped(name, options, steps=8):
    p = torch.tensor([[1.0, -2.0], [0.5, 3.0]], dtype=torch.float64, requires_grad=True)
    opt = getattr(torch.optim, name)([p], **{"lr": 0.1} | options)
    for i in range(steps):
        p.grad = torch.tensor([[math.sin(i + 1), 0.3], [-0.02 * i, math.cos(2 * i)]], dtype=torch.float64)
        opt.step()
    return p.detach().flatten().tolist()


@pytest.mark.parametrize(("name", "options", "expected"), EXPECTED)
def test_a_rule_arrives_where_pytorchs_does(name, options, expected):
    assert stepped(name, options) == pytest.approx(expected, abs=1e-8)


def test_muon_agrees_with_pytorch_to_bfloat16():
    assert stepped("Muon", {}) == pytest.approx([0.6517, -2.1667, 0.6703, 2.4326], abs=0.02)


@pytest.mark.parametrize("line_search_fn", [None, "strong_wolfe"])
def test_lbfgs_finds_the_minimum_of_rosenbrocks_valley(line_search_fn):
    p = torch.tensor([-0.5, 0.5], dtype=torch.float64, requires_grad=True)
    opt = torch.optim.LBFGS([p], max_iter=200, line_search_fn=line_search_fn)

    def closure():
        opt.zero_grad()
        loss = (1 - p[0]) ** 2 + 10 * (p[1] - p[0] ** 2) ** 2
        loss.backward()
        return loss

    assert opt.step(closure).item() == 2.875
    assert p.tolist() == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize("name", ["SGD", "Adagrad", "SparseAdam"])
def test_a_sparse_gradient_moves_only_its_rows_and_sums_repeats(name):
    p, twin = torch.ones(3, 2, requires_grad=True), torch.ones(3, 2, requires_grad=True)
    p.grad = torch.sparse_coo_tensor([[2, 2]], [[1.0, -4.0], [2.0, 1.0]], (3, 2))
    twin.grad = p.grad.to_dense()
    getattr(torch.optim, name)([p], lr=0.5).step()
    getattr(torch.optim, name.removeprefix("Sparse"))([twin], lr=0.5).step()
    assert p[:2].tolist() == [[1, 1], [1, 1]]
    assert p[2].tolist() == pytest.approx(twin[2].tolist(), abs=1e-5)


def test_a_complex_parameter_steps_as_two_real_ones():
    z, pair = torch.tensor([1 + 2j], requires_grad=True), torch.tensor([1.0, 2.0], requires_grad=True)
    z.grad, pair.grad = torch.tensor([0.5 - 3j]), torch.tensor([0.5, -3.0])
    torch.optim.Adam([z, pair], lr=0.1, eps=1.0).step()
    assert torch.view_as_real(z)[0].tolist() == pytest.approx(pair.tolist())


def test_a_differentiable_step_reaches_a_tensor_rate():
    lr, p = torch.tensor(0.5, requires_grad=True), torch.ones(2, requires_grad=True).clone()
    p.grad = torch.tensor([1.0, 2.0])
    torch.optim.SGD([p], lr=lr, differentiable=True).step()
    assert torch.autograd.grad(p.sum(), lr)[0].item() == -3
