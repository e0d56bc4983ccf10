"""Values at the edges, and refusals, of the products and layers."""

import math

import pytest

import torchtwin as torch
import torchtwin.nn.functional as F
from torchtwin import ones, tensor

NAN, INF = math.nan, math.inf


def test_zero_beta_leaves_the_addend_unread():
    assert torch.addmm(tensor([NAN]), ones(1, 2), ones(2, 1), beta=0).tolist() == [[2.0]]
    assert torch.addr(tensor([NAN]), ones(1), ones(1), beta=0).tolist() == [[1.0]]


def test_product_may_overwrite_its_own_factor():
    x = tensor([[1.0, 2.0], [3.0, 4.0]])
    assert x.addmm_(x, x).tolist() == [[8, 12], [18, 26]]


def test_half_products_accumulate_in_float32():
    assert torch.dot(ones(4000, dtype=torch.float16), ones(4000, dtype=torch.float16)).item() == 4000


def test_softmax_survives_large_and_masked_scores():
    assert tensor([1e30, -INF, 1e30]).softmax(0).tolist() == [0.5, 0, 0.5]
    assert all(map(math.isnan, tensor([1.0, NAN]).softmax(0).tolist()))


def test_nll_loss_weighs_its_mean_and_skips_ignored_targets():
    scores, labels = tensor([[-1.0, -2.0], [-3.0, -4.0], [NAN, NAN]]), tensor([1, 0, -100])
    assert F.nll_loss(scores, labels, tensor([1.0, 3.0])).item() == (2 * 3 + 3) / 4
    assert F.nll_loss(scores, labels, reduction="none").tolist() == [2, 3, 0]


def test_same_padding_puts_the_odd_element_last():
    assert F.conv1d(tensor([[1.0, 2.0, 3.0]]), ones(1, 1, 2), padding="same").tolist() == [[3, 5, 3]]


@pytest.mark.parametrize("kernel", [0, 3])
def test_a_convolution_over_no_channels_gives_none_and_zero_gradients(kernel):
    x, weight, bias = (ones(shape, requires_grad=True) for shape in [(1, 0, 4), (2, 0, kernel), (2,)])
    y = F.conv1d(x, weight, bias)
    y.sum().backward()
    assert y.shape == (1, 0, 5 - kernel)
    assert (x.grad.shape, weight.grad.shape, bias.grad.tolist()) == (x.shape, weight.shape, [0, 0])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64])
@pytest.mark.parametrize("pool", [F.max_pool2d, F.max_pool3d])
def test_the_maximum_of_padding_alone_is_the_lowest_integer(pool, dtype):
    assert pool(ones(1, 1, 1, 1, dtype=dtype), 2, padding=1, dilation=2).item() == torch.iinfo(dtype).min


def test_channels_last_survives_a_convolutional_block():
    x = ones(2, 3, 6, 6).contiguous(memory_format=torch.channels_last)
    result = F.max_pool2d(F.batch_norm(F.conv2d(x, ones(4, 3, 3, 3)), None, None, training=True), 2)
    assert result.stride() == (16, 1, 8, 4)


def test_max_pool_prefers_nan():
    values, indices = F.max_pool1d(tensor([[1.0, NAN, 5.0]]), 3, return_indices=True)
    assert math.isnan(values.item()) and indices.item() == 1


def test_ceil_mode_adds_no_window_that_starts_in_the_padding():
    assert F.avg_pool1d(tensor([[2.0, 4.0, 6.0]]), 2, 2, 1, ceil_mode=True).tolist() == [[1, 5]]


def test_window_wholly_in_the_padding_has_no_gradient():
    x = ones(1, 2, 2, requires_grad=True)
    F.max_pool2d(x, 2, 1, 1, 3).backward(ones(1, 1, 1))
    assert x.grad.tolist() == [[[0, 0], [0, 0]]]


def test_fractional_windows_follow_their_samples():
    x = torch.arange(8.0).expand(1, 2, 1, 8)
    samples = tensor([[[0.0, 0.0], [0.9, 0.0]]])
    assert F.fractional_max_pool2d(x, (1, 1), (1, 4), _random_samples=samples).tolist() == [
        [[[0, 2, 4, 7]], [[0, 2, 4, 7]]]
    ]
    samples[0, 1, 0] = 0.3
    assert F.fractional_max_pool2d(x, (1, 1), (1, 4), _random_samples=samples)[0, 1].tolist() == [[0, 3, 5, 7]]


