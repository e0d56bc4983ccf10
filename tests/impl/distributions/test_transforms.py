import pytest

import torchtwin as torch
from torchtwin import distributions as D
from torchtwin.distributions import constraints
from torchtwin.distributions.utils import tril_matrix_to_vec

BIJECTIONS = [
    D.ExpTransform(),
    D.SigmoidTransform(),
    D.SoftplusTransform(),
    D.TanhTransform(),
    D.PowerTransform(-2.0),
    D.AffineTransform(1.0, -3.0, event_dim=1),
    D.CumulativeDistributionTransform(D.Normal(0, 1)),
    D.StickBreakingTransform(),
    D.CorrCholeskyTransform(),
    D.ComposeTransform([D.ExpTransform(), D.ReshapeTransform((3,), (3, 1)), D.TanhTransform()]),
    D.IndependentTransform(D.ExpTransform().inv, 1),
    D.CatTransform([D.ExpTransform(), D.TanhTransform()], 0, [1, 2]),
    D.StackTransform([D.ExpTransform(), D.TanhTransform(), D.SigmoidTransform()]),
]


@pytest.mark.parametrize("transform", BIJECTIONS, ids=lambda t: type(t).__name__)
def test_a_bijection_inverts_and_knows_its_jacobian(transform):
    x = torch.tensor([0.3, 0.8, 0.5], dtype=torch.float64, requires_grad=True)
    y = transform(x)
    assert y.shape == transform.forward_shape(x.shape) and x.shape == transform.inverse_shape(y.shape)
    assert transform.codomain.check(y).all() and torch.allclose(transform.inv(y), x)
    free = tril_matrix_to_vec(y, -1) if isinstance(transform, D.CorrCholeskyTransform) else y.flatten()[:3]
    jacobian = torch.stack([torch.autograd.grad(entry, x, retain_graph=True)[0] for entry in free])
    assert torch.allclose(transform.log_abs_det_jacobian(x, y).sum(), torch.linalg.slogdet(jacobian).logabsdet)


def test_a_cache_inverts_what_rounding_has_lost():
    transform, x = D.TanhTransform().with_cache(), torch.tensor(30.0)
    assert transform.inv(transform(x)) is x and transform.inv.inv is transform


def test_transforms_are_equal_by_their_parameters():
    assert D.AffineTransform(1, 2) == D.AffineTransform(1, 2) != D.AffineTransform(1, 3)


@pytest.mark.parametrize(
    "constraint",
    [
        constraints.positive,
        constraints.less_than(-3),
        constraints.interval(4, 5),
        constraints.simplex,
        constraints.corr_cholesky,
        constraints.lower_cholesky,
        constraints.positive_definite,
        constraints.independent(constraints.unit_interval, 2),
        constraints.cat([constraints.positive, constraints.less_than(0)], -1, [1, 2]),
    ],
    ids=repr,
)
def test_transform_to_reaches_a_constraint_from_outside(constraint):
    x = torch.linspace(-2, 2, 9, dtype=torch.float64).view(3, 3)
    assert not constraint.check(x).all()
    assert constraint.check(D.transform_to(constraint)(x)).all()


def test_no_bijection_reaches_a_discrete_set():
    with pytest.raises(NotImplementedError, match="Boolean"):
        D.biject_to(constraints.boolean)
