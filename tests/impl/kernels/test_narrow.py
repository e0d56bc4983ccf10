"""The kernels that read and write float16 and bfloat16 as they lie. Each must round a float32 result once."""

import itertools

import numpy as np
import pytest

import torchtwin as torch
import torchtwin.nn.functional as F

pytestmark = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bfloat16", "float16"])


def assert_rounded_once(got, exact, dtype, noise=1e-5):
    """Within half a unit in the last place of `exact`, beside `noise` times its largest element."""
    exact = exact.detach().double().numpy()
    slack = noise * np.abs(exact).max(initial=0) + 1e-7
    np.testing.assert_allclose(got, exact, rtol=torch.finfo(dtype).eps * 0.501, atol=slack)


def every_value(dtype):
    return torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)


def layouts(normal, rows, columns, dtype):
    yield normal(rows, columns).to(dtype)
    yield normal(columns, rows).to(dtype).t()
    yield normal(rows, 2 * columns).to(dtype)[:, ::2]
    yield normal(rows, columns + 3).to(dtype)[:, 1:-2]


# Between them these reach each method, both orientations, odd pairs, and a ragged edge of each kind of block.
SHAPES = [(1, 1, 1), (2, 3, 4), (7, 17, 5), (1, 301, 201), (300, 1, 200), (3, 70, 133), (7, 530, 130), (13, 70, 601)]
SHAPES += [(11, 40, 801), (20, 1100, 700)]
SHAPES += [(33, 333, 90), (131, 97, 1), (200, 40, 77), (70, 130, 4200), (9, 20, 9001), (1, 1, 70_000), (4, 5, 0)]


@pytest.mark.parametrize(("m", "n", "k"), SHAPES)
def test_product_is_right_at_any_strides(m, n, k, dtype, normal, on_any_threads):
    bias, addend = normal(n).to(dtype), normal(m, n).to(dtype)
    for a, b in itertools.product(layouts(normal, m, k, dtype), layouts(normal, k, n, dtype)):

        def run(a=a, b=b):
            return [x.float() for x in (a @ b, torch.addmm(bias, a, b), torch.addmm(addend, a, b, beta=2, alpha=-0.3))]

        exact = a.double() @ b.double()
        for got, wanted in zip(on_any_threads(run), (exact, exact + bias, 2 * addend.double() - 0.3 * exact)):
            assert_rounded_once(got, wanted, dtype)


def test_a_nan_beside_an_odd_row_is_not_read(dtype):
    a, b = (torch.full((40, 34), torch.nan, dtype=dtype) for _ in range(2))
    a[:, :33] = b[:, :33] = 1
    assert (a[:, :33] @ b[:, :33].t() == 33).all()
    assert (a[:2, :33].repeat(1, 4)[:, :131] @ b[:, :33].repeat(1, 4)[:, :131].t() == 131).all()


def test_small_products_and_attention_keep_subnormals(dtype):
    tiny = torch.finfo(dtype).smallest_normal / 4
    assert (torch.full((8, 8), tiny, dtype=dtype) @ torch.ones(8, 8, dtype=dtype) == 8 * tiny).all()
    zeros = torch.zeros(1, 1, 32, 16, dtype=dtype)
    assert (F.scaled_dot_product_attention(zeros, zeros, zeros + tiny) == tiny).all()


def test_products_hold_no_widened_copy(dtype):
    x, weight = torch.ones(4, 1024, dtype=dtype), torch.ones(2048, 1024, dtype=dtype)
    with torch.memory.track() as tracked:
        F.linear(x, weight), weight.softmax(1), weight.sum(0), F.layer_norm(weight, (1024,)), weight.cumsum(1)
    assert tracked.peak_bytes < 3.1 * weight.nbytes


def test_a_histogram_holds_no_copy_and_counts_every_slab(dtype):
    x = (torch.arange(2**21) % 4096).clamp(max=4).to(dtype)
    with torch.memory.track() as tracked:
        counts = x.histc(4, 0, 3)
    assert counts.tolist() == [512] * 4
    assert tracked.peak_bytes < x.nbytes


def test_draws_hold_no_copy_and_round_those_of_float32(dtype):
    x, blocks = torch.empty(2**20 + 5, dtype=dtype), torch.empty(2**20)
    torch.manual_seed(0)
    with torch.memory.track() as tracked:
        x.normal_()
    assert tracked.peak_bytes < x.nbytes
    torch.manual_seed(0)
    # A ragged end is overwritten by one more block of 16.
    assert torch.equal(x, torch.cat([blocks.normal_()[:-11], torch.randn(16)]).to(dtype))


