import copy
import importlib.util
import io
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest

import torchtwin as torch
from torchtwin import jit, nn

pytestmark = pytest.mark.filterwarnings("error")
SMALL, LARGE = torch.arange(6.0).view(3, 2), torch.arange(20.0).view(5, 4)


def graphs(module):
    run = module._runs["forward"]
    return torch.compiler.explain(getattr(run, "compiled", run)).graphs


def replays(module):
    return sum(graph.replays for graph in graphs(module))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.view(x.size(1), -1) * x.shape[0] + x.numel(),
        lambda x: x.reshape(x.shape[:-1] + (2, x.shape[-1] // 2)) / x.size(-1) ** 0.5,  # noqa: RUF005
        lambda x: x[: x.size(0) - 1, -(x.size(1) % 3) :] + torch.arange(x.size(0))[-1],
        lambda x: torch.zeros(torch.Size([x.size(0), 2 * x.size(1)])) + torch.tensor([x.size(0), 1]).sum(),
        lambda x: x.data + torch.as_tensor(x.size(0)).clamp(min=x.size(1)) + 7 // x.size(0) + (1 - x.size(1)),
        lambda x: x.new_ones(torch.as_tensor(x.size(0) / 2).long()) * x.shape.numel(),
        lambda x: nn.functional.interpolate(x[None, None], size=x.shape[::-1]),
    ],
)
def test_sizes_stay_dynamic(function):
    traced, expected = jit.trace(function, SMALL), function(LARGE)
    for _ in range(3):
        torch.testing.assert_close(traced(LARGE), expected)
    assert traced(SMALL).shape != expected.shape


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda x: x if x.sum() > 0 else -x, "Python boolean"),
        (lambda x: x * int(x.size(0)), "Python integer"),
        (lambda x: x * len(range(x.size(0))), "Python index"),
        (lambda x: x * x.sum().item(), "Python number"),
        (lambda x: x * len(x), "Using len"),
        (lambda x: sum(x), "Iterating"),
        (lambda x: x + torch.tensor(1.0), "registered as constants"),
        (lambda x: [x], "list at the output"),
    ],
)
def test_what_a_trace_fixes_is_warned_of_at_the_users_line(function, said):
    with pytest.warns(jit.TracerWarning, match=said) as caught:
        jit.trace(function, SMALL)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_branch_stays_as_it_was_unless_it_is_scripted():
    def choose(x):
        return x if x.sum() > 0 else -x

    with pytest.warns(jit.TracerWarning):
        assert jit.trace(choose, SMALL)(-SMALL).equal(-SMALL)
    scripted = jit.script(choose)
    assert jit.trace(lambda x: scripted(x + 0) * 2, SMALL)(-SMALL).equal(2 * SMALL)


def test_a_scripted_submodule_keeps_its_loop_and_a_straight_one_is_saved():
    class Rows(nn.Module):
        def forward(self, x):
            return sum(x[row] for row in range(x.size(0)))

    traced = jit.trace(nn.Sequential(nn.Tanh(), jit.script(Rows())), SMALL)
    torch.testing.assert_close(traced(LARGE), LARGE.tanh().sum(0))
    with pytest.raises(NotImplementedError, match="Python code"):
        traced.save(io.BytesIO())
    assert "tanh" in jit.trace(nn.Sequential(jit.script(nn.Tanh())), SMALL).code


@pytest.mark.parametrize(
    ("function", "example", "error"),
    [
        (lambda x, n: x * n, (SMALL, 2), RuntimeError),
        (lambda x: None, SMALL, RuntimeError),
        (lambda x: (x, 1), SMALL, RuntimeError),
        (lambda x: {"x": x}, SMALL, RuntimeError),
        (lambda x: LARGE, SMALL, RuntimeError),
        (lambda x, layer=nn.Linear(2, 2): layer(x), SMALL, RuntimeError),  # noqa: B008
        (lambda x: x, None, TypeError),
        (nn.ReLU().train, SMALL, AttributeError),
        (lambda x: x + np.random.rand(), SMALL, jit.TracingCheckError),
        (lambda x: x + torch.from_numpy(np.random.rand(2)), SMALL, jit.TracingCheckError),
    ],
)
def test_what_cannot_be_traced_is_refused_and_leaves_nothing_patched(function, example, error):
    with warnings.catch_warnings(), pytest.raises(error):
        warnings.simplefilter("ignore")
        jit.trace(function, example)
    assert not jit.is_tracing() and type(SMALL.shape[0]) is int and type(vars(torch.Tensor)["shape"]) is not property


