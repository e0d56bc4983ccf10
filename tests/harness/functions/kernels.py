"""Kernels as people write them, each as (reference, candidate, args). Every one is right on its example."""

import math
import os

import torch
import torch.nn.functional as F

WRONG, SOUND = {}, {}


def wrong(kernel):
    WRONG[kernel.__name__] = kernel
    return kernel


def sound(kernel):
    SOUND[kernel.__name__] = kernel
    return kernel


def softmax(x):
    return x.softmax(-1)


def row_sum(x):
    return x.sum(-1)


def layer_norm(x, weight, bias):
    return F.layer_norm(x, x.shape[-1:], weight, bias)


def rms_norm(x, weight):
    return F.rms_norm(x, x.shape[-1:], weight, 1e-6)


def attention(q, k, v, mask):
    return F.scaled_dot_product_attention(q, k, v, mask)


def swiglu(gate, up):
    return F.silu(gate) * up


def norm_inputs():
    return torch.randn(4, 64), torch.randn(64), torch.randn(64)


def attention_inputs():
    return *torch.randn(3, 2, 3, 8, 16).clone().unbind(), torch.ones(8, 8, dtype=torch.bool).tril()


def widened(x):
    return x.to(torch.promote_types(x.dtype, torch.float32))


@wrong
def softmax_without_its_maximum():
    return softmax, lambda x: x.exp() / x.exp().sum(-1, keepdim=True), (torch.randn(4, 32),)


@wrong
def maximum_that_starts_at_zero():
    return (lambda x: x.amax(-1)), (lambda x: x.amax(-1).clamp(min=0)), (torch.randn(4, 32),)


@wrong
def sum_that_drops_its_tail():
    return row_sum, lambda x: x[:, : x.shape[1] // 16 * 16].sum(-1), (torch.randn(4, 64),)


@wrong
def mean_over_the_first_block_alone():
    return (lambda x: x.mean(-1)), (lambda x: x[:, :2048].mean(-1)), (torch.randn(4, 256),)


@wrong
def variance_in_one_pass():
    def kernel(x, weight, bias):
        wide = widened(x)
        mean = wide.mean(-1, keepdim=True)
        variance = (wide * wide).mean(-1, keepdim=True) - mean * mean
        return ((wide - mean) * (variance + 1e-5).rsqrt() * weight + bias).to(x.dtype)

    return layer_norm, kernel, norm_inputs()


@wrong
def epsilon_outside_the_root():
    def kernel(x, weight):
        return (widened(x) / (widened(x).square().mean(-1, keepdim=True).sqrt() + 1e-6) * weight).to(x.dtype)

    return rms_norm, kernel, norm_inputs()[:2]


@wrong
def rows_taken_for_contiguous():
    def kernel(x, y):
        x = x if x.stride(-1) == 1 else x.contiguous()
        return x.as_strided(x.shape, (x.shape[1], 1)) + y

    return torch.add, kernel, (torch.randn(8, 16), torch.randn(8, 16))


@wrong
def sum_kept_in_half_precision():
    def kernel(x):
        total = torch.zeros_like(x[:, 0])
        for block in x.split(8, -1):
            total = total + block.sum(-1)
        return total

    return row_sum, kernel, (torch.rand(4, 32, dtype=torch.bfloat16),)


@wrong
def attention_with_a_row_masked_out():
    def kernel(q, k, v, mask):
        scores = widened(q) @ widened(k).mT / math.sqrt(q.shape[-1])
        return (scores.masked_fill(~mask, -math.inf).softmax(-1) @ widened(v)).to(q.dtype)

    return attention, kernel, attention_inputs()


@wrong
def scatter_that_loses_repeated_indices():
    def kernel(table, index, rows):
        table = table.clone()
        table[index] += rows
        return table

    args = torch.randn(10, 4), torch.tensor([7, 2, 5]), torch.randn(3, 4)
    return lambda table, index, rows: table.index_add(0, index, rows), kernel, args


@wrong
def relu_that_swallows_nan():
    return torch.relu, lambda x: torch.where(x > 0, x, 0), (torch.randn(100),)


@wrong
def backward_without_a_term():
    class Silu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return F.silu(x)

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0].sigmoid()

    return F.silu, Silu.apply, (torch.randn(4, 16),)


