"""Samplers. The expected values are PyTorch's, from the same seed."""

import pytest
import scipy.special

import torchtwin as torch
import torchtwin.nn.functional as F

# A draw, its values, and the integer drawn next, which shows that it used up just as much of the stream.
DRAWS = [
    (lambda: torch.rand(3), [0.7576316, 0.2793109, 0.4030693], 368),
    (lambda: torch.rand(3, dtype=torch.bfloat16), [0.7578125, 0.2792969, 0.4023438], 368),
    (lambda: torch.empty(3).uniform_(2, 5), [4.272895, 2.837933, 3.209208], 368),
    (lambda: torch.empty(2, 2).t().uniform_(), [0.7576316, 0.4030693, 0.2793109, 0.7346845], 263),
    (lambda: torch.randn(3), [0.6613522, 0.2669241, 0.06167726], 759),
    (lambda: torch.randn(17)[:3], [-1.525596, -1.160761, 0.6995424], 703),
    (lambda: torch.randn(17, dtype=torch.float64)[:3], [-0.3112896, 0.3739858, 0.5739008], 481),
    (lambda: torch.randn(17, dtype=torch.float16)[:3], [-1.525391, -0.6967773, -1.161133], 487),
    (lambda: torch.empty(40)[::2].normal_()[:3], [0.6613522, 0.2669241, 0.06167726], 725),
    (
        lambda: torch.view_as_real(torch.randn(2, dtype=torch.complex64)),
        [0.4676466, 0.1887438, 0.04361241, 0.4393377],
        759,
    ),
    (
        lambda: torch.normal(torch.tensor([1.0, 9.0]), torch.tensor([[1.0], [3.0]])),
        [1.661352, 9.266924, 1.185032, 10.86395],
        759,
    ),
    (lambda: torch.randint(-5, 1000, (3,)), [920, 294, 229], 368),
    (lambda: torch.randint(2**28, (2,)), [256344299, 247206984], 263),
    (lambda: torch.randint(3000, (3,), dtype=torch.float16), [705.0, 2292.0, 2012.0], 368),
    (lambda: torch.empty(3, dtype=torch.int8).random_(), [37, 107, 12], 368),
    (lambda: torch.randperm(7), [0, 6, 1, 3, 5, 2, 4], 491),
    (lambda: torch.bernoulli(torch.full((6,), 0.5)), [0.0, 1.0, 1.0, 0.0, 1.0, 0.0], 491),
    (lambda: torch.empty(3).exponential_(2), [0.03149827, 0.1271588, 0.1334514], 491),
    (lambda: torch.empty(3).cauchy_(), [-5.149549, -1.174173, -1.104184], 491),
    (lambda: torch.empty(3).log_normal_(), [10.20323, 4.635983, 3.075153], 759),
    (lambda: torch.empty(3).geometric_(0.2), [13.0, 7.0, 7.0], 491),
    (lambda: torch.poisson(torch.tensor([0.0, 5.0, 50.0, 900.0])), [0.0, 2.0, 42.0, 857.0], 13),
    (lambda: torch.binomial(torch.tensor([5.0, 100.0, 100.0]), torch.tensor([0.3, 0.3, 0.8])), [0.0, 26.0, 84.0], 248),
    (lambda: torch._standard_gamma(torch.tensor([0.5, 2.0])), [1.143342, 2.782055], 248),
    (lambda: torch._sample_dirichlet(torch.tensor([0.5, 2.0])), [0.2912678, 0.7087322], 248),
    (lambda: torch.multinomial(torch.ones(5), 3), [0, 3, 1], 248),
    (lambda: torch.multinomial(torch.ones(5), 3, replacement=True), [0, 1, 1], 491),
    (lambda: F.dropout(torch.ones(8)), [2.0, 2.0, 2.0, 2.0, 0.0, 2.0, 2.0, 0.0], 302),
    (lambda: F.dropout(torch.ones(2, 3).t()), [2.0, 2.0, 2.0, 0.0, 2.0, 2.0], 516),
    (lambda: F.dropout1d(torch.ones(4, 2), 0.8), [5.0, 5.0, 0.0, 0.0, 0.0, 0.0, 5.0, 5.0], 759),
    (lambda: F.alpha_dropout(torch.ones(4), 0.8, training=True), [2.887564, -0.4219129, -0.4219129, 2.887564], 759),
    (lambda: F.rrelu(torch.tensor([-1.0, 1.0, -1.0]), training=True), [-0.1377194, 1.0, -0.1717822], 263),
    (lambda: F.gumbel_softmax(torch.zeros(3)), [0.6739743, 0.1669489, 0.1590768], 491),
]


