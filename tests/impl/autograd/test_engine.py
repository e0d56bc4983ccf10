import threading

import pytest

import torchtwin as torch
from torchtwin.autograd import grad
from torchtwin.autograd.graph import get_gradient_edge


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def test_gradients_are_summed_and_cast_back_to_each_input():
    a, b = torch.ones(2, 1, requires_grad=True), leaf(1, 2, 3)
    (a * b).sum().backward()
    assert (a.grad.tolist(), a.grad.dtype, b.grad.tolist()) == ([[6], [6]], torch.float32, [2, 2, 2])


def test_third_derivative():
    x = leaf(2)
    y = x * x * x * x
    for expected in (32, 48, 48):
        (y,) = grad(y, x, create_graph=True)
        assert y.item() == expected


def test_a_second_pass_needs_retain_graph_only_if_something_was_saved():
    x = leaf(1)
    plain, saving = x + 1, x * x
    for _ in range(2):
        plain.backward()
    saving.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        saving.backward()


def test_inputs_limits_what_is_accumulated():
    a, b = leaf(2), leaf(3)
    middle = a * b
    (middle * 2).backward(inputs=[b, middle])
    assert (a.grad, b.grad.item(), middle.grad.item()) == (None, 4, 2)


def test_unused_inputs():
    a, b = leaf(2), leaf(3)
    with pytest.raises(RuntimeError, match="allow_unused"):
        grad(a * 2, [a, b])
    assert grad(a * 2, [a, b], allow_unused=True)[1] is None
    assert grad(a * 2, [a, b], materialize_grads=True)[1].tolist() == [0]
    assert a.grad is None


def test_batched_upstream_gradients():
    x = leaf(1, 2)
    (rows,) = grad(x * x, x, torch.eye(2, dtype=torch.float64), is_grads_batched=True)
    assert rows.tolist() == [[2, 0], [0, 4]]


def test_an_edge_stands_for_the_value_before_a_write():
    y = leaf(3) * 1
    before = get_gradient_edge(y)
    y.mul_(5)
    assert grad(y, before)[0].item() == 5


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.ones(1).backward(),
        lambda: (leaf(1, 2) * 2).backward(),
        lambda: (leaf(1, 2) * 2).backward(torch.ones(3)),
        lambda: (leaf(1) * 1j).backward(),
        lambda: (leaf(1) * 2).backward(inputs=[]),
        lambda: grad(leaf(1) * 2, torch.ones(1)),
    ],
)
def test_calls_that_are_refused(call):
    with pytest.raises(RuntimeError):
        call()


def test_a_backward_may_run_inside_another():
    inner, outer = leaf(2), leaf(1)
    square = inner * inner
    y = outer * 3
    y.register_hook(lambda _: square.backward())
    y.backward()
    assert (inner.grad.item(), outer.grad.item()) == (4, 3)


def test_a_failing_hook_leaves_grad_mode_and_the_graph_usable():
    x = leaf(2)
    y = x * x
    with y.register_hook(lambda _: 1 / 0), pytest.raises(ZeroDivisionError):
        y.backward()
    assert torch.is_grad_enabled()
    y.backward()
    assert x.grad.item() == 4


def test_grad_mode_belongs_to_the_thread():
    seen = []
    with torch.no_grad():
        thread = threading.Thread(target=lambda: seen.append(torch.is_grad_enabled()))
        thread.start()
        thread.join()
    assert seen == [True]


def test_modes_decorate_functions_and_generators():
    @torch.no_grad
    def bare():
        return torch.is_grad_enabled()

    @torch.no_grad()
    def steps():
        while True:
            yield torch.is_grad_enabled()

    @torch.set_grad_enabled(False)
    def nested():
        return torch.is_grad_enabled(), torch.enable_grad()(torch.is_grad_enabled)()

    running = steps()
    assert (bare(), next(running), torch.is_grad_enabled(), next(running)) == (False, False, True, False)
    assert nested() == (False, True)


def test_inference_tensors_stay_out_of_graphs():
    with torch.inference_mode():
        made = leaf(1) * 2
        made.add_(1)
    assert made.is_inference()
    assert (leaf(1) + made).requires_grad
    for refused in (lambda: made.add_(1), lambda: leaf(1) * made, made.requires_grad_, lambda: made._version):
        with pytest.raises(RuntimeError):
            refused()
    assert not made.clone().is_inference()


def test_anomaly_mode_names_the_forward_line():
    x = leaf(0)
    with torch.autograd.set_detect_anomaly(True):
        root_of_zero = x.sqrt() * 0
        with pytest.warns(UserWarning, match="root_of_zero = "), pytest.raises(RuntimeError, match="SqrtBackward0"):
            root_of_zero.backward()
    assert not torch.is_anomaly_enabled()


def test_nodes_show_their_names_and_edges():
    x = leaf(1)
    node = (x * 2).grad_fn
    (accumulator, index), (constant, _) = node.next_functions
    assert (type(node).__name__, node.name(), index, constant) == ("MulBackward0", "MulBackward0", 0, None)
    assert accumulator.variable is x


def test_a_node_can_be_called_for_its_rule():
    a, b = torch.tensor([2.0], requires_grad=True), torch.tensor([3.0], requires_grad=True)
    product = a * b
    assert [grad.item() for grad in product.grad_fn(torch.tensor([10.0]))] == [30, 20] and a.grad is None
    with pytest.raises(TypeError, match="1 gradients"):
        product.grad_fn()
    with pytest.raises(RuntimeError, match="shape"):
        product.grad_fn(torch.ones(5))


@pytest.mark.parametrize("change", [lambda x: x.set_(torch.ones(3)), lambda x: x.unsqueeze_(0)])
def test_a_leaf_may_change_shape_while_an_old_graph_lives(change):
    x = torch.ones(2, requires_grad=True)
    old = x * 2
    with torch.no_grad():
        change(x)
    x.sum().backward()
    assert x.grad.equal(torch.ones_like(x)) and old.requires_grad


def test_a_new_tensor_is_at_version_zero():
    made = [torch.rand(2), torch.randperm(3), torch.eye(2), torch.ones(2).index_fill(0, torch.tensor([0]), 2)]
    assert [tensor._version for tensor in made] == [0] * 4 and made[0].add_(1)._version == 1


def test_gradcheck_refuses_outputs_that_change_shape():
    with pytest.raises(AssertionError, match="shape or dtype"):
        torch.autograd.gradcheck(lambda x: x[x > 0], torch.zeros(1, dtype=torch.float64, requires_grad=True))