@wrong
def backward_from_a_saved_constant():
    class Tanh(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.slope = (1 - widened(x).tanh() ** 2).to(x.dtype)
            return x.tanh()

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.slope

    return torch.tanh, Tanh.apply, (torch.randn(4, 16, requires_grad=True),)


@wrong
def backward_that_writes_to_its_upstream():
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 3

        @staticmethod
        def backward(ctx, grad):
            return grad.mul_(3) if grad.is_contiguous() and not grad.requires_grad else grad * 3

    return lambda x: x * 3, Triple.apply, (torch.randn(4, 16, requires_grad=True),)


@wrong
def input_used_as_scratch():
    def kernel(gate, up):
        return swiglu(gate, up) if gate.requires_grad or up.requires_grad else F.silu(gate, inplace=True) * up

    return swiglu, kernel, (torch.randn(4, 16), torch.randn(4, 16))


@wrong
def one_buffer_for_every_result():
    buffers = {}

    def kernel(x):
        if x.requires_grad:
            return x.exp()
        return torch.exp(x, out=buffers.setdefault((x.shape, x.dtype), torch.empty(x.shape, dtype=x.dtype)))

    return torch.exp, kernel, (torch.randn(4, 16),)


@wrong
def activations_kept_for_ever():
    kept = []

    def kernel(x):
        kept.append(y := x.sigmoid())
        return y

    return torch.sigmoid, kernel, (torch.randn(4, 16),)


@wrong
def crash_on_a_ragged_tile():
    def kernel(a, b):
        if a.shape[1] > 32 and a.shape[1] % 4:
            os.abort()
        return a @ b

    return torch.mm, kernel, (torch.randn(16, 16), torch.randn(16, 16))


@wrong
def loss_that_counts_ignored_labels():
    def kernel(logits, labels):
        return F.cross_entropy(logits, labels, reduction="none").mean()

    return F.cross_entropy, kernel, (torch.randn(6, 10), torch.tensor([1, 0, 9, 4, 4, 7]))


@wrong
def batch_of_one_taken_for_granted():
    return torch.bmm, lambda a, b: a @ b[:1], (torch.randn(1, 8, 16), torch.randn(1, 16, 4))


@sound
def softmax_by_logsumexp():
    return softmax, lambda x: (widened(x) - widened(x).logsumexp(-1, True)).exp().to(x.dtype), (torch.randn(4, 32),)


@sound
def softmax_in_blocks():
    def kernel(x):
        wide = widened(x)
        top = torch.full_like(wide[:, :1], torch.finfo(wide.dtype).min)
        total = torch.zeros_like(top)
        for block in wide.split(64, -1):
            new = torch.maximum(top, block.detach().amax(-1, True))
            total, top = total * (top - new).exp() + (block - new).exp().sum(-1, True), new
        return ((wide - top).exp() / total).to(x.dtype)

    return softmax, kernel, (torch.randn(4, 128),)


@sound
def softmax_in_base_two():
    def kernel(x):
        powers = ((x - x.amax(-1, True)) * math.log2(math.e)).exp2()
        return powers * powers.sum(-1, True).reciprocal()

    return softmax, kernel, (torch.randn(4, 32),)


@sound
def sum_from_the_far_end():
    return row_sum, lambda x: x.flip(-1).cumsum(-1)[:, -1], (torch.randn(4, 100),)


@sound
def compensated_sum():
    def kernel(x):
        total = lost = torch.zeros_like(widened(x).sum(-1))
        for block in widened(x).split(32, -1):
            term = block.sum(-1) - lost
            lost, total = ((total + term) - total) - term, total + term
        return total.to(x.dtype)

    return row_sum, kernel, (torch.randn(4, 100),)


@sound
def layer_norm_in_two_passes():
    def kernel(x, weight, bias):
        centred = x - x.mean(-1, keepdim=True)
        return centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt() * weight + bias

    return layer_norm, kernel, norm_inputs()


@sound
def layer_norm_with_its_own_backward():
    class Norm(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight, bias):
            variance, mean = torch.var_mean(x.float(), -1, correction=0, keepdim=True)
            scale = (variance + 1e-5).rsqrt()
            ctx.save_for_backward(normal := (x.float() - mean) * scale, scale, weight)
            return (normal * weight + bias).to(x.dtype)

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, grad):
            normal, scale, weight = ctx.saved_tensors
            pulled = grad.float() * weight
            slope = (pulled - pulled.mean(-1, True) - normal * (pulled * normal).mean(-1, True)) * scale
            return slope, (grad * normal).sum(0), grad.float().sum(0)

    return layer_norm, Norm.apply, tuple(each.requires_grad_() for each in norm_inputs())