@pytest.mark.filterwarnings("ignore:.*skips integers")
@pytest.mark.parametrize(("draw", "values", "following"), DRAWS)
def test_a_sampler_follows_pytorchs_stream(draw, values, following):
    torch.manual_seed(1)
    assert draw().flatten().tolist() == pytest.approx(values, rel=2e-6 if isinstance(values[0], float) else 0)
    assert torch.randint(1000, ()).item() == following


@pytest.mark.parametrize(("count", "total", "following"), [(7e6, 1050050827, 94), (5e9, 750000812800, 577)])
def test_a_float32_binomial_rounds_large_counts_as_pytorch_does(count, total, following):
    torch.manual_seed(1)
    assert torch.binomial(torch.full((500,), count), torch.full((500,), 0.3)).double().sum().item() == total
    assert torch.randint(1000, ()).item() == following


def test_a_narrow_uniform_never_reaches_its_end():
    torch.manual_seed(0)
    assert torch.rand(20_000, dtype=torch.bfloat16).max().item() < 1


def test_a_conjugate_view_reads_back_what_was_drawn():
    plain, conjugate = torch.zeros(3, dtype=torch.complex64), torch.zeros(3, dtype=torch.complex64).conj()
    assert (
        conjugate.normal_(generator=torch.Generator()).tolist() == plain.normal_(generator=torch.Generator()).tolist()
    )


def test_a_truncated_normal_draws_as_the_tensors_own_layout_does():
    torch.manual_seed(285)
    assert torch.nn.init.trunc_normal_(torch.zeros(5, 14)[:, ::2])[0, 0].item() == pytest.approx(1.6856195)


def test_normals_do_not_depend_on_the_number_of_threads():
    before, draws = torch.get_num_threads(), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        draws.append(torch.randn(100_003, generator=torch.Generator()))
    torch.set_num_threads(before)
    assert torch.equal(*draws)


@pytest.mark.parametrize(
    ("fill", "message"),
    [
        (lambda x: x.uniform_(2, 1), "above its end"),
        (lambda x: x.uniform_(0, 1e39), "does not fit"),
        (lambda x: x.normal_(0, -1), "must not be negative"),
        (lambda x: x.bernoulli_(1.5), "from 0 to 1"),
        (lambda x: x.bernoulli_(torch.tensor([0.5, 2.0])), "from 0 to 1"),
        (lambda x: x.random_(3, 3), "is empty"),
        (lambda x: x[:1].expand(2).exponential_(), "several places"),
        (lambda x: torch.multinomial(x - 7, 1), "all zero"),
        (lambda x: torch.multinomial(x, 3), "without replacement"),
        (lambda x: torch.poisson(-x), "must not be negative"),
    ],
)
def test_a_refused_draw_leaves_the_tensor_and_the_stream(fill, message):
    x, state = torch.full((2,), 7.0), torch.get_rng_state()
    with pytest.raises(RuntimeError, match=message):
        fill(x)
    assert x.tolist() == [7, 7]
    assert torch.equal(torch.get_rng_state(), state)


def test_randint_does_not_take_its_bound_for_a_size():
    with pytest.raises(TypeError, match="size"):
        torch.randint(1, 10)


def test_dropout_passes_gradients_through_what_it_kept():
    x = torch.ones(50, requires_grad=True)
    hidden = x * 1
    assert F.dropout(hidden, 0.25, inplace=True) is hidden
    hidden.sum().backward()
    assert x.grad.tolist() == hidden.tolist()
    assert F.dropout(x, training=False) is x


@pytest.mark.parametrize("shape", [0.05, 1.0, 7.5, 300.0])
@pytest.mark.parametrize("quantile", [0.01, 0.5, 0.99])
def test_sample_gradients_keep_the_quantile(shape, quantile):
    def slope(inverse):
        return (inverse(shape * (1 + 1e-6)) - inverse(shape * (1 - 1e-6))) / (2e-6 * shape)

    def gamma(a):
        return scipy.special.gammaincinv(a, quantile)

    def beta(a):
        return scipy.special.betaincinv(a, 2.5, quantile)

    a, x, y = torch.tensor([shape, gamma(shape), beta(shape)], dtype=torch.float64)
    assert torch._standard_gamma_grad(a, x).item() == pytest.approx(slope(gamma), rel=1e-5, abs=0)
    assert (torch._dirichlet_grad(y, a, a + 2.5) * (1 - y)).item() == pytest.approx(slope(beta), rel=1e-5, abs=0)
