"""A graph keeps nothing alive that eager code would free."""

import gc
import types
import weakref

import pytest

import torchtwin as torch
from torchtwin import nn
from torchtwin.compiler import explain

X = torch.linspace(-1, 1, 6).view(2, 3)
OWNER = None


@pytest.fixture(autouse=True)
def without_collector():
    gc.disable()
    yield
    gc.enable()


def replayed(compiled, *args):
    for _ in range(3):
        compiled(*args)
    assert explain(compiled).graphs[0].replays >= 2
    return compiled


class Plain:
    def __init__(self, weight):
        self.weight = weight


class Slotted:
    __slots__ = ("weight",)
    __init__ = Plain.__init__


OWNERS = {
    "list": (lambda weight: [[weight]], lambda owner: owner[0][0]),
    "dict": (lambda weight: {0: weight, Plain: 1}, lambda owner: owner[0]),
    "tuple": (lambda weight: ([weight], 1), lambda owner: owner[0][0]),
    "object": (Plain, lambda owner: owner.weight),
    "slots": (Slotted, lambda owner: owner.weight),
    "namespace": (lambda weight: types.SimpleNamespace(weight=weight), lambda owner: owner.weight),
    "closure": (lambda weight: lambda: weight, lambda owner: owner()),
}


@pytest.mark.parametrize("kind", OWNERS)
def test_a_global_that_is_replaced_is_freed(kind):
    global OWNER
    make, read = OWNERS[kind]
    OWNER = make(torch.ones(3))
    compiled, reference = replayed(torch.compile(lambda x: x * read(OWNER)), X), weakref.ref(read(OWNER))
    OWNER = None
    assert reference() is None and not explain(compiled).graphs
    OWNER = make(torch.zeros(3))
    assert not compiled(X).any()


@pytest.mark.parametrize("kind", OWNERS)
def test_an_argument_is_freed(kind):
    make, read = OWNERS[kind]
    owner = make(torch.ones(3))
    compiled = replayed(torch.compile(lambda owner: (X * read(owner)).sum(0)), owner)
    reference = weakref.ref(read(owner))
    del owner
    assert reference() is None
    assert not compiled(make(torch.zeros(3))).any()


@pytest.mark.parametrize("kind", OWNERS)
def test_another_owner_at_the_same_address_is_not_taken_for_the_first(kind):
    global OWNER
    make, read = OWNERS[kind]
    compiled = torch.compile(lambda x: x * read(OWNER))
    for factor in range(20):
        OWNER = None
        OWNER = make(factor)
        assert torch.equal(compiled(X), X * factor) and torch.equal(compiled(X), X * factor)


def test_what_is_held_only_weakly_is_seen_to_die():
    owner = Plain(2.0)
    reference = weakref.ref(owner)
    compiled = replayed(torch.compile(lambda x: x * reference().weight if reference() else x), X)
    del owner
    assert torch.equal(compiled(X), X)


def test_an_object_that_is_returned_is_freed():
    owner = Plain([torch.ones(3)])
    compiled = replayed(torch.compile(lambda owner: (X + 1, owner, owner.weight)), owner)
    assert compiled(owner)[2] is owner.weight
    reference = weakref.ref(owner.weight[0])
    del owner
    assert reference() is None


def test_a_module_in_a_cycle_is_collected():
    class Net(nn.Linear):
        @torch.compile
        def forward(self, x):
            return self.family[0].weight @ x.T

    net = Net(3, 3)
    net.family = [net]
    compiled = replayed(Net.forward, net, X)
    reference = weakref.ref(net.weight)
    del net
    gc.collect()
    assert reference() is None and not explain(compiled).graphs


def test_a_layer_that_is_replaced_is_freed():
    model = nn.Sequential(nn.Linear(3, 3), nn.ReLU())
    compiled, reference = replayed(torch.compile(model), X), weakref.ref(model[0].weight)
    model[0] = nn.Linear(3, 2)
    assert reference() is None and torch.equal(compiled(X), model(X))


def test_a_module_that_was_compiled_inside_python_is_freed():
    compiled = torch.compile(lambda net, x: net(x).sum().item())
    net = nn.Sequential(nn.Conv2d(1, 2, 1), nn.Conv2d(2, 1, 1)).eval()
    for _ in range(8):
        compiled(net, X[None, None])
    assert explain(compiled).parts
    reference = weakref.ref(net[0].weight)
    del net
    assert reference() is None and not explain(compiled).parts
