import copy

import pytest

import torchtwin as torch
from torchtwin import nn
from torchtwin.testing import assert_close
from torchtwin.utils._python_dispatch import BaseTorchDispatchMode, TorchDispatchMode
from torchtwin.utils._pytree import tree_map_only
from torchtwin.utils.flop_counter import FlopCounterMode

aten = torch.ops.aten


class Log(TorchDispatchMode):
    def __enter__(self):
        super().__enter__()
        self.names = []
        return self.names

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.append(str(func).removeprefix("aten."))
        return func(*args, **kwargs)


class Boxed(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        box = cls._make_wrapper_subclass(cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype)
        box.inner = inner
        return box

    def __init__(self, inner):
        pass

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(cls, lambda box: box.inner, (args, kwargs))
        return tree_map_only(torch.Tensor, cls, func(*args, **kwargs))


def network():
    torch.manual_seed(0)
    block = nn.TransformerEncoderLayer(4, 2, 6, 0.2, batch_first=True)
    layers = nn.Conv1d(2, 3, 2, padding="same"), nn.BatchNorm1d(3), nn.ReLU(True), nn.MaxPool1d(2), block, nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(12, 3))


def step(model, x):
    y = model(x).clone().to(x.device, x.dtype)
    y[:, 0] *= 2
    y[0].sigmoid_()
    nn.functional.cross_entropy(y, torch.tensor([0, 2])).backward()
    return y.detach(), x.grad, [p.grad for p in model.parameters()], list(model.buffers())


def test_a_mode_sees_forward_and_backward_by_the_names_of_aten():
    layer, x = nn.Linear(3, 2), torch.ones(4, 3)
    with Log() as names:
        (layer(x).relu_()[0] + 1).sum().backward()
        torch.ones(1)
    assert names[:6] == ["t.default", "addmm.default", "relu_.default", "select.int", "add.Tensor", "sum.default"]
    assert names[-1] == "ones.default"
    assert {"threshold_backward.default", "mm.default", "sum.dim_IntList"} <= set(names[6:])


def test_a_mode_that_only_looks_changes_nothing():
    expected = step(network(), torch.randn(2, 2, 8, requires_grad=True))
    with BaseTorchDispatchMode(), Log():
        assert_close(step(network(), torch.randn(2, 2, 8, requires_grad=True)), expected)


def test_what_a_mode_gives_gets_the_ops_own_history():
    class Cached(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            return cache if func is aten.exp.default else func(*args, **kwargs)

    x, cache = torch.zeros(2, requires_grad=True), torch.tensor([3.0, 4.0])
    with Cached():
        y = x.exp()
    y.sum().backward()
    assert y.tolist() == x.grad.tolist() == [3, 4]
    assert not cache.requires_grad


def test_a_wrapper_subclass_runs_a_network_and_its_backward():
    expected = step(network(), torch.randn(2, 2, 8, requires_grad=True))
    found = step(network(), Boxed(torch.randn(2, 2, 8)).requires_grad_())
    assert type(found[0]) is type(found[1]) is Boxed
    assert_close(tree_map_only(Boxed, lambda box: box.inner, found), expected)


def test_a_wrapper_can_be_a_parameter():
    layer = nn.Linear(2, 2, bias=False)
    layer.weight = nn.Parameter(Boxed(torch.eye(2)))
    layer(torch.ones(2)).sum().backward()
    torch.optim.SGD(layer.parameters(), 1).step()
    weight = copy.deepcopy(layer).double().weight
    assert isinstance(weight, nn.Parameter)
    assert_close(weight.inner, torch.eye(2, dtype=torch.float64) - 1)


def test_a_subclass_with_memory_of_its_own_can_pass_an_op_on():
    seen = []

    class Noted(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_dispatch__(func, types, args, kwargs)

    result = torch.Tensor._make_subclass(Noted, torch.ones(2)) * 2
    assert (type(result), result.tolist(), seen) == (torch.Tensor, [2, 2], [aten.mul.Tensor])


def test_a_call_that_no_handler_takes_is_refused():
    kind = type("Deaf", (torch.Tensor,), {"__torch_dispatch__": classmethod(lambda *_: NotImplemented)})
    with pytest.raises(TypeError, match="Deaf"):
        torch.Tensor._make_wrapper_subclass(kind, (2,)) + 1


def test_aten_has_our_ops_and_no_others():
    x = torch.arange(4.0)
    assert aten.slice.Tensor(aten.add(x, x, alpha=2), 0, 2).tolist() == [6, 9]
    assert aten.linalg_vector_norm.default(x, 1) == 6
    assert not hasattr(aten, "cudnn_convolution")


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_flops_are_counted_by_module_in_forward_and_backward(device):
    with torch.device(device):
        model = nn.Sequential(nn.Conv2d(2, 4, 3, stride=2), nn.Flatten(), nn.Linear(16, 5))
        x = torch.ones(3, 2, 5, 5)
    with FlopCounterMode(display=False) as counter:
        model(x).sum().backward()
    convolution, product = 2 * 3 * 4 * (4 * 2 * 9), 2 * 3 * 16 * 5
    totals = {name: sum(counts.values()) for name, counts in counter.get_flop_counts().items()}
    assert totals["Sequential.0"] == 2 * convolution
    assert totals["Sequential.2"] == 3 * product
    assert totals["Sequential"] == counter.get_total_flops() == 2 * convolution + 3 * product
    assert " - aten.addmm" in counter.get_table()


def test_a_lazy_conjugate_keeps_its_history_under_a_mode():
    z = torch.tensor([1j, 2], requires_grad=True)
    with BaseTorchDispatchMode():
        torch.constant_pad_nd(z.conj(), (0, 1)).imag.sum().backward()
    assert z.grad.tolist() == [-1j, -1j]
