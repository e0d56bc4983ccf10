"""A compiled function gives what eager gives, whatever changes between calls."""

import abc
import collections
import contextlib
import contextvars
import copy
import dataclasses
import functools
import gc
import inspect
import itertools
import pickle
import random
import sys
import threading
import types
import warnings
import weakref

import numpy as np
import pytest

import torchtwin as torch
from torchtwin import nn
from torchtwin.compiler import explain
from torchtwin.nn import functional as F

X = torch.linspace(-1, 1, 6).view(2, 3)
FACTOR, SETTINGS, CALLS = 2.0, types.ModuleType("outer"), 0


def replays(compiled):
    return sum(graph.replays for graph in explain(compiled).graphs)


def warm(function, *args, **kwargs):
    compiled = torch.compile(function)
    for _ in range(3):
        compiled(*args, **kwargs)
    return compiled


class Box:
    shared = 1.0

    def __init__(self):
        self.factor, self.items, self.table = 2.0, [1.0, [2.0]], {"a": 1.0}
        self.ordered, self.members = collections.OrderedDict(a=1.0, b=2.0), {1}

    @property
    def twice(self):
        return 2 * self.factor

    def method(self, x, extra=1.0):
        return x + extra


class Slotted:
    __slots__ = ("factor",)


def changes():
    """Pairs of a function and a change that it must notice."""
    box, slotted, module, local = Box(), Slotted(), types.ModuleType("settings"), threading.local()
    slotted.factor = module.factor = local.factor = 2.0
    variable, cell, weight = contextvars.ContextVar("factor", default=2.0), 2.0, torch.ones(3)
    cls = type("Derived", (type("Base", (), {"factor": 2.0}),), {})
    instance, reference, bound = cls(), weakref.ref(box), functools.partial(torch.add, alpha=2.0)

    by_address, SETTINGS.inner = {id(box): 2.0}, module
    Box.scaled = functools.wraps(lambda self, x: x)(lambda *args: None)
    options, defaults = types.SimpleNamespace(depth=2), types.SimpleNamespace(depth=2)
    abstract = abc.ABCMeta("Abstract", (), {})

    def set_cell():
        nonlocal cell
        cell = 3.0

    def helper(x, extra=1.0):
        return x + extra

    def put(target, name, value):
        return lambda: setattr(target, name, value)

    return {
        "attribute": (lambda x: x * box.factor, put(box, "factor", 3.0)),
        "attribute's type": (lambda x: x.long() * box.factor, put(box, "factor", 2)),
        "property": (lambda x: x * box.twice, put(box, "factor", 3.0)),
        "computed name": (lambda x: x * getattr(box, "fac" + "tor"[: len(x) + 1]), put(box, "factor", 3.0)),
        "absent attribute": (lambda x: x * getattr(box, "late", 1.0), put(box, "late", 3.0)),
        "shadowed class attribute": (lambda x: x * box.shared, put(box, "shared", 3.0)),
        "shadowed method": (lambda x: box.method(x), put(box, "method", torch.neg)),
        "base class": (lambda x: x * instance.factor, put(cls.__base__, "factor", 3.0)),
        "class of an instance": (
            lambda x: x * instance.factor,
            put(instance, "__class__", type("B", (), {"factor": 3})),
        ),
        "slot": (lambda x: x * slotted.factor, put(slotted, "factor", 3.0)),
        "nested list": (lambda x: x * box.items[1][0], lambda: box.items[1].insert(0, 3.0)),
        "dict": (lambda x: x * sum(box.table.values()), lambda: box.table.update(b=2.0)),
        "order": (lambda x: x * next(iter(box.ordered.values())), lambda: box.ordered.move_to_end("a")),
        "set": (lambda x: x * (2 in box.members), lambda: box.members.add(2)),
        "cell": (lambda x: x * cell, set_cell),
        "module": (lambda x: x * module.factor, put(module, "factor", 3.0)),
        "thread's variable": (lambda x: x * local.factor, put(local, "factor", 3.0)),
        "context variable": (lambda x: x * variable.get(), lambda: variable.set(3.0)),
        "weak reference": (lambda x: x * reference().factor + box.shared, put(box, "factor", 3.0)),
        "partial": (lambda x: bound(x, x), lambda: bound.keywords.update(alpha=3.0)),
        "default": (lambda x: helper(x), put(helper, "__defaults__", (3.0,))),
        "default in a signature": (
            lambda x: x * inspect.signature(helper).parameters["extra"].default,
            put(helper, "__defaults__", (3.0,)),
        ),
        "annotation": (
            lambda x: x * (inspect.signature(box.scaled).parameters["x"].annotation is int),
            lambda: Box.scaled.__wrapped__.__annotations__.update(x=int),
        ),
        "__dict__": (lambda x: x * sum(value == 2.0 for value in box.__dict__.values()), put(box, "items", 2.0)),
        "vars": (lambda x: x * vars(box)["table"]["a"], lambda: box.table.update(a=3.0)),
        "id": (lambda x: x * by_address[id(box)], lambda: by_address.update({id(box): 3.0})),
        "absent from a module": (lambda x: x * getattr(module, "late", 1.0), put(module, "late", 3.0)),
        "path through modules": (lambda x: x * SETTINGS.inner.factor, put(SETTINGS.inner, "factor", 3.0)),
        "code": (lambda x: helper(x), put(helper, "__code__", (lambda x, extra=1.0: x - extra).__code__)),
        "attribute of a partial": (lambda x: x * getattr(bound, "factor", 1.0), put(bound, "factor", 3.0)),
        "field of a format": (lambda x: x * len("{0.factor}".format(box)), put(box, "factor", 3.25)),  # noqa: UP030, UP032
        "equal namespaces": (lambda x: x * (options == defaults), put(options, "depth", 3)),
        "virtual subclass": (lambda x: x * isinstance(box, abstract), lambda: abstract.register(Box)),
        "values through data": (lambda x: x * weight, lambda: weight.data.mul_(3)),
        "values through NumPy": (lambda x: x * weight, lambda: weight.numpy().fill(3)),
        "other data": (lambda x: x * weight.data, put(weight, "data", torch.full((3,), 3.0))),
        "shape of a weight": (lambda x: x * weight.shape[0], put(weight, "data", torch.ones(5))),
        "requires_grad": (lambda x: x * weight.requires_grad, weight.requires_grad_),
        "attribute of a tensor": (lambda x: x * getattr(weight, "factor", 1.0), put(weight, "factor", 3.0)),
    }


