"""Corners of `nn.functional` in which PyTorch's answer is not the obvious one."""

import math
import warnings

import numpy as np
import pytest
import torch as pytorch

import torchtwin


def steps(t, *shape, dtype="float32"):
    return t.arange(1, math.prod(shape) + 1).view(shape).to(getattr(t, dtype))


def gradient(function, x):
    function(x.requires_grad_()).sum().backward()
    return x.grad


def bags(t, mode, dtype):
    table = steps(t, 3, 2, dtype=dtype)
    return t.nn.functional.embedding_bag(t.arange(3), table, t.arange(3), mode=mode, include_last_offset=True)


def chunked(t, x, matrix, classes, options=(), **settings):
    options = t.nn.LinearCrossEntropyOptions(**dict(options))
    return t.nn.functional.linear_cross_entropy(x, matrix, t.tensor(classes), options=options, **settings)


def strided_linear(t, F):
    x = (steps(t, 2, 3, 8) / 7).bfloat16()[..., ::2]
    return F.linear(x, (steps(t, 9, 4) / 3).bfloat16(), (steps(t, 9) / 11).bfloat16())


def volume(t, F):
    weight = t.ones(1, 2, 2, 4, 4, dtype=t.complex64).to(memory_format=t.channels_last_3d)
    return F.conv_transpose3d(t.ones(1, 1, 1, 1, dtype=t.complex64), weight)


def lone_key(t, F):
    t.manual_seed(0)
    query, value = steps(t, 9, 4, 3), steps(t, 9, 1, 3) / 7
    return gradient(lambda key: F.scaled_dot_product_attention(query, key, value, dropout_p=0.3), t.ones(9, 1, 3))


