import pytest

import torchtwin as torch
from torchtwin import func, nn
from torchtwin.testing import assert_close

X = torch.tensor([0.5, -1.0, 2.0])


def test_grad_gives_plain_tensors_in_the_shape_of_its_arguments():
    def loss(params, scale):
        return (params["w"] ** 2).sum() * scale, {"double": params["w"] * 2}

    (by_params, by_scale), (value, aux) = func.grad_and_value(loss, (0, 1), True)({"w": X, "idle": X}, X[2])
    assert_close((by_params, by_scale, value), ({"w": 4 * X, "idle": 0 * X}, X.dot(X), 2 * X.dot(X)))
    assert not any(tensor.requires_grad for tensor in (by_params["w"], value, aux["double"], X))


def test_grad_nests_and_keeps_its_levels_apart():
    x = torch.tensor(2.0)
    assert_close(func.grad(func.grad(func.grad(torch.sin)))(x), -x.cos())
    assert func.grad(lambda a: a * func.grad(lambda b: a + b)(a))(x) == 1


def test_grad_is_differentiable_in_what_its_function_captures():
    weight = torch.tensor(3.0, requires_grad=True)
    slope = func.grad(lambda x: (weight * x).square().sum())
    slope(X).sum().backward()
    assert_close(weight.grad, 12 * X.sum())
    with torch.no_grad():
        assert_close(slope(X), 18 * X)
        assert not slope(X).requires_grad


def test_vjp_and_jvp_apply_the_jacobian_from_either_side():
    matrix = torch.arange(6.0).view(2, 3)
    value, pull = func.vjp(lambda x: matrix @ x.exp(), X)
    jacobian = matrix * X.exp()
    for row in range(2):
        assert_close(pull(torch.eye(2)[row]), (jacobian[row],))
    both = func.jvp(lambda x: (matrix @ x.exp(), torch.ones(1)), (X,), (X,))
    assert_close(both, ((value, torch.ones(1)), (jacobian @ X, torch.zeros(1))))
    assert not both[1][0].requires_grad


@pytest.mark.parametrize("jacobian", [func.jacrev, func.jacfwd])
def test_a_jacobian_is_nested_as_the_results_then_as_the_arguments(jacobian):
    found = jacobian(lambda a, b: {"sum": a.sum() * b, "sin": a.sin()}, argnums=(0, 1))(X, X[2])
    assert_close(found, {"sum": (torch.full((3,), 2.0), X.sum()), "sin": (X.cos().diag(), torch.zeros(3))})
    assert_close(func.hessian(lambda x: (x**3).sum())(X), (6 * X).diag())


def test_vmap_follows_in_dims_and_out_dims():
    table = torch.arange(6.0).view(2, 3)
    found = torch.vmap(lambda d, k: (d["a"] * d["b"] * k, X), ({"a": 1, "b": 0}, None), (1, None))(
        {"a": table, "b": X}, 2
    )
    assert_close(found, (table * X * 2, X))


def test_vmap_of_grad_gives_each_samples_gradient():
    layer, batch = nn.Linear(3, 1), torch.randn(4, 3)
    params = {name: param.detach() for name, param in layer.named_parameters()}
    per_sample = func.vmap(func.grad(lambda p, x: func.functional_call(layer, (p, {}), x).sum()), (None, 0))
    assert_close(per_sample(params, batch), {"weight": batch[:, None], "bias": torch.ones(4, 1)})


def test_an_ensemble_runs_from_its_stacked_state():
    models = [nn.Linear(3, 2) for _ in range(3)]
    params, buffers = func.stack_module_state(models)
    outputs = func.vmap(lambda p, b: func.functional_call(models[0], (p, b), (X,)))(params, buffers)
    assert_close(outputs, torch.stack([model(X) for model in models]))
    outputs.sum().backward()
    assert_close(params["bias"].grad, torch.ones(3, 2))


def test_vmap_draws_as_it_is_told():
    def noise(x):
        return x * 0 + torch.rand(())

    assert [len(func.vmap(noise, randomness=mode)(X).unique()) for mode in ("same", "different")] == [1, 3]
    for forbidden in (func.vmap(noise), func.jacfwd(noise)):
        with pytest.raises(RuntimeError, match="random"):
            forbidden(X)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (RuntimeError, lambda: func.grad(torch.sin)(X)),
        (RuntimeError, lambda: func.grad(torch.sum, 1)(X)),
        (RuntimeError, lambda: func.grad(torch.sum, has_aux=True)(X)),
        (RuntimeError, lambda: func.grad(torch.sum)(X.long())),
        (RuntimeError, lambda: func.jvp(torch.sin, (X,), (X[:2],))),
        (ValueError, lambda: func.vmap(torch.add)(X, X[:2])),
        (ValueError, lambda: func.vmap(torch.add)(X, 1)),
        (ValueError, lambda: func.vmap(torch.sin, out_dims=None)(X)),
        (ValueError, lambda: func.functional_call(nn.Linear(3, 1), ({"bias": X}, {"bias": X}), X)),
    ],
)
def test_bad_calls_are_refused(error, call):
    with pytest.raises(error):
        call()


@pytest.mark.parametrize("grad_mode", [False, True])
@pytest.mark.parametrize("create_graph", [None, False, True])
def test_a_pull_back_records_as_create_graph_says_or_else_as_the_grad_mode_does(create_graph, grad_mode):
    _, pull_back = torch.func.vjp(torch.sin, torch.ones(2))
    with torch.set_grad_enabled(grad_mode):
        (gradient,) = pull_back(torch.ones(2, requires_grad=True), create_graph=create_graph)
    assert gradient.requires_grad == (grad_mode if create_graph is None else create_graph)