@pytest.mark.parametrize("name", changes())
def test_a_replay_is_used_until_what_it_read_changes(name):
    function, change = changes()[name]
    compiled = warm(function, X)
    before = compiled(X)
    assert replays(compiled) == 3, explain(compiled)
    change()
    assert name.startswith(("values", "other data")) or "not in use now" in str(explain(compiled))
    expected = function(X)
    assert expected.dtype != before.dtype or not torch.equal(expected, before)
    for _ in range(2):
        torch.testing.assert_close(compiled(X), expected, rtol=0, atol=0)


def test_a_class_may_be_touched_if_it_is_left_as_it_was():
    box = Box()
    compiled = warm(lambda x: x * box.shared, X)
    copy.copy(box)
    Box.shared = Box.shared
    compiled(X)
    assert replays(compiled) == 3


def test_globals_and_built_ins_are_guarded(monkeypatch):
    compiled = warm(lambda x: x * FACTOR * len(x), X)
    monkeypatch.setitem(globals(), "FACTOR", 5.0)
    assert torch.equal(compiled(X), X * 10)
    monkeypatch.setitem(globals(), "len", lambda _: 1)
    assert torch.equal(compiled(X), X * 5)


def effects():
    """Functions that give or do something else at each call, beside a way to see what they did."""
    log, box, count, stream, array = [], Box(), itertools.count(), random.Random(0), np.zeros(1)
    start = CALLS
    steps, weight = (n for n in range(100)), torch.ones(3, requires_grad=True)

    def counts(x):
        box.factor += 1
        return x * box.factor

    def counts_in_its_module(x):
        sys.modules[__name__].CALLS += 1
        return x * (CALLS > 0)

    def stores(x):
        box.last = x + 1
        return x

    def toggles(x):
        box.table["a"] = -box.table["a"]
        return x * box.table["a"]

    def writes_an_array(x):
        array[0] += 1
        return x * array[0]

    def by_vars(x):
        vars(box)["factor"] += 1
        return x * 2

    def trains(x):
        (x * weight).sum().backward()
        return weight.grad + 0

    def suppresses(x):
        x.add_(1)
        with contextlib.suppress(IndexError):
            return x[0][x[0, :1].long()]
        return x

    def picks(x):
        picked = torch.arange(9)[x.max().long()]
        return torch.rand(1) * int(picked)

    def rebinds(x):
        weight.data = weight.data + 1
        return x * weight

    return {
        "list": (lambda x: log.append(1) or x + 1, lambda: len(log)),
        "counter": (counts, lambda: box.factor),
        "counter in a module": (counts_in_its_module, lambda: CALLS - start),
        "counter in a __dict__": (
            lambda x: box.__dict__.update(factor=len(box.items) + box.factor) or x,
            lambda: box.factor,
        ),
        "stored tensor": (stores, lambda: box.last.tolist()),
        "toggle": (toggles, lambda: box.table["a"]),
        "iterator": (lambda x: x * next(count), lambda: repr(count)),
        "generator": (lambda x: x * next(steps), lambda: None),
        "random": (lambda x: x * stream.random(), stream.getstate),
        "array": (writes_an_array, array.tolist),
        "vars": (by_vars, lambda: box.factor),
        "item": (lambda x: x * x.sum().item(), lambda: None),
        "tolist": (lambda x: x * x.tolist()[0][0], lambda: None),
        "backward": (trains, lambda: weight.grad.tolist()),
        "data": (rebinds, weight.tolist),
        "seed": (lambda x: torch.manual_seed(1) and x + torch.rand(3), lambda: None),
        "branch": (lambda x: x + 1 if x.sum() > 15 else x - 1, lambda: None),
        "draws that start late": (lambda x: F.rrelu(2 - x, training=True) * bool(x.sum() < 15), lambda: None),
        "suppressed error": (suppresses, lambda: None),
        "constant picked by a value": (picks, lambda: None),
        "count of a mask": (lambda x: x * len(x[x > 1.5]), lambda: None),
        "mask after a write": (lambda x: x.add_(0.5) * len(x[x > 2]), lambda: None),
        "tensor as a size after a draw": (lambda x: torch.rand(9)[: x.max().long()].sum(0, keepdim=True), lambda: None),
    }


