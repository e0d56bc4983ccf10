"""Fused layers, kept layouts and folded constants give what the ops give."""

import functools
import random

import pytest

import torchtwin as torch
from torchtwin import nn
from torchtwin._graph import Executable, Mismatch, compile_function, optimise, record
from torchtwin.compiler import explain
from torchtwin.nn import functional as F

pytestmark = pytest.mark.usefixtures("fuses_everything")
ACTIVATIONS = [
    *(lambda x: x, F.relu, torch.relu_, F.relu6, F.silu, F.gelu, F.hardswish, torch.sigmoid),
    *(lambda x: x.clamp(max=0.5), lambda x: F.gelu(x, approximate="tanh")),
]


def check(function, *inputs, frozen=False):
    """Gives the names of the graph's steps."""
    with torch.no_grad():
        graph, expected = record(function, tuple(tensor.clone() for tensor in inputs))
        graph = optimise(graph, frozen=frozen)
        actual = Executable(graph)(*(tensor.clone() for tensor in inputs))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_stride=True, equal_nan=True)
    return [node.name for node in graph.nodes if node.name != "_raise_version"]


def norm_of(channels):
    mean, variance, weight, bias = torch.rand(4, channels) + 0.5
    return lambda x: F.batch_norm(x, mean, variance, weight, bias)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("kind", ["pointwise", "square", "any", "depthwise"])