def test_other_inputs_are_checked_and_draws_are_warned_of():
    with pytest.warns(jit.TracerWarning), pytest.raises(jit.TracingCheckError, match="Graphs differed"):
        jit.trace(lambda x: x * len(x), SMALL, check_inputs=[LARGE])
    with pytest.warns(jit.TracerWarning) as caught:
        traced = jit.trace(nn.Dropout(), torch.ones(99))
    assert "nondeterministic" in str(caught[0].message)
    assert len({tuple(traced(torch.ones(99)).tolist()) for _ in range(4)}) == 4


def test_arguments_are_those_of_the_trace():
    traced = jit.trace(lambda a, b=None, c=None: a[0] - c["k"], example_kwarg_inputs={"c": {"k": SMALL}, "a": [SMALL]})
    assert traced([LARGE], {"k": 1 + LARGE}).equal(traced(c={"k": 1 + LARGE}, a=[LARGE]))
    assert traced([LARGE], {"k": 1 + LARGE}).max() == -1
    for args in (([SMALL],), ([SMALL], 2), ([SMALL, SMALL], {"k": SMALL}), ([SMALL], {"k": SMALL}, SMALL)):
        with pytest.raises(RuntimeError):
            traced(*args)


def test_another_number_of_pieces_is_an_error():
    with pytest.raises(RuntimeError, match="trace it again"):
        jit.trace(lambda x: torch.cat(x.split(1)), SMALL)(LARGE)


def test_writes_to_inputs_and_to_new_tensors_are_repeated():
    def write(x):
        total = torch.zeros(2)
        total += x.mul_(2)[0]
        total[1] = 5
        return total

    traced = jit.trace(write, SMALL)
    for _ in range(3):
        assert traced(x := torch.ones(2, 2)).tolist() == [2, 5] and x.min() == 2
    assert SMALL.max() == 5


def test_a_function_keeps_its_backward():
    class Straight(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.round()

        @staticmethod
        def backward(ctx, grad):
            return grad * 3

    traced = jit.trace(lambda x: Straight.apply(x + 0.25), SMALL)
    for _ in range(3):
        traced(x := LARGE.clone().requires_grad_()).sum().backward()
        assert x.grad.min() == 3


def _model():
    return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Sequential(nn.Dropout(), nn.ReLU())).eval()


def test_a_trace_stays_in_its_mode_and_follows_its_weights():
    model = _model()
    traced, expected = jit.trace(model, SMALL), model(SMALL)
    assert isinstance(traced, jit.ScriptModule) and traced.state_dict().keys() == model.state_dict().keys()
    traced.train()
    for _ in range(3):
        torch.testing.assert_close(traced(SMALL), expected)
    assert replays(traced) and not model.training and model[1].num_batches_tracked == 0
    traced(SMALL).sum().backward()
    assert model[0].weight.grad is not None
    model[1].bias.data += 100
    torch.testing.assert_close(traced(SMALL), model(SMALL))
    twin = copy.deepcopy(traced).double()
    twin(SMALL.double())
    twin.load_state_dict(twin.state_dict() | {"1.bias": torch.full((2,), -99.0).double()}, assign=True)
    assert twin(SMALL.double()).max() == 0 < traced(SMALL).min()
    torch.testing.assert_close(traced.get_submodule("1")(SMALL), model[1](SMALL))


def test_several_methods_are_traced():
    class Coder(nn.Linear):
        def decode(self, y):
            return y @ self.weight

    coder = Coder(2, 4)
    traced = jit.trace_module(coder, {"forward": SMALL, "decode": LARGE})
    traced.save(stream := io.BytesIO())
    for module in (traced, jit.load(io.BytesIO(stream.getvalue())), jit.freeze(traced.eval(), ["decode"])):
        torch.testing.assert_close(module.decode(module(SMALL)), coder.decode(coder(SMALL)))