# Batch, channels in and out, side, kernel, stride, dilation, groups.
CONVOLUTIONS = [(2, 3, 20, 17, 7, 2, 1, 1), (1, 33, 70, 9, 3, 1, 1, 1), (3, 128, 130, 8, 3, 2, 1, 1)]
CONVOLUTIONS += [(2, 16, 16, 11, 2, 1, 2, 1), (2, 17, 9, 15, 1, 1, 1, 1), (2, 40, 24, 5, 1, 1, 1, 1)]
CONVOLUTIONS += [(2, 20, 20, 9, 3, 1, 1, 20), (5, 4, 6, 9, 3, 2, 1, 2), (1, 800, 16, 3, 3, 1, 1, 1)]
CONVOLUTIONS += [(2, 64, 64, 16, 3, 1, 1, 1), (3, 12, 27, 6, 3, 1, 1, 3), (3, 10, 18, 7, 3, 2, 1, 2)]
CONVOLUTIONS += [(1, 4, 140, 5, 2, 1, 1, 2), (1, 18, 18, 15, 3, 2, 1, 18), (1, 18, 18, 14, 3, 2, 1, 18)]
CONVOLUTIONS += [(1, 12, 12, 9, 5, 1, 1, 12), (1, 12, 12, 7, 7, 1, 1, 12), (5, 8, 8, 150, 1, 1, 1, 1)]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["first", "last"])
@pytest.mark.parametrize("shape", CONVOLUTIONS, ids=str)
def test_convolution_and_its_gradients(shape, layout, dtype, normal, on_any_threads):
    batch, inputs, outputs, side, kernel, stride, dilation, groups = shape
    x, weight = normal(batch, inputs, side, side), normal(outputs, inputs // groups, kernel, kernel)
    operands = [x.to(dtype, memory_format=layout), weight.to(dtype, memory_format=layout), normal(outputs).to(dtype)]

    def run(working):
        leaves = [t.to(working).detach().requires_grad_() for t in operands]
        y = F.conv2d(*leaves, stride, kernel // 2, dilation, groups)
        upstream = (torch.arange(y.numel()) % 7 - 3).view(y.shape).to(working)
        return [t.double() for t in (y, *torch.autograd.grad(y, leaves, upstream))]

    for got, wanted in zip(on_any_threads(lambda: run(dtype)), run(torch.float64)):
        assert_rounded_once(got, wanted, dtype)


@pytest.mark.parametrize("convolve", [F.conv3d, F.conv_transpose3d])
def test_convolution_of_volumes_with_odd_channels(convolve, dtype, normal, on_any_threads):
    operands = [t.to(dtype) for t in (normal(3, 9, 5, 6, 7), normal(9, 9, 3, 2, 3), normal(9))]
    (got,) = on_any_threads(lambda: [convolve(*operands, 2, 1).float()])
    assert_rounded_once(got, convolve(*(t.double() for t in operands), 2, 1), dtype)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["first", "last"])
def test_an_infinity_spoils_only_the_windows_that_hold_it(layout, dtype):
    x, weight = torch.ones(1, 3, 4, 20, dtype=dtype), torch.ones(8, 3, 2, 2, dtype=dtype)
    x[0, 0, 1, 8] = torch.inf
    y = F.conv2d(x.contiguous(memory_format=layout), weight.contiguous(memory_format=layout), stride=2)
    assert y[0, 5].tolist() == [[12] * 4 + [torch.inf] + [12] * 5, [12] * 10]


@pytest.mark.parametrize("shape", [(64, 48), (49, 130), (131, 9), (9, 33)])
def test_a_transposing_copy_keeps_every_bit(shape, dtype):
    bits = (torch.arange(shape[0] * shape[1]) * 40503).to(torch.int16).view(shape)
    np.testing.assert_array_equal(bits.view(dtype).t().contiguous().view(torch.int16).numpy(), bits.numpy().T)


@pytest.mark.parametrize("masking", ["none", "causal", "mask"])
@pytest.mark.parametrize(("queries", "keys", "size"), [(1, 37, 20), (5, 130, 64), (71, 71, 7), (131, 211, 32)])
def test_attention_with_shared_heads(queries, keys, size, masking, dtype, normal, on_any_threads):
    inputs = [normal(2, n, heads, size).transpose(1, 2).to(dtype) for n, heads in [(queries, 4), (keys, 2), (keys, 2)]]
    mask = normal(2, 1, queries, keys) > 0 if masking == "mask" else None
    upstream = normal(2, 4, queries, size).to(dtype)

    def run(working):
        def attend(operands):
            return F.scaled_dot_product_attention(*operands, mask, is_causal=masking == "causal", enable_gqa=True)

        leaves = [x.to(working).detach().requires_grad_() for x in inputs]
        gradients = torch.autograd.grad(attend(leaves), leaves, upstream.to(working))
        return [x.double() for x in (attend([x.detach() for x in leaves]), *gradients)]

    # The weights are rounded too, and so are the gradients of each head before shared ones are summed.
    for got, wanted in zip(on_any_threads(lambda: run(dtype)), run(torch.float64)):
        assert_rounded_once(got, wanted, dtype, noise=torch.finfo(dtype).eps / 2)


UNARY = ["neg", "abs", "sqrt", "rsqrt", "exp", "tanh", "relu", "sigmoid", "square"]


@pytest.mark.parametrize("function", [*(getattr(torch, name) for name in UNARY), F.silu, F.gelu])
def test_unary_ops_round_float32_for_every_value(function, dtype):
    x = every_value(dtype)[:-3]
    np.testing.assert_array_equal(function(x).float().numpy(), function(x.float()).to(dtype).float().numpy())


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "maximum", "minimum"])
def test_binary_ops_round_float32_however_they_broadcast(name, dtype):
    function, x = getattr(torch, name), every_value(dtype).view(256, 256)
    shuffled = x.flatten()[torch.arange(2**16) * 40503 % 2**16].view(256, 256)
    for other in (shuffled, shuffled[7], shuffled[:, 7:8], shuffled[5, 9], shuffled.t()):
        for a, b in ((x, other), (other, x)):
            wanted = function(a.float(), b.float()).to(dtype)
            np.testing.assert_array_equal(function(a, b).float().numpy(), wanted.float().numpy())
    short = x.view(-1, 64)
    for other in (short[700], short[:, 7:8]):
        wanted = function(short.float(), other.float()).to(dtype)
        np.testing.assert_array_equal(function(short, other).float().numpy(), wanted.float().numpy())