CALLS = {
    "global average of nothing": lambda t, F: F.adaptive_avg_pool3d(t.empty(1, 1, 0, 2), 1),
    "global average of complex numbers": lambda t, F: F.adaptive_avg_pool1d(steps(t, 1, 4, dtype="complex64"), 1),
    "batch norm of nothing without statistics": lambda t, F: F.batch_norm(t.empty(0, 1), None, None),
    "a loss outside functional does not reduce": lambda t, F: t.kl_div(t.ones(2), t.ones(2)),
    "its ATen op does": lambda t, F: t.ops.aten.hinge_embedding_loss(t.ones(2), t.ones(2)),
    "an index out of range that selects nothing": lambda t, F: t.empty(2, 0)[[0, 3]],
    "addr keeps the layout of an input that it does not read": lambda t, F: t.tensor(
        t.addr(t.ones(2, 2).long().t(), t.arange(2), t.arange(2), beta=0).stride()
    ),
    "a NaN in the grid of a volume": lambda t, F: F.grid_sample(
        steps(t, 1, 1, 2, 2, 2), t.full((1, 1, 1, 1, 3), math.nan), padding_mode="border", align_corners=True
    ),
    "running statistics without dimensions": lambda t, F: F.batch_norm(t.ones(1, 1), t.ones(()), t.ones(1)),
    "least squares against a lone matrix": lambda t, F: t.linalg.lstsq(t.eye(3)[None], t.ones(3, 2))[0],
    "pools of one dimension keep channels last": lambda t, F: t.tensor(
        [
            pool(t.ones(2, 8, 3, requires_grad=True).mT, 4).stride()
            for pool in (F.max_pool1d, F.avg_pool1d, F.adaptive_max_pool1d, F.adaptive_avg_pool1d)
        ]
    ),
    "adaptive average of no channels": lambda t, F: F.adaptive_avg_pool3d(t.empty(1, 0, 2, 2, 2), 2),
    "adaptive maximum of no channels": lambda t, F: F.adaptive_max_pool1d(t.empty(0, 2), 1),
    "fractional steps round to float16": lambda t, F: F.fractional_max_pool2d(
        t.ones(1, 4500, 2).half(), 2, (2252, 1), return_indices=True, _random_samples=t.full((1, 1, 2), 0.3).half()
    )[1],
    "padding crops one dimension away": lambda t, F: F.pad(steps(t, 1, 2, 2), (1, 1, -1, -1), "reflect"),
    "its gradient": lambda t, F: gradient(lambda x: F.pad(x, (1, 1, -1, -1), "replicate"), steps(t, 1, 2, 2)),
    "padding crops every dimension away": lambda t, F: F.pad(steps(t, 1, 2, 2), (-1, -1, -1, -1), "replicate"),
    "a small transposed convolution casts its bias": lambda t, F: F.conv_transpose1d(
        steps(t, 1, 1, 2), steps(t, 1, 1, 2), t.tensor([3])
    ),
    "a batched one does not": lambda t, F: F.conv_transpose1d(steps(t, 2, 1, 2), steps(t, 1, 1, 2), t.tensor([3])),
    "a complex volume stays channels-last": volume,
    "a strided linear rounds twice": strided_linear,
    "a strided linear casts its bias": lambda t, F: F.linear(steps(t, 4)[::2], steps(t, 1, 2), t.tensor([3])),
    "instance norm casts its statistics": lambda t, F: F.instance_norm(
        steps(t, 1, 2, 2), t.ones(2).double(), t.ones(2).half(), use_input_stats=False
    ),
    "but not the variance alone": lambda t, F: F.instance_norm(steps(t, 1, 2, 2), t.ones(2), t.ones(2).double()),
    "a lone key has no gradient": lone_key,
    "separate projections check their bias": lambda t, F: F.multi_head_attention_forward(
        *t.ones(3, 1, 2),
        2,
        1,
        None,
        t.ones(7),
        None,
        None,
        False,
        0.0,
        t.ones(2, 2),
        None,
        use_separate_proj_weight=True,
        **{f"{name}_proj_weight": t.ones(2, 2) for name in "qkv"},
    ),
    "a vector with too many probabilities": lambda t, F: F.cross_entropy(t.ones(1), t.ones(2)),
    "a fast sum stops at the last offset": lambda t, F: bags(t, "sum", "float32"),
    "a float64 mean goes past it": lambda t, F: bags(t, "mean", "float64"),
    "a maximum goes past it": lambda t, F: bags(t, "max", "float32"),
    "bags of no width": lambda t, F: F.embedding_bag(t.empty(2, 0).long(), t.ones(1, 2)),
    "binary cross entropy lies as its input": lambda t, F: F.binary_cross_entropy(
        t.full((2, 3), 0.5).t(), t.ones(3, 2), reduction="none"
    ),
    "with logits it lies as its target": lambda t, F: F.binary_cross_entropy_with_logits(
        steps(t, 3, 2), t.ones(2, 3).t(), reduction="none"
    ),
    "its weight has no gradient": lambda t, F: F.binary_cross_entropy(t.ones(1), t.ones(1), t.ones(1).requires_grad_()),
    "a lone value in batch norm has no gradient": lambda t, F: gradient(
        lambda x: 0.8 * t.native_batch_norm(x, None, None, None, None, True, 0.5, 1e-5)[0], t.ones(1, 1)
    ),
    "chunks with every row ignored": lambda t, F: gradient(
        lambda x: chunked(t, x, steps(t, 2, 2), [0], ignore_index=0), t.ones(1, 2)
    ),
    "chunks with an ignored infinity": lambda t, F: chunked(
        t, t.tensor([[math.inf], [1.0]]), steps(t, 2, 1), [-100, 1], reduction="none"
    ),
    "chunks cast the other operands": lambda t, F: chunked(
        t, t.ones(2, 2).half(), steps(t, 2, 2).double(), [0, 1], weight=t.tensor([1, 3]), linear_bias=t.tensor([1, 0])
    ),
    "chunks of no classes": lambda t, F: chunked(t, t.ones(1, 1), t.ones(0, 1), [0], {"batch_chunk_size": 1}),
    "chunks of no features": lambda t, F: chunked(t, t.ones(1, 0), t.ones(2, 0), [0]),
    "chunks of two sizes": lambda t, F: chunked(
        t, t.ones(8, 2), t.ones(4, 2), [0] * 8, {"batch_chunk_size": 3, "chunking_method": "aspect_ratio"}
    ),
}