@pytest.mark.parametrize("name", effects())
def test_what_differs_from_call_to_call_is_as_in_eager(name):
    runs = []
    for prepare in (lambda function: function, torch.compile):
        function, state = effects()[name]
        function = prepare(function)
        torch.manual_seed(0)
        runs.append([(function(X + step).tolist(), state(), torch.rand(1).item()) for step in range(7)])
    assert runs[0] == runs[1]


def test_a_number_is_read_in_a_replay_only_if_it_follows_from_sizes():
    def filled(x):
        total = torch.zeros(2)
        first = total[0]
        total += x.sum()
        return x * float(first)

    assert replays(warm(lambda x: torch.rand(int(torch.tensor(len(x)) * 2)), X)) == 2
    assert torch.equal(warm(filled, X)(X + 1), filled(X + 1))


def test_printing_and_warning_go_on(capsys):
    warm(lambda x: print("here") or x, X)
    assert capsys.readouterr().out == "here\n" * 3
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        compiled = warm(lambda x: warnings.warn("careful", stacklevel=1) or x, X)
    assert len(seen) == 3
    assert "test_guards.py" in explain(compiled).obstacle


def test_an_argument_that_is_changed_is_changed_each_time():
    compiled = torch.compile(lambda x, found: found.append(x + 1))
    for _ in range(3):
        compiled(X, found := [])
        assert len(found) == 1


def test_arguments_are_guarded():
    def function(x, y, *, factor=1):
        return (x + y) * factor * (2 if x is y else 1) * x.stride(0), x.requires_grad

    compiled, other = torch.compile(function, recompile_limit=20), X + 1
    calls = [((X, other), {}), ((X, X), {}), ((X.t().contiguous().t(), other), {}), ((X.double(), other), {})]
    calls += [((X, other), {"factor": factor}) for factor in (0.0, -0.0, 0, False)]
    calls.append(((X.clone().requires_grad_(), other), {}))
    for args, kwargs in calls:
        for _ in range(2):
            compiled._patience = 0
            compiled(*args, **kwargs)
    before = replays(compiled)
    for args, kwargs in calls:
        assert repr(compiled(*args, **kwargs)) == repr(function(*args, **kwargs))
    assert replays(compiled) - before == len(explain(compiled).graphs) == len(calls)


def test_an_input_that_is_a_captured_tensor_is_told_apart():
    weight = torch.ones(2, 3)
    compiled = warm(lambda x: x + (x is weight), X)
    assert torch.equal(compiled(weight), weight + 1)
    assert torch.equal(compiled(X), X)


