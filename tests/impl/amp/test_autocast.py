import threading

import pytest

import torchtwin as torch
from torchtwin.nn import functional as F


def test_products_go_down_losses_go_up_and_the_rest_follows():
    x = torch.ones(2, 2)
    with torch.autocast("cpu"):
        product = x @ x
        results = [product, F.linear(x, x), product.relu(), F.mse_loss(product, x), x + 1, x.double() @ x.double()]
    assert [result.dtype for result in results] == [torch.bfloat16] * 3 + [torch.float32] * 2 + [torch.float64]
    assert (x @ x).dtype == torch.float32


def test_einsum_goes_down_only_when_it_is_a_matrix_product():
    x = torch.ones(2, 2)
    with torch.autocast("cpu"):
        assert torch.einsum("ij,jk->ik", x, x).dtype == torch.bfloat16
        assert torch.einsum("ij,ij->ij", x, x).dtype == torch.float32


def test_gradients_arrive_in_the_parameters_dtype_even_after_no_grad():
    layer = torch.nn.Linear(2, 1)
    with torch.autocast("cpu"):
        with torch.no_grad():
            layer(torch.ones(2))
        output = layer(torch.ones(2))
    output.backward()
    assert (layer.weight.grad.dtype, layer.weight.grad.tolist()) == (torch.float32, [[1, 1]])


def test_blocks_nest_and_stay_in_their_thread():
    x, seen = torch.ones(2, 2), []
    with torch.autocast("cpu", dtype=torch.float16):
        with torch.autocast("cpu", enabled=False):
            seen.append((x @ x).dtype)
        thread = threading.Thread(target=lambda: seen.append((x @ x).dtype))
        thread.start()
        thread.join()
        seen.append((x @ x).dtype)
    assert seen == [torch.float32, torch.float32, torch.float16]


@pytest.mark.parametrize("args", [("cuda",), ("cpu", torch.float32)])
def test_what_cannot_apply_warns_and_is_disabled(args):
    with pytest.warns(UserWarning, match="disabled"), torch.autocast(*args):
        assert torch.ones(1, 1).mm(torch.ones(1, 1)).dtype == torch.float32
        assert not torch.is_autocast_enabled("cpu")


def test_the_setters_work_outside_a_block_and_end_with_one():
    x = torch.ones(1, 1)
    torch.set_autocast_enabled("cpu", True)
    try:
        with torch.autocast("cpu"):
            torch.set_autocast_dtype("cpu", torch.float16)
            assert (x @ x).dtype == torch.get_autocast_dtype("cpu") == torch.float16
            torch.set_autocast_enabled("cpu", False)
            assert (x @ x).dtype == torch.float32
        assert (x @ x).dtype == torch.bfloat16
    finally:
        torch.set_autocast_enabled("cpu", False)
    assert (x @ x).dtype == torch.float32 and not torch.overrides.has_torch_function([x])


def test_a_training_loop_inside_one_block_keeps_one_cast_of_each_weight():
    layer, counts = torch.nn.Linear(2, 2), []
    optimizer = torch.optim.SGD(layer.parameters(), 0.1)
    with torch.autocast("cpu"):
        for _ in range(4):
            layer(torch.ones(2)).sum().backward()
            optimizer.step()
            counts.append(torch.memory.stats().live_tensors)
    assert counts[-1] <= counts[1]


@pytest.mark.parametrize("kind", [torch.nn.GRU, torch.nn.GRUCell, torch.nn.LSTMCell])
def test_a_recurrent_layer_takes_what_a_lowered_layer_gave(kind):
    layer, x = kind(2, 3), torch.nn.Linear(2, 2)(torch.ones(4, 2))
    with torch.autocast("cpu"):
        lowered = layer(x.bfloat16())[0]
    assert lowered.dtype is torch.bfloat16 and torch.allclose(lowered.float(), layer(x)[0], atol=0.03)


def test_a_composite_goes_down_where_it_holds_a_matrix_product():
    x = torch.eye(3) + 1
    with torch.autocast("cpu"):
        lowered = [torch.cov(x), torch.inner(x, x[0]), torch.tensordot(x, x, 1), torch.linalg.multi_dot([x, x, x])]
        kept = [torch.inner(x[0], x[0]), torch.tensordot(x, x), torch.lu(x.half())[0], F.linear_cross_entropy(x, x, x)]
    assert {result.dtype for result in lowered} == {torch.bfloat16}
    assert {result.dtype for result in kept} == {torch.float32}
