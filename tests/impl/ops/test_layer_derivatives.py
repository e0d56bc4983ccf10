"""First and second derivatives of the products and layers, against central differences."""

import numpy as np
import pytest

import torchtwin as torch
import torchtwin.nn.functional as F

LABELS = torch.tensor([2, 0, -100])
STATISTICS = torch.tensor([0.5, 2.0, 1.0], dtype=torch.float64)

# An op and the shapes of its arguments.
POLYNOMIAL = {
    "matmul_broadcast": (torch.matmul, (2, 1, 2, 3), (3, 3, 2)),
    "matmul_folded": (torch.matmul, (2, 2, 3), (3, 2)),
    "matmul_transposed": (lambda a, b: a @ b.t(), (2, 3), (4, 3)),
    "matmul_vector_left": (torch.matmul, (3,), (2, 3, 2)),
    "matmul_vector_right": (torch.matmul, (2, 2, 3), (3,)),
    "vdot": (torch.vdot, (3,), (3,)),
    "addmm": (lambda *x: torch.addmm(*x, beta=0.5, alpha=-2), (2, 1), (2, 3), (3, 4)),
    "addbmm": (torch.addbmm, (2,), (2, 3, 4), (2, 4, 2)),
    "addr": (lambda *x: torch.addr(*x, beta=2, alpha=3), (3,), (2,), (3,)),
    "linear": (F.linear, (2, 2, 3), (4, 3), (4,)),
    "kron": (torch.kron, (2, 2), (3,)),
    "conv2d": (lambda *x: F.conv2d(*x, 2, 1, 1, 2), (2, 2, 4, 5), (4, 1, 2, 3), (4,)),
    "conv1d_same": (lambda *x: F.conv1d(*x, padding="same"), (2, 5), (3, 2, 4)),
    "conv_transpose2d": (lambda *x: F.conv_transpose2d(*x, 2, 1, 1), (1, 2, 3, 2), (2, 3, 3, 2), (3,)),
    "unfold": (lambda x: F.unfold(x, (2, 3), 1, 1, 2), (2, 4, 4)),
    "fold": (lambda x: F.fold(x, (4, 3), (3, 2)), (2, 6, 4)),
}
REAL = {
    "bilinear": (F.bilinear, (2, 3), (2, 2), (4, 3, 2), (4,)),
    "softmax": (lambda x: x.softmax(0), (3, 2)),
    "log_softmax": (lambda x: x.log_softmax(1), (3, 2)),
    "cross_entropy": (lambda x: F.cross_entropy(x, LABELS, STATISTICS, label_smoothing=0.1), (3, 3)),
    "cross_entropy_soft": (F.cross_entropy, (2, 3, 2), (2, 3, 2), (3,)),
    "max_pool": (lambda x: F.max_pool2d(x, 3, 1, 1), (2, 4, 3)),
    "avg_pool": (lambda x: F.avg_pool3d(x, 2, ceil_mode=True), (1, 3, 3, 4)),
    "adaptive_avg_pool": (lambda x: F.adaptive_avg_pool2d(x, (3, 2)), (2, 4, 5)),
    "lp_pool": (lambda x: F.lp_pool1d(x, 2, 2), (2, 6)),
    "unpool": (lambda x: F.max_unpool1d(*F.max_pool1d(x, 2, return_indices=True), 2), (2, 6)),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (2, 3), w, b), (2, 2, 3), (2, 3), (2, 3)),
    "rms_norm": (lambda x, w: F.rms_norm(x, (3,), w), (2, 3), (3,)),
    "batch_norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), (2, 3, 2), (3,), (3,)),
    "batch_norm_fixed": (lambda x, w, b: F.batch_norm(x, STATISTICS, STATISTICS, w, b), (2, 3), (3,), (3,)),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), (2, 4, 2), (4,), (4,)),
    "instance_norm": (F.instance_norm, (2, 2, 4)),
    "local_response_norm": (lambda x: F.local_response_norm(x, 2, 0.5), (1, 4, 2)),
    "attention": (lambda *x: F.scaled_dot_product_attention(*x, is_causal=True), (2, 3, 2), (1, 4, 2), (2, 4, 3)),
    "attention_learned_mask": (F.scaled_dot_product_attention, (3, 2), (4, 2), (4, 3), (3, 4)),
}
CASES = [(name, False) for name in {**POLYNOMIAL, **REAL}] + [(name, True) for name in POLYNOMIAL]


def inner_product(first, second):
    products = (a.conj() * b for a, b in zip(first, second))
    return sum((p.real if p.is_complex() else p).sum() for p in products)


@pytest.mark.parametrize(("name", "is_complex"), CASES)
def test_derivatives_match_differences(name, is_complex):
    function, *shapes = {**POLYNOMIAL, **REAL}[name]
    random = np.random.default_rng(0)

    def draw(shape):
        values = random.standard_normal(shape) + (1j * random.standard_normal(shape) if is_complex else 0)
        return torch.from_numpy(np.asarray(values))

    point, direction, probe = ([draw(shape) for shape in shapes] for _ in range(3))
    offset = draw(tuple(function(*point).shape))

    # A square makes the upstream gradient depend on the inputs too.
    def loss(inputs):
        shifted = function(*inputs) + offset
        return inner_product([shifted], [shifted])

    def slope(inputs, create_graph=False):
        return inner_product(torch.autograd.grad(loss(inputs), inputs, create_graph=create_graph), probe)

    def moved(step):
        return [(x + step * d).requires_grad_() for x, d in zip(point, direction)]

    for scalar, recorded in ((loss, loss), (slope, lambda inputs: slope(inputs, True))):
        inputs = moved(0)
        analytic = inner_product(torch.autograd.grad(recorded(inputs), inputs), direction).item()
        numeric = (scalar(moved(1e-6)).item() - scalar(moved(-1e-6)).item()) / 2e-6
        assert analytic == pytest.approx(numeric, rel=1e-5, abs=1e-6)
