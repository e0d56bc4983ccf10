"""Public ops, and forms of ops, that the database has no sample of."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ... import Data, host, torch
from .draw import F
from .tours import Tour, Tours

linalg = torch.linalg


def over_lists(t: Tour) -> None:
    b, shapes = t.b, [t.shape(empty=False) for _ in range(3)]
    xs, ys = (b.let(name, [t.dense(shape) for shape in shapes]) for name in ("xs", "ys"))
    b.do(torch._foreach_add_(ys, 1))
    numbers = [0.5, 2, -1.5]
    calls: dict[str, list[Any]] = {
        name: [()] for name in t.some(("abs", "exp", "sqrt", "neg", "sigmoid", "floor", "sign", "cos"), 3)
    }
    calls |= {name: [(ys,), (2,), (numbers,)] for name in ("add", "sub", "mul", "div", "maximum", "clamp_max", "pow")}
    calls |= {
        name: [(ys, ys), (ys, ys, 3), (ys, ys, numbers), (ys, ys, torch.tensor(numbers))]
        for name in ("addcmul", "addcdiv")
    }
    for name, forms in (calls | {"lerp": [(ys, 0.25), (ys, ys)]}).items():
        t.each(*(getattr(torch, f"_foreach_{name}")(xs, *form) for form in forms))
        with t.stop("inplace"):
            b.do(getattr(torch, f"_foreach_{name}_")(xs, *t.one_of(*forms)))
            t.see(xs)
    t.each(torch._foreach_norm(xs, t.one_of(1, 2, math.inf)), torch._foreach_max(xs), torch._foreach_pow(2, xs))
    t.each(torch._foreach_add(xs, ys, alpha=3), torch._foreach_mul(xs, torch.tensor(2.0)))
    t.refuses(torch._foreach_add(xs, ys[:2]), torch._foreach_add([], 1), torch._foreach_mul(xs, numbers[:2]))


def products(t: Tour) -> None:
    b, x, y = t.b, t.b.let("x", t.weight(8, 8)), t.b.let("y", t.weight(8, 8))
    stack, ends = b.let("stack", t.weight(2, 8, 8)), b.let("ends", Data.of([4, 8], "int32"))
    grouped = [F.grouped_mm(*pair, offs=ends) for pair in ((x, stack), (stack, y), (x, y))]
    t.each_with_gradients([x, y, stack], *grouped, F.grouped_mm(stack, stack))
    t.refuses(F.grouped_mm(x, stack), F.grouped_mm(stack, stack, offs=ends), F.grouped_mm(x, stack, offs=ends.long()))
    t.refuses(
        F.grouped_mm(x[0], stack, offs=ends), F.grouped_mm(x, stack, offs=ends[:1]), F.grouped_mm(stack, stack[:1])
    )
    t.refuses(F.grouped_mm(stack.double(), stack.double()), F.grouped_mm(stack, stack, bias=x[:2].detach()))
    t.each_with_gradients([x, y], torch.addmm(2, x, 3, x, y), torch.addmm(2, x, x, y), x.addmm(2, 3, x, y))
    t.each_with_gradients([x, y], torch.tensordot(x, y, torch.tensor([[0], [1]])), torch.einsum(x, [0, 1], y, [..., 1]))
    t.each_with_gradients([x], torch.conv_tbc(x.view(8, 2, 4), y.view(2, 4, 8), y[0], 1))
    t.refuses(*(torch.einsum(equation, x, y) for equation in ("i1,jk", "ij", "ijk,jk", "ij,jk->ii", "ij,jk->l")))
    t.refuses(torch.einsum(x, [0, 52]), torch.einsum("ij"), torch.tensordot(x, y, ([0, 1], [0])), linalg.multi_dot([x]))
    t.refuses(
        torch.mm(x, y, out_dtype=torch.float64),
        torch.bmm(stack, stack, out_dtype=torch.float64),
        torch.chain_matmul(x, y[0]),
    )


def factorizations(t: Tour) -> None:
    b = t.b
    x = b.let("x", Data.of(t.rng.normal(size=(3, 3)) + np.diag([4, 5, 6]), "float64", requires_grad=True))
    tall = b.let("tall", Data.of(t.rng.normal(size=(200, 3)), "float64", requires_grad=True))
    singular = b.let("singular", Data.of([[1, 2, 0], [2, 4, 0], [0, 1, t.one_of(1, 3)]], "float64"))
    t.each_with_gradients([x], torch.nuclear_norm(x), torch.nuclear_norm(x, (0, 1)), torch.frobenius_norm(x, (0, 1)))
    t.each_with_gradients([x], linalg.cond(x, "nuc"), torch.slogdet(x)[1])
    t.each(*(linalg.cond(x, order) for order in ("fro", 1, -math.inf)))
    t.each_with_gradients([x], linalg.pinv(x, 1e-9), torch.adjoint(x))
    t.each_with_gradients([tall], linalg.lstsq(tall, tall.sin()[:, :2], driver=t.one_of("gelsd", "gelss"))[0])
    t.each(linalg.matrix_rank(singular, 1e-6), linalg.cond(singular, 1), torch.svd(x.detach(), compute_uv=False))
    t.refuses(
        linalg.inv(singular), linalg.cholesky(-x), linalg.solve(singular.expand(2, 3, 3), x), linalg.eig(x * math.nan)
    )
    t.refuses(linalg.lu_factor(x, pivot=False), linalg.solve(x, x[0], left=False))
    t.refuses(
        linalg.qr(x, "r")[1].sum().backward(),
        linalg.svd(x, driver="gesvd"),
        linalg.svd(x * (1 + 1j))[0].imag.sum().backward(),
    )
    t.refuses(torch.lobpcg(x, k=2), torch.pca_lowrank(x, q=4), linalg.pinv(x, rtol=torch.tensor(1j)))


def layers(t: Tour) -> None:
    b, x, y, image = (
        t.b,
        t.b.let("x", t.weight(3, 4)),
        t.b.let("y", t.weight(3, 4)),
        t.b.let("image", t.weight(2, 2, 5, 5)),
    )
    weight, places = b.let("weight", t.dense((3, 4))) + 1, b.let("places", Data.of(t.rng.integers(3, size=5)))
    for loss in (F.mse_loss, F.l1_loss, F.huber_loss):
        t.each_with_gradients([x, y], *(loss(x, y, reduction=how, weight=weight) for how in ("none", "mean", "sum")))
        t.refuses(loss(x, y, weight=weight[0]))
    old: list[dict[str, Any]] = [
        {"size_average": False},
        {"reduce": False},
        {"size_average": True, "reduce": True},
        {"reduction": "elementwise_mean"},
    ]
    t.each(*(t.one_of(F.mse_loss, F.l1_loss, F.soft_margin_loss)(x, y.detach(), **options) for options in old))
    t.each_with_gradients(
        [x],
        F.gaussian_nll_loss(x, y, 0.5),
        *(torch.native_dropout(x, p, on)[0] for p, on in ((0.3, True), (0.3, False), (1, True))),
    )
    t.each(torch.alpha_dropout(x, 0.3, True), torch.feature_alpha_dropout_(image.detach(), 0.3, True))
    t.each(
        F.max_pool2d_with_indices(image, 2), F.adaptive_max_pool2d_with_indices(image, 2), torch.max_pool2d(image, 2)
    )
    t.each(F.lp_pool2d(image, math.inf, 2), torch.batch_norm_update_stats(image.detach(), None, None, 0.1))
    offsets = torch.tensor([0, 2])
    t.each(
        torch.embedding_bag(x, places, offsets)[0],
        F.embedding_bag(x, places, offsets),
        torch.embedding_renorm_(x.detach(), places, 0.5, 2),
    )
    t.each_with_gradients(
        [x], F.embedding(places, x, padding_idx=1, sparse=True), torch.gather(x, 1, places[None], sparse_grad=True)
    )
    t.each_with_gradients([x], F.embedding_bag(places, x, offsets, mode=t.one_of("sum", "mean"), sparse=True))
    for backend in (torch.nn.attention.SDPBackend.MATH, [torch.nn.attention.SDPBackend.FLASH_ATTENTION]):
        with t.stop(), b.within(torch.nn.attention.sdpa_kernel(backend)):
            t.see(F.scaled_dot_product_attention(image, image, image))
    attend = F.scaled_dot_product_attention
    t.refuses(
        attend(x[0], x[0], x[0]),
        attend(x, x, x, places[:3]),
        attend(image.repeat(1, 2, 1, 1)[:, :3], image, image, enable_gqa=True),
    )
    t.refuses(F.interpolate(image), F.interpolate(image, 2, 2), F.interpolate(image, 2, align_corners=True))
    t.refuses(
        F.interpolate(image, 2, antialias=True),
        F.interpolate(image, 2, recompute_scale_factor=True),
        F.one_hot(places[:0]),
    )
    t.refuses(F.fractional_max_pool2d(image, 2), F.group_norm(x[:1, :, None], 4), F.instance_norm(x[:, :, None]))


def others(t: Tour) -> None:
    b, x, count = t.b, t.b.let("x", t.weight(3, 4)), t.one_of(4, 5, 8, 9)
    t.each(
        torch.fft.fftfreq(count, 0.5),
        torch.fft.rfftfreq(count, dtype=torch.float64),
        torch.kaiser_window(count, t.chance(), 5.0),
    )
    t.each_with_gradients(
        [x],
        torch.special.zeta(2.5, x.abs() + 1),
        torch.igamma(torch.tensor(1.5), x.abs() + 1),
        torch.igammac(torch.tensor(1.5), x.abs() + 1),
    )
    t.each(
        torch.view_copy(x.detach(), torch.int32),
        torch.block_diag(),
        x.unsafe_split_with_sizes([1, 2]),
        torch.slice_inverse(x[1:], x, 0, 1),
    )
    t.each(torch.dequantize(x.detach()), torch.quantize_per_tensor_dynamic(x.detach(), torch.float16, False))
    t.refuses(
        torch.fft.fftfreq(-1), torch.fft.rfftfreq(4, dtype=torch.int64), x.unique().sum().backward(), torch.isin(1, 2)
    )
    t.refuses(torch.broadcast_shapes((-1,), (2,)), torch.trapezoid(x, x, dx=1), torch.take(x[:0], torch.tensor([0])))
    t.refuses(
        torch.masked_scatter(x, x == x, x[0]), torch.histogram(x, x[0], range=(0, 1)), torch.histc(x.detach(), 2, 1, 0)
    )
    signal, window = b.let("signal", t.dense((16,))), b.let("window", torch.hann_window(8))
    spectrum = b.let("spectrum", torch.stft(signal, 8, window=window, return_complex=True))
    t.refuses(
        torch.stft(signal, 8),
        torch.stft(signal * 1j, 8, onesided=True),
        torch.stft(signal, 8, align_to_window=True, return_complex=True),
    )
    t.refuses(
        torch.istft(spectrum[1:], 8),
        torch.istft(spectrum, 8, return_complex=True),
        torch.istft(spectrum, 8, window=window * 0),
    )
    t.each(torch.istft(spectrum, 8, window=window, length=t.one_of(10, 30)))
    t.each(*(torch.testing.assert_allclose(x, other) for other in (x + 1e-7, x.tolist())))
    close, sparse = torch.testing.assert_close, x.detach().to_sparse()
    t.each(close(sparse, x, check_layout=False), close(1, 1.0, check_dtype=False), close(True, True), close(None, None))
    t.refuses(
        torch.testing.assert_allclose(x, x + 1),
        close({"a": 1}, {"b": 1}),
        close([1], [1, 2]),
        close(1, 1.0),
        close(x[0, 0], x[0, 0] + 1),
    )
    make = host.functools.partial(torch.testing.make_tensor, 2, device="cpu")
    t.refuses(make(dtype=torch.int64, requires_grad=True), make(dtype=torch.float32, low=1, high=0))
    t.refuses(make(dtype=torch.float32, noncontiguous=True, memory_format=torch.contiguous_format))


TOURS: Tours = {
    "_foreach_add/tour": over_lists,
    "nn.functional.grouped_mm/tour": products,
    "linalg/tour": factorizations,
    "nn.functional/tour": layers,
    "fft.fftfreq/tour": others,
}