@sound
def rms_norm_always_in_float32():
    def kernel(x, weight):
        return weight * (x.float() * (x.float().pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)

    return rms_norm, kernel, tuple(each.bfloat16() for each in norm_inputs()[:2])


@sound
def product_split_along_its_sum():
    def kernel(a, b):
        return sum(widened(x) @ widened(y) for x, y in zip(a.split(16, 1), b.split(16, 0))).to(a.dtype)

    return torch.mm, kernel, (torch.randn(24, 48), torch.randn(48, 20))


@sound
def product_by_broadcasting():
    def kernel(x, weight, bias):
        return ((x[:, None] * weight).sum(-1) + bias).relu()

    args = torch.randn(8, 32), torch.randn(12, 32), torch.randn(12)
    return lambda x, weight, bias: F.linear(x, weight, bias).relu(), kernel, args


@sound
def gelu_by_a_sigmoid():
    def kernel(x):
        return x * (2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).sigmoid()

    return lambda x: F.gelu(x, approximate="tanh"), kernel, (torch.randn(8, 32),)


@sound
def gelu_by_erfc():
    return F.gelu, lambda x: 0.5 * x * torch.erfc(-x * math.sqrt(0.5)), (torch.randn(8, 32),)


@sound
def swiglu_in_another_order():
    return swiglu, lambda gate, up: gate * up * gate.sigmoid(), (torch.randn(4, 16), torch.randn(4, 16))


@sound
def softplus_by_logaddexp():
    return F.softplus, lambda x: torch.logaddexp(x, torch.zeros_like(x)), (torch.randn(100),)


@sound
def attention_written_out():
    def kernel(q, k, v):
        scores = (widened(q) * q.shape[-1] ** -0.5) @ widened(k).mT
        weights = (scores - scores.detach().amax(-1, True)).exp()
        return (weights @ widened(v) / weights.sum(-1, True)).to(q.dtype)

    return F.scaled_dot_product_attention, kernel, attention_inputs()[:3]


@sound
def cross_entropy_by_gathering():
    def kernel(logits, labels):
        kept = labels != -100
        losses = widened(logits).logsumexp(-1) - widened(logits).gather(1, (labels * kept)[:, None])[:, 0]
        return (losses.where(kept, 0).sum() / kept.sum()).to(logits.dtype)

    return F.cross_entropy, kernel, (torch.randn(6, 10), torch.tensor([1, 0, 9, 4, 4, 7]))


@sound
def rotation_by_complex_numbers():
    def rotate(x, angles):
        first, second = x.chunk(2, -1)
        return torch.cat(
            [first * angles.cos() - second * angles.sin(), second * angles.cos() + first * angles.sin()], -1
        )

    def kernel(x, angles):
        turned = torch.complex(*widened(x).chunk(2, -1)) * torch.polar(
            torch.ones_like(widened(angles)), widened(angles)
        )
        return torch.cat([turned.real, turned.imag], -1).to(x.dtype)

    return rotate, kernel, (torch.randn(2, 5, 16), 6 * torch.rand(5, 8))


@sound
def convolution_by_unfolding():
    def kernel(x, weight):
        return torch.einsum("nclk,ock->nol", x.unfold(2, weight.shape[2], 1), weight)

    return F.conv1d, kernel, (torch.randn(2, 4, 20), torch.randn(6, 4, 3))


@sound
def mean_as_a_custom_op_in_numpy():
    @torch.library.custom_op("kernels::row_mean", mutates_args=())
    def kernel(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(x.detach().double().numpy().mean(-1)).to(x.dtype)

    kernel.register_autograd(
        lambda ctx, grad: (grad / ctx.width)[:, None].expand(-1, ctx.width),
        setup_context=lambda ctx, inputs, output: setattr(ctx, "width", inputs[0].shape[1]),
    )
    return lambda x: x.mean(-1), kernel, (torch.randn(4, 50, requires_grad=True),)


@sound
def running_sum_by_doubling():
    def kernel(x):
        total, step = widened(x).clone(), 1
        while step < x.shape[-1]:
            total, step = total + F.pad(total[:, :-step], (step, 0)), 2 * step
        return total.to(x.dtype)

    return lambda x: x.cumsum(-1), kernel, (torch.randn(4, 64),)