def test_batch_norm_tracks_the_unbiased_variance():
    mean, variance = torch.zeros(1), ones(1)
    F.batch_norm(tensor([[1.0], [5.0]]), mean, variance, training=True, momentum=0.5)
    assert (mean.item(), variance.item()) == (1.5, 4.5)


def test_fold_adds_overlapping_blocks():
    assert F.fold(F.unfold(ones(1, 2, 3), 2), (2, 3), 2).tolist() == [[[1, 2, 1], [1, 2, 1]]]


def test_attention_saves_nothing_of_the_length_squared():
    x, sizes = ones(1, 1, 300, 4, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
        F.scaled_dot_product_attention(x, x, x, is_causal=True)
    assert max(sizes) == x.numel()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ones(2, 3) @ ones(2, 3), RuntimeError, "inner sizes are 3 and 2"),
        (lambda: ones(2) @ ones(2).double(), RuntimeError, "same dtype"),
        (lambda: torch.addmm(ones(3), ones(2, 2), ones(2, 2)), RuntimeError, "does not broadcast"),
        (lambda: tensor([1]).softmax(0), NotImplementedError, "softmax"),
        (lambda: F.cross_entropy(ones(1, 3), tensor([3])), IndexError, "target 3 is out of bounds"),
        (lambda: F.nll_loss(ones(2, 3), tensor([0])), ValueError, "batch of 2"),
        (lambda: F.conv2d(ones(1, 2, 5, 5), ones(3, 4, 3, 3)), RuntimeError, "takes 4 channels"),
        (lambda: F.conv1d(ones(1, 2), ones(1, 1, 3)), RuntimeError, "larger than the input"),
        (lambda: F.conv2d(ones(1, 2, 4, 4), ones(2, 2, 0, 2)), RuntimeError, "kernel's size"),
        (lambda: F.conv2d(ones(0, 2, 4, 4), ones(2, 2, 0, 2)), IndexError, "kernel is empty"),
        (lambda: F.conv1d(ones(1, 2), ones(1, 1, 1), padding=2**62), RuntimeError, "padding must be"),
        (lambda: F.max_pool2d(ones(1, 4, 4), 2, padding=2), RuntimeError, "at most half"),
        (lambda: F.max_unpool1d(ones(1, 1), tensor([[2]]), 2), RuntimeError, "index 2 is outside"),
        (lambda: F.layer_norm(ones(2, 3), (2,)), RuntimeError, "must end in"),
        (lambda: F.batch_norm(ones(1, 3), None, None, training=True), ValueError, "more than 1 value"),
        (lambda: F.group_norm(ones(2, 3), 2), RuntimeError, "equal groups"),
    ],
)
def test_bad_input_is_refused_by_name(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_thresholds_gradient_passes_where_its_value_did():
    x = torch.tensor([0.1, 0.0], dtype=torch.bfloat16, requires_grad=True)  # 0.1 rounds upwards
    y = torch.threshold(x, 0.1, 5)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([x[0].item(), 5], [1, 0])


def test_fills_may_write_an_expanded_tensor():
    row = torch.tensor([-1.0, 1.0, 2.0])
    torch.threshold_(row.expand(2, 3), 0, 7)
    with pytest.warns(UserWarning, match="expanded"):
        row.expand(2, 3).masked_fill_(torch.tensor([[False, True, False], [False] * 3]), 8)
    assert row.tolist() == [7, 8, 2]


def test_batch_norm_keeps_channels_last_whatever_the_stride_of_a_lone_column():
    assert torch.nn.BatchNorm2d(2)(torch.zeros(2, 3, 2, 1).transpose(1, 2)).stride() == (6, 1, 2, 2)


def test_updating_statistics_gives_the_biased_variance_and_keeps_the_unbiased():
    mean, variance = torch.zeros(1), torch.zeros(1)
    found = torch.batch_norm_update_stats(torch.tensor([[1.0], [3.0]]), mean, variance, 0.5)
    assert [tensor.item() for tensor in (*found, mean, variance)] == [2, 1, 1, 1]


def test_an_affine_grid_saves_nothing_so_backward_can_repeat():
    theta = torch.zeros(1, 2, 3, requires_grad=True)
    total = torch.nn.functional.affine_grid(theta, (1, 1, 2, 2), align_corners=True).sum()
    total.backward(), total.backward()
    assert theta.grad.tolist() == [[[0, 0, 8]] * 2]