def test_writes_and_views_keep_their_aliasing():
    def function(x, y):
        x.add_(1)
        return y * 2, x[0]

    compiled = warm(function, torch.zeros(3), torch.zeros(3))
    base = torch.zeros(4)
    doubled, first = compiled(base[:3], base[1:])
    assert (doubled.tolist(), first._base is base, replays(compiled)) == ([2, 2, 0], True, 3)


def test_a_write_through_a_view_gives_its_base_a_history():
    def function(x):
        y = torch.zeros(2, 6)
        y[:, 1::2].copy_(x)
        return y * y

    x = X.clone().requires_grad_()
    compiled = warm(function, x)
    compiled(x).sum().backward()
    assert replays(compiled) == 3 and torch.equal(x.grad, 2 * X)


def test_modes_are_guarded_and_those_inside_are_replayed():
    layer = nn.Linear(3, 3)

    def function(x):
        with torch.no_grad():
            fixed = layer(x)
        return fixed, layer(x), torch.ones(1)

    compiled = warm(function, X)
    assert ([y.requires_grad for y in compiled(X)], replays(compiled)) == ([False, True, False], 3)
    with torch.no_grad():
        assert not compiled(X)[1].requires_grad
    with torch.inference_mode():
        assert compiled(X)[1].is_inference()
    with torch.autocast("cpu"):
        assert compiled(X)[1].dtype == torch.bfloat16
    torch.set_default_dtype(torch.float64)
    try:
        assert compiled(X)[2].dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(torch.vmap(compiled)(X)[1], layer(X))


def test_hooks_and_changes_to_a_module_are_seen():
    model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.ReLU()).eval()
    compiled, calls = warm(model, X), []
    handle = model[0].register_forward_hook(lambda *_: calls.append(1))
    for _ in range(3):
        compiled(X)
    assert len(calls) == 3
    handle.remove()
    for change in (
        lambda: model.__setitem__(2, nn.Tanh()),
        lambda: setattr(model[0], "weight", nn.Parameter(torch.eye(3))),
        lambda: nn.utils.parametrizations.weight_norm(model[0]),
        lambda: model.append(nn.Sigmoid()),
        model.train,
    ):
        change()
        compiled.forward._patience = 0
        for _ in range(2):
            torch.manual_seed(0)
            expected = model(X)
            torch.manual_seed(0)
            assert torch.equal(compiled(X), expected)


def test_training_follows_eager_to_the_bit():
    losses = []
    for prepare in (lambda model: model, torch.compile):
        torch.manual_seed(0)
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        model = prepare(nn.Sequential(nn.BatchNorm1d(4), layer))
        optimizer, seen = torch.optim.AdamW(model.parameters()), []
        for _ in range(5):
            optimizer.zero_grad()
            loss = F.mse_loss(model(torch.randn(3, 4, 8)), torch.randn(3, 4, 8))
            loss.backward()
            optimizer.step()
            seen.append(loss.item())
        losses.append([*seen, *(value.tolist() for value in model.state_dict().values())])
    assert losses[0] == losses[1]
    assert replays(model) == 4


def test_an_error_in_a_replay_is_raised_by_the_python_or_caught_there():
    table = torch.arange(3.0)

    def lenient(index):
        try:
            return table[index]
        except IndexError:
            return table[:1] - 1

    good, bad = torch.tensor([1]), torch.tensor([7])
    assert warm(lenient, good)(bad).tolist() == [-1]
    with pytest.raises(IndexError):
        warm(lambda index: table[index], good)(bad)


@dataclasses.dataclass
class Output:
    first: torch.Tensor
    rest: list


def test_results_are_made_anew():
    Pair, kept = collections.namedtuple("Pair", "a b"), []
    compiled = warm(lambda x: (Output(x + 1, [x.shape]), Pair(x.max(0), {"k": None}), kept), X)
    output, pair, same = compiled(X)
    assert replays(compiled) == 3
    assert (output.rest, pair.a.indices.tolist(), pair.b) == ([(2, 3)], [1, 1, 1], {"k": None})
    assert same is kept and compiled(X)[0].rest is not output.rest