def test_autocast_is_part_of_the_trace():
    with torch.autocast("cpu"):
        traced = jit.trace(nn.Linear(2, 2), SMALL, check_trace=False)
    assert traced(SMALL).dtype is torch.bfloat16


def test_other_threads_do_not_see_the_tracer():
    seen = []

    def function(x):
        thread = threading.Thread(target=lambda: seen.append((jit.is_tracing(), type(nn.ReLU()(LARGE).shape[0]))))
        thread.start()
        thread.join()
        return x * jit.is_tracing()

    assert jit.trace(function, SMALL, check_trace=False)(SMALL).equal(SMALL) and seen == [(False, int)]


def _loaded(module, example):
    jit.trace(module, example).save(stream := io.BytesIO())
    return jit.load(io.BytesIO(stream.getvalue()))


@pytest.mark.parametrize("convert", [jit.trace, _loaded, lambda module, _: jit.script(module)])
@pytest.mark.parametrize("freeze", [jit.freeze, jit.optimize_for_inference])
def test_a_frozen_module_folds_a_copy_of_the_weights(convert, freeze):
    model, x = nn.Sequential(nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ReLU()).eval(), torch.randn(1, 8, 9, 9)
    model[1].running_var += 2
    source = convert(model, x)
    frozen, expected = freeze(source), model(x).detach()
    for parameter in source.parameters():
        parameter.data.zero_()
    for _ in range(4):
        torch.testing.assert_close(frozen(x), expected)
    assert not frozen.state_dict() and not frozen(x).requires_grad and replays(frozen)
    assert "batch_norm" not in graphs(frozen)[0].code


def test_a_preserved_attribute_can_still_change():
    frozen = jit.freeze(jit.trace(nn.Linear(2, 1), SMALL).eval(), ["bias"])
    before = [frozen(SMALL) for _ in range(3)][-1]
    frozen.bias.data += 1
    torch.testing.assert_close(frozen(SMALL), before + 1)


def test_freeze_refuses_what_pytorch_refuses():
    for arguments in ((_model(),), (jit.trace(_model(), SMALL).train(),), (jit.trace(_model(), SMALL), ["absent"])):
        with pytest.raises(RuntimeError):
            jit.freeze(*arguments)


def test_a_loaded_archive_is_replayed_and_follows_its_mode_and_weights():
    loaded = _loaded(model := _model(), SMALL)
    for _ in range(4):
        torch.testing.assert_close(loaded(SMALL), model(SMALL))
    assert replays(loaded)
    loaded.get_submodule("1").bias = torch.full((2,), -99.0)
    assert loaded(SMALL).max() == 0


def test_a_frozen_module_sees_what_its_own_methods_write():
    class Shift(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("by", torch.zeros(2))

        def forward(self, x):
            return x + 2 * self.by

        def grow(self, x):
            return self.by.add_(x[1]) + 0

    traced = jit.trace_module(Shift().eval(), {"forward": SMALL, "grow": SMALL}, check_trace=False)
    frozen = jit.freeze(traced, ["grow"])
    before = [frozen(SMALL) for _ in range(3)][-1]
    frozen.grow(SMALL)
    assert replays(frozen) and frozen(SMALL).equal(before + 2 * SMALL[1])


@pytest.mark.parametrize("writer", ["torchtwin", "torch"])
def test_traced_and_frozen_archives_cross_to_the_other_library_and_are_replayed_here(tmp_path, writer):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("needs PyTorch")

    def run(library, verb):
        launcher = ["-m", "torchtwin"] if library == "torchtwin" else []
        command = [sys.executable, *launcher, Path(__file__).with_name("crossing.py"), verb, tmp_path]
        return subprocess.check_output(command, text=True).splitlines()

    run(writer, "write")
    names = [f"{model}.{kind}" for model in ("Images", "Rarer", "Text", "Writes") for kind in ("frozen", "traced")]
    assert writer == "torch" or run("torch", "read") == names
    assert run("torchtwin", "read") == [f"{name} (None)" for name in names]


def test_a_class_that_is_defined_during_a_trace_is_no_op_of_it():
    traced = jit.trace(lambda x: type("Late", (nn.Tanh,), {})()(x), torch.ones(2))
    jit.save(traced, file := io.BytesIO())
    assert jit.load(io.BytesIO(file.getvalue()))(torch.zeros(2)).tolist() == [0, 0]