def test_a_nan_with_any_digits_stays_a_nan(dtype):
    nan = torch.tensor(2**31 - 1, dtype=torch.int32).view(torch.float32)
    assert (torch.ones(100, dtype=dtype) * nan).isnan().all()


def test_a_factor_that_is_a_number_keeps_its_float32_digits(dtype, normal):
    x = normal(1000).to(dtype)
    assert torch.equal(x * 1.001, (x.float() * 1.001).to(dtype))


ALONG = {
    "sum": lambda x, dim: x.sum(dim),
    "mean": lambda x, dim: x.mean(dim),
    "norm": lambda x, dim: x.norm(dim=dim),
    "cumsum": lambda x, dim: x.cumsum(dim),
    "softmax": lambda x, dim: x.softmax(dim),
}


@pytest.mark.parametrize("shape", [(3, 5), (70, 3), (37, 300), (2, 9000), (1100, 19)])
@pytest.mark.parametrize("name", ALONG)
def test_ops_along_a_dimension(name, shape, dtype, normal, on_any_threads):
    x = normal(*shape).to(dtype)
    for dim in (0, 1):
        (got,) = on_any_threads(lambda dim=dim: [ALONG[name](x, dim).float()])
        assert_rounded_once(got, ALONG[name](x.double(), dim), dtype)


NORMS = {
    "layer": lambda x, w: F.layer_norm(x.movedim(1, -1), w.shape, w, w),
    "rms": lambda x, w: F.rms_norm(x.movedim(1, -1), w.shape, w, 1e-5),
    "batch": lambda x, w: F.batch_norm(x, None, None, w, None, True),
    "group": lambda x, w: F.group_norm(x, 5, w),
}


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["first", "last"])
@pytest.mark.parametrize("name", NORMS)
def test_norms_and_their_gradients(name, layout, dtype, normal, on_any_threads):
    x, weight = normal(3, 35, 7, 9).contiguous(memory_format=layout).to(dtype), normal(35).to(dtype)

    def run(working):
        leaf = x.to(working).detach().requires_grad_()
        y = NORMS[name](leaf, weight.to(working))
        upstream = (torch.arange(y.numel()) % 11 - 5).view(y.shape).to(working)
        return [t.double() for t in (y, *torch.autograd.grad(y, leaf, upstream))]

    for got, wanted in zip(on_any_threads(lambda: run(dtype)), run(torch.float64)):
        assert_rounded_once(got, wanted, dtype)