def test_changing_sizes_are_seldom_recorded_and_few_graphs_are_kept():
    compiled = torch.compile(lambda x: x.sum() * 2, recompile_limit=3)
    for size in range(1, 2001):
        assert compiled(torch.ones(size)) == 2 * size
    report = explain(compiled)
    assert report.recordings <= 4 and len(report.graphs) == 3
    for _ in range(1000):
        compiled(torch.ones(3000))
    assert explain(compiled).graphs[0].replays > 800


def test_a_lasting_obstacle_is_seldom_met_and_fullgraph_warns_of_it():
    compiled = torch.compile(lambda x: x.sum().item(), fullgraph=True)
    with pytest.warns(UserWarning, match="reads values with item") as seen:
        for _ in range(200):
            compiled(X)
    assert (len(seen), explain(compiled).recordings) == (1, 2)


def test_the_switches_that_turn_compiling_off(monkeypatch):
    compiled = warm(lambda x, inner=torch.compiler.disable(lambda x: x + 1): inner(x), X)  # noqa: B008
    assert not replays(compiled) and "compiler.disable" in explain(compiled).obstacle
    monkeypatch.setattr(torch._dynamo.config, "disable", True)
    assert torch.compile(warm) is warm


def test_convolutions_are_compiled_inside_python_that_must_run():
    body = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 16, 1))
    model, x, calls = nn.Sequential(nn.Identity(), body).eval().requires_grad_(False), torch.randn(1, 3, 9, 9), []
    model[0].register_forward_hook(lambda *_: calls.append(1))
    compiled = torch.compile(lambda x: model(x).sum().item())
    for step in range(12):
        body[3].bias.data += 1
        assert compiled(x + step) == pytest.approx(body(x + step).sum().item(), rel=1e-5)
    ((_, whole),) = explain(compiled).parts
    ((_, inner),) = whole.parts
    assert len(calls) == 12 and inner.graphs[0].replays > 2
    assert "fused conv2d + batch_norm + relu" in str(explain(compiled))
    body.forward = lambda x: x * 0
    assert compiled(x) == 0


@torch.compile
def decorated(x, factor=2):
    """Doubles."""
    return x * factor


def test_compiled_things_bind_copy_pickle_and_die():
    class Holder:
        factor = 3

        @torch.compile
        def scale(self, x):
            return x * self.factor

    assert torch.equal(Holder().scale(X), X * 3)
    assert pickle.loads(pickle.dumps(decorated)) is decorated and decorated.__doc__ == "Doubles."
    compiled = warm(nn.Linear(3, 1), X)
    for twin in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        nn.init.zeros_(twin.weight)
        assert torch.equal(twin(X), twin.bias.expand(2, 1)) and not torch.equal(twin(X), compiled(X))
        assert replays(twin) == 1
    assert b"_graph" not in pickle.dumps((compiled, torch.compile(F.mse_loss), torch.compiler.disable(nn.ReLU())))
    compiled._orig_mod = nn.Tanh()
    assert torch.equal(compiled(X), compiled(X)) and torch.equal(compiled(X), X.tanh()) and replays(compiled) == 2
    layer = nn.Linear(3, 1)
    layer.compile()
    assert torch.equal(layer(X), layer(X)) and replays(layer) == 1
    assert "forward" not in vars(copy.deepcopy(layer))
    reference = weakref.ref(layer)
    del layer
    gc.collect()
    assert reference() is None


def test_a_recorded_call_leaves_no_reference_to_its_arguments():
    weight, x = torch.ones(3), X + 1
    compiled, reference = torch.compile(lambda x: x * weight), weakref.ref(x)
    gc.disable()
    try:
        compiled(x)
        del x
        assert reference() is None
        torch.utils.swap_tensors(weight, torch.zeros(3))
    finally:
        gc.enable()
    assert not compiled(X).any()


def test_recording_leaves_the_tracer_and_the_built_ins_as_they_were():
    before = sys.gettrace(), getattr
    with pytest.raises(ZeroDivisionError):
        torch.compile(lambda x: (x + 1, 1 / 0))(X)
    assert (sys.gettrace(), getattr) == before and torch._C._replay_modes() >= 0


def test_one_compiled_function_calls_another_and_threads_share_it():
    inner = torch.compile(lambda x: x * FACTOR)
    outer, wrong = torch.compile(lambda x: inner(x).exp().sum()), []

    def work(seed):
        x = torch.full((70000,), seed / 8)
        wrong.extend(1 for _ in range(10) if outer(x) != (x * FACTOR).exp().sum())

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong and replays(outer) > 0