def outcome(call, library):
    try:
        result = call(library, library.nn.functional)
    except (RuntimeError, ValueError, IndexError, ZeroDivisionError, AssertionError) as error:
        return type(error).__name__, 0
    strides = [stride for size, stride in zip(result.shape, result.stride()) if size > 1 and result.numel()]
    return (str(result.dtype), tuple(result.shape), strides), result.to(library.complex128).numpy()


@pytest.mark.parametrize("name", CALLS)
def test_the_answer_is_pytorchs(name):
    (kind, values), (expected_kind, expected) = (outcome(CALLS[name], library) for library in (torchtwin, pytorch))
    assert kind == expected_kind
    np.testing.assert_allclose(values, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "rstd",
    [
        lambda x: torchtwin.native_layer_norm(x, (2,), None, None, 1e-5)[2],
        lambda x: torchtwin.native_batch_norm(x.t(), None, None, None, None, True, 0.1, 1e-5)[2],
    ],
)
def test_a_mean_that_rounds_does_not_add_to_the_variance(rstd):
    x = torchtwin.tensor([[2.0**17, 2.0**17 + 2.0**-6]])
    assert rstd(x).item() == pytest.approx((2.0**-14 + 1e-5) ** -0.5, rel=1e-6)


def test_layer_norm_of_close_values_has_an_accurate_gradient():
    def slope(dtype):
        weight = torchtwin.tensor([1.96, 2.69]).to(dtype)
        x = torchtwin.tensor([-6.77753, -6.94221]).to(dtype)
        return gradient(lambda x: torchtwin.nn.functional.layer_norm(x, (2,), weight), x).tolist()

    assert slope(torchtwin.float32) == pytest.approx(slope(torchtwin.float64), abs=8e-6)


def test_options_that_cannot_chunk_are_warned_of():
    with pytest.warns(UserWarning, match="no effect"):
        chunked(torchtwin, torchtwin.ones(1, 2), torchtwin.ones(2, 2), [0], label_smoothing=0.1)


def test_an_addend_is_the_first_edge():
    x, weight, bias = (torchtwin.ones(shape, requires_grad=True) for shape in ((1, 2), (2, 2), (2,)))
    for result, leaves in (
        (torchtwin.nn.functional.linear(x, weight, bias), [bias, x, weight]),
        (torchtwin.addmm(bias, x, weight), [bias, x, weight]),
        (x @ weight, [x, weight]),
    ):
        assert [id(node.variable) for node, _ in result.grad_fn.next_functions] == list(map(id, leaves))


@pytest.mark.parametrize("name", ["binary_cross_entropy", "binary_cross_entropy_with_logits"])
def test_a_binary_cross_entropy_is_one_node_of_pytorchs_name(name):
    def nodes(t):
        node = getattr(t.nn.functional, name)(t.ones(2, requires_grad=True), t.ones(2)).grad_fn
        return [type(each).__name__ for each in (node, *(child for child, _ in node.next_functions))]

    assert nodes(torchtwin) == nodes(pytorch)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("addmm", [(2, 2), (2, 3), (3, 2)]),
        ("addmv", [(2,), (2, 3), (3,)]),
        ("addbmm", [(2, 2), (2, 2, 3), (2, 3, 2)]),
        ("baddbmm", [(2, 2, 2), (2, 2, 3), (2, 3, 2)]),
        ("addr", [(2, 3), (2,), (3,)]),
    ],
)
@pytest.mark.parametrize("alpha", [(), (3,)])
def test_factors_may_come_before_the_tensors(name, shapes, alpha):
    def results(t):
        x, a, b = (steps(t, *shape) for shape in shapes)
        function = getattr(t, name)
        return [
            function(2, x, *alpha, a, b).tolist(),
            function(2, x, *alpha, a, b, out=t.empty(0)).tolist(),
            getattr(x, name)(2, *alpha, a, b).tolist(),
            getattr(x, name + "_")(2, *alpha, a, b).tolist(),
            x.tolist(),
        ]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = results(pytorch)
    with pytest.warns(UserWarning, match="deprecated"):
        assert results(torchtwin) == expected