def test_convolutions_of_many_shapes(kind, frozen):
    choose = random.Random(kind).choice
    for _ in range(40):
        inputs, outputs = choose([1, 3, 16, 33, 70, 300, 600]), choose([1, 7, 16, 24, 65, 144, 200])
        kernel, stride, dilation, groups = (1, 1), choose([1, 1, 2]), 1, 1
        if kind == "square":
            kernel, stride = (3, 3), 1
        elif kind == "any":
            kernel, stride, dilation = (
                (choose([1, 2, 3, 7]), choose([1, 3, 4])),
                (choose([1, 3]), stride),
                choose([1, 2]),
            )
        elif kind == "depthwise":
            kernel, groups = (choose([1, 3, 5]), choose([3, 5, 7])), inputs
            outputs = inputs
        padding, sizes = (choose([0, 1, 3]), choose([0, 1, 2])), [13, 14, 15] + [31] * (inputs < 100)
        x = torch.randn(choose([1, 2]), inputs, choose(sizes), choose(sizes))
        x = x.contiguous(memory_format=choose([torch.contiguous_format, torch.channels_last]))
        weight = torch.randn(outputs, inputs // groups, *kernel) / (inputs // groups * kernel[0] * kernel[1]) ** 0.5
        settings = weight, choose([None, torch.randn(outputs)]), stride, padding, dilation, groups
        norm, activation = choose([norm_of(outputs), lambda x: x]), choose(ACTIVATIONS)
        residual = choose([None, torch.randn_like(F.conv2d(x, *settings))])

        def layer(x, settings=settings, norm=norm, residual=residual, activation=activation):
            y = norm(F.conv2d(x, *settings))
            return activation(y if residual is None else residual + y)

        assert check(layer, x, frozen=frozen) == ["_fused_convolution", "_laid_out"]


@pytest.mark.parametrize("frozen", [False, True])
def test_a_widening_and_a_depthwise_convolution_are_one_step(frozen, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    choose = random.Random(1).choice
    for _ in range(80):
        torch.set_num_threads(choose([1, 2, 3]))
        inputs, wide, sizes = choose([1, 3, 24, 160]), choose([2, 16, 70, 144]), [7, 8, 14, 29, 60]
        x, first = torch.randn(choose([1, 2]), inputs, choose(sizes), choose(sizes)), torch.randn(wide, inputs, 1, 1)
        kernel = torch.randn(wide, 1, choose([1, 2, 3, 3, 7]), choose([3, 3, 5, 7])) / 4
        stride, padding = (choose([1, 2, 5]), choose([1, 2])), (choose([0, 1, 4]), choose([0, 1, 3]))
        steps = [
            functools.partial(F.conv2d, weight=first / inputs**0.5, bias=choose([None, torch.randn(wide)])),
            *(choose([norm_of(wide), lambda x: x]), choose(ACTIVATIONS)),
            functools.partial(F.conv2d, weight=kernel, stride=stride, padding=padding, groups=wide),
            norm_of(wide),
        ]
        block = functools.partial(functools.reduce, lambda x, step: step(x), steps)
        steps += [choose([torch.randn_like(block(x)).add, lambda x: x]), choose(ACTIVATIONS)]
        assert check(block, x, frozen=frozen) == ["_fused_convolution", "_laid_out"]


@pytest.mark.parametrize("frozen", [False, True])
def test_products_of_many_shapes(frozen):
    choose = random.Random(0).choice
    for _ in range(60):
        inputs, outputs = choose([1, 5, 64, 130, 600, 1300]), choose([1, 10, 48, 100, 390])
        x = torch.randn(*choose([(1,), (7,), (3, 13), (2, 3, 5), (1100,)]), inputs)
        x = x.transpose(0, choose([0, -2]))
        weight, bias = torch.randn(outputs, inputs) / inputs**0.5, torch.randn(outputs)
        turned = weight.t().contiguous()
        ways = [lambda x, w=weight, b=bias: F.linear(x, w, b), lambda x, w=turned, b=bias: x @ w + b]
        product = choose(ways + [lambda x, w=turned, b=bias: torch.addmm(b, x, w)] * (x.ndim == 2))
        residual, activation = torch.randn_like(product(x)), choose(ACTIVATIONS)
        names = check(lambda x, f=product, r=residual, g=activation: g(f(x).add_(r)), x, frozen=frozen)
        assert set(names) - {"t", "_laid_out"} == {"_fused_product"}


def test_a_network_turns_its_images_only_at_its_end_and_ignores_the_number_of_threads(request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    model, x = torch.vision.models.resnet18().eval().requires_grad_(False), torch.randn(2, 3, 64, 64)
    names = check(model, x)
    assert (names.count("_fused_convolution"), names.count("_laid_out"), len(names)) == (20, 1, 25)
    compiled, results = torch.compile(model), []
    for threads in (1, 2, 3):
        torch.set_num_threads(threads)
        results.append(compiled(x))
    assert torch.equal(results[0], results[1]) and torch.equal(results[0], results[2])
    assert "fused conv2d + batch_norm + add + relu" in str(explain(compiled))


def tricky():
    weight = torch.randn(16, 16, 1, 1) / 4

    def convolve(x):
        return F.conv2d(x, weight)

    def input_written_before_the_add(x):
        y = convolve(x)
        x.mul_(2)
        return y + x

    def private_input_written_before_the_add(x):
        x = x + 1
        y = convolve(x)
        x.mul_(2)
        return y + x

    def written_through_a_view(x):
        y = convolve(x)
        y[:, 0].zero_()
        return convolve(y), y

    def viewed_and_then_written(x):
        y = convolve(x)
        flat = y.view(-1)
        y.relu_()
        return flat, convolve(y)

    def added_into_the_input(x):
        x += convolve(x)
        return x, x.view(-1)

    def added_into_a_private_tensor(x):
        y = convolve(x)
        y += convolve(y)
        return convolve(y.relu_()), y

    def read_before_and_after_a_write(x):
        y = convolve(x)
        before = y.sum(1)
        return before, y.mul_(3).sum(1), convolve(y)

    def written_as_out(x):
        y = convolve(x)
        torch.neg(x, out=y)
        return convolve(y)

    def gated(x):
        y = convolve(x)
        return convolve(torch.cat([y * y.mean((2, 3), keepdim=True), F.max_pool2d(y, 1)])[:2])

    def used_twice(x):
        y = convolve(x)
        return y + y, y.relu(), torch.add(convolve(x), x, alpha=2), convolve(x) + x[0]

    def not_finite(x):
        x[0, 0, 0, :3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
        return F.relu6(convolve(x)), convolve(x).relu()

    return {name: value for name, value in locals().items() if name not in ("weight", "convolve")}


@pytest.mark.parametrize("name", tricky())
def test_writes_and_views_around_a_convolution(name):
    assert "_fused_convolution" in check(tricky()[name], torch.randn(2, 16, 5, 4))


def test_weights_are_read_at_each_call_unless_frozen():
    model = nn.Sequential(nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16)).eval().requires_grad_(False)
    x, compiled, frozen = (
        torch.randn(1, 16, 20, 20),
        torch.compile(model),
        compile_function(model, trusted=True, frozen=True),
    )
    before = [compiled(x), frozen(x)][1]
    model[0].weight.data.mul_(2)
    assert torch.equal(frozen(x), before)
    model[1].running_var.numpy()[:] = 3
    torch.testing.assert_close(compiled(x), model(x), rtol=1e-4, atol=1e-4)


def test_what_backward_needs_is_not_fused():
    model, x = nn.Sequential(nn.Linear(16, 16), nn.ReLU()), torch.randn(30, 16)
    compiled = torch.compile(model)
    assert [compiled(x), compiled(x)][1].grad_fn.name() == "ReluBackward0"
    assert "under no_grad" in str(explain(compiled))


def test_constants_are_folded_unless_they_are_written_or_given_out():
    table = torch.randn(4)

    def function(x):
        total = torch.zeros(4)
        total += x * torch.arange(4).float()
        return total * table.exp(), torch.ones(2)

    assert check(function, table + 1) == ["zeros", "mul", "add", "exp", "mul", "ones"]
    assert check(function, table + 1, frozen=True) == ["zeros", "mul", "add", "mul", "ones"]


def test_a_graph_refuses_another_call():
    run = Executable(record(lambda x: x[x > 0].sum(), (torch.ones(3),))[0])
    assert run(torch.full((3,), 2.0)) == 6
    for other in (torch.ones(4), torch.ones(3).double(), torch.tensor([1.0, -1.0, 1.0])):
        with pytest.raises(Mismatch):
            run(other)


@pytest.mark.parametrize("layer", [F.conv2d, lambda x, weight: F.linear(x.flatten(2), weight.flatten(1))])
@pytest.mark.parametrize(
    "ending",
    [
        lambda y: y.relu_(),
        lambda y: y.relu_() * 2,
        lambda y: (y * 2).add_(y.relu()).relu_(),
        lambda y: y.relu_().mul_(2).neg_()[0],
    ],
)
def test_writes_that_were_fused_away_count_in_the_version(layer, ending):
    x, weight = torch.randn(1, 16, 4, 4), torch.randn(16, 16, 1, 1)
    graph, expected = record(lambda x: ending(layer(x, weight)), (x,))
    graph = optimise(graph)
    assert graph.rounds_differently and Executable(graph)(x)._version == expected._version


@pytest.mark.parametrize("overwrite", [lambda y, other: y.mul_(2), lambda y, other: y.add_(other())])
def test_backward_notices_a_saved_tensor_that_a_fusable_op_overwrote(overwrite):
    x, weight, scale = torch.randn(1, 16, 4, 4), torch.randn(16, 16, 1, 1), torch.ones((), requires_grad=True)

    def function(x):
        y = F.conv2d(x, weight)
        return (y * scale).sum(), overwrite(y, lambda: F.conv2d(x, weight))

    graph = optimise(record(function, (x,))[0])
    assert graph.rounds_differently
    for run in function, Executable(graph):
        with pytest.raises(RuntimeError, match=r"in.?place"):
            run(x)[0].backward()
