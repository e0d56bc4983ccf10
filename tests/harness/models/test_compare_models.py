import copy
import json
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torchtwin
from torchtwin_harness.testing import compare_models


class Attention(nn.Module):
    lookahead = 0

    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(16, 48), nn.Linear(16, 16)

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, -1)
        seen = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).tril(self.lookahead)
        return self.out((q @ k.mT / 4).masked_fill(~seen, -torch.inf).softmax(-1) @ v)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(16), Attention()
        self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Dropout(0.2), nn.Linear(32, 16))

    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


def transformer():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(50, 16), Block(), Block(), nn.Linear(16, 50))
    return model.eval(), copy.deepcopy(model), torch.randint(50, (2, 7))


def convnet(library=torch):
    library.manual_seed(0)
    nn = library.nn
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.Dropout(0.3), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(288, 4))


IMAGES = torch.randn(4, 3, 8, 8, generator=torch.Generator().manual_seed(1))


def failure(*args, **options):
    with pytest.raises(AssertionError) as raised:
        compare_models(*args, **options)
    return str(raised.value)


def statuses(folder):
    return {layer["name"]: layer["status"] for layer in json.loads((folder / "layers.json").read_text())["layers"]}


class Computing(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class HalfSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad / 2


def transpose(layer):
    layer.weight.data = layer.weight.data.T.contiguous()


@pytest.mark.parametrize(
    ("layer", "change", "hint"),
    [
        ("2.norm", lambda norm: setattr(norm, "eps", 1e-6), "eps is 1e-06"),
        ("2.norm", lambda norm: setattr(norm, "eps", 1.001e-5), "its settings move the result"),
        ("1.mlp.1", lambda gelu: setattr(gelu, "approximate", "tanh"), "approximate is 'tanh'"),
        ("2.attention", lambda attention: setattr(attention, "lookahead", 1), "in its own code"),
        ("1.attention.out", transpose, "1.attention.out.weight is transposed"),
    ],
)
def test_a_change_is_traced_to_its_layer(layer, change, hint):
    reference, candidate, tokens = transformer()
    change(candidate.get_submodule(layer))
    message = failure(reference, candidate, tokens)
    assert message.startswith(f"value: {layer} (") and hint in message and "Also at fault" not in message
    script = message[message.index("\n# ") :]
    with pytest.raises(AssertionError):
        exec(script, {"reference": reference, "candidate": candidate, "args": (tokens,), "kwargs": {}})
    exec(script, {"reference": reference, "candidate": copy.deepcopy(reference), "args": (tokens,), "kwargs": {}})


def test_an_epsilon_in_code_is_found_though_the_example_hides_it():
    def norm(eps):
        return nn.Sequential(Computing(lambda x: F.layer_norm(x, (16,), eps=eps))).eval()

    assert "value: 0 (Computing): on small inputs" in failure(norm(1e-5), norm(1e-6), 100 * torch.randn(3, 16))


def test_the_report_tells_the_fault_from_the_layers_that_inherit_it(tmp_path):
    reference, candidate, tokens = transformer()
    candidate[1].mlp[1].approximate = "tanh"
    failure(reference.train(), candidate.train(), tokens, out=tmp_path)
    found = statuses(tmp_path)
    names = ("1.norm", "1.mlp.1", "1.mlp", "3")
    assert [found[name] for name in names] == ["pass", "at fault", "holds a fault", "inherits"]
    page = (tmp_path / "layers.html").read_text()
    assert page.count("<svg") == 4 and "at 1.mlp.1</h1>" in page


def test_errors_that_each_pass_and_build_up_are_told_as_such():
    reference = nn.Sequential(*[Computing(torch.neg) for _ in range(20)]).eval()
    candidate = nn.Sequential(*[Computing(lambda x: x * -(1 + 1e-6)) for _ in range(20)]).eval()
    assert "no one layer is at fault" in failure(reference, candidate, torch.randn(100))


def test_a_deep_model_that_rounds_otherwise_needs_no_tolerance():
    class Backwards(nn.Linear):
        def forward(self, x):
            return (x.flip(-1)[..., None, :] * self.weight.flip(-1)).cumsum(-1)[..., -1] + self.bias

    def deep(linear):
        torch.manual_seed(0)
        return nn.Sequential(*[each for _ in range(30) for each in (linear(32, 32), nn.LayerNorm(32), nn.ReLU())])

    reference, candidate, x = deep(nn.Linear), deep(Backwards), torch.randn(8, 32)
    assert not torch.equal(reference(x), candidate(x))
    assert {layer.status for layer in compare_models(reference, candidate, x).layers} == {"pass"}


def test_training_agrees_across_libraries_and_leaves_both_models_as_they_were():
    reference, candidate = convnet(), convnet(torchtwin)
    before, generator = copy.deepcopy(reference.state_dict()), torch.get_rng_state()
    comparison = compare_models(reference, candidate, IMAGES, optimizer=("Adam", {"lr": 1e-3}))
    assert not comparison.unchecked and all(layer.status == "pass" for layer in comparison.layers)
    assert comparison.layers[1].own_backward and comparison.layers[1].backward
    torch.testing.assert_close(reference.state_dict(), before, rtol=0, atol=0)
    assert candidate[1].running_mean.tolist() == [0] * 8 and torch.equal(generator, torch.get_rng_state())
    assert all(weight.grad is None for model in (reference, candidate) for weight in model.parameters())


def test_a_wrong_gradient_buffer_or_mode_is_found():
    candidate = convnet()
    candidate[2] = Computing(lambda x: HalfSlope.apply(x.relu()))
    assert failure(convnet(), candidate, IMAGES).startswith("gradient: 2 (ReLU): the gradient of input 0")
    compare_models(convnet().eval(), candidate.eval(), IMAGES)
    assert failure(convnet().eval(), candidate, IMAGES, gradients=True).startswith("gradient: 2 ")
    candidate[2] = Computing(lambda x: x.relu().detach())
    assert failure(convnet(), candidate.train(), IMAGES).startswith("undefined: 2 ")
    candidate = convnet()
    candidate[1].momentum = 0.11
    assert failure(convnet(), candidate, IMAGES).startswith("state: 1 (BatchNorm2d): the buffer 1.running_")
    candidate = convnet()
    candidate[5].bias.requires_grad_(False)
    assert failure(convnet(), candidate, IMAGES).startswith("undefined: 5 (Linear): the gradient of 5.bias is None")
    assert "training is False" in failure(convnet(), convnet().eval(), IMAGES)


def test_weights_that_go_stale_show_only_in_optimizer_steps():
    class Caching(nn.Linear):
        def forward(self, x):
            stale = vars(self).setdefault("stale", self.weight.detach().clone())
            return F.linear(x, self.weight + (stale - self.weight).detach(), self.bias)

    candidate = convnet()
    candidate[5].__class__ = Caching
    compare_models(convnet(), candidate, IMAGES, steps=0)
    assert "in 3 optimizer steps" in failure(convnet(), candidate, IMAGES)


def test_weights_are_copied_by_a_map_and_those_without_a_place_are_listed():
    class Port(nn.Module):
        def __init__(self):
            super().__init__()
            self.matrix, self.bias = nn.Parameter(torch.zeros(3, 5)), nn.Parameter(torch.zeros(5))

        def forward(self, x):
            return x @ self.matrix + self.bias

    reference, x = nn.Linear(3, 5), torch.randn(2, 3)
    message = failure(reference, Port(), x, copy_weights=True)
    assert "weight was not copied: the candidate has no tensor weight" in message
    assert "the candidate's matrix was given nothing" in message
    assert "has shape [5, 3]" in failure(reference, Port(), x, copy_weights=True, names={"weight": "matrix"})
    with pytest.warns(UserWarning, match="did not check the gradients .* such as weight"):
        compare_models(reference, Port(), x, copy_weights=lambda _, w: w.T, names={"weight": "matrix"})


def test_an_opaque_candidate_is_judged_by_its_outputs():
    reference, candidate, tokens = transformer()
    compare_models(reference, lambda x: [candidate(x).numpy()], tokens)
    assert failure(reference, lambda x: np.zeros((2, 7, 50), "float32"), tokens).startswith("value: the model")
    assert failure(reference, lambda x: candidate(x) * torch.nan, tokens).startswith("value: the model")
    assert failure(reference, lambda x: candidate(x)[0], tokens).startswith("shape: ")
    assert failure(reference, lambda x: None, tokens).startswith("structure: ")
    assert failure(reference, lambda x: 1 / 0, tokens).startswith("exception: ")
    assert failure(reference, lambda x: candidate(x).bfloat16(), tokens).startswith("dtype: ")
    compare_models(reference, lambda x: candidate(x).bfloat16(), tokens, precision=torch.bfloat16)


@pytest.mark.filterwarnings("ignore")
def test_an_onnx_runtime_session_is_a_candidate(tmp_path):
    runtime, _ = pytest.importorskip("onnxruntime"), pytest.importorskip("onnx")
    reference = convnet().eval()
    torch.onnx.export(reference, (IMAGES,), path := str(tmp_path / "net.onnx"), dynamo=False)
    compare_models(reference, session := runtime.InferenceSession(path), IMAGES)
    reference[1].eps = 1e-3
    assert failure(reference, session, IMAGES).startswith("value: the model")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("precision", "lower"),
    [
        ("bfloat16", lambda model: copy.deepcopy(model).bfloat16()),
        ("int8", lambda model: torch.ao.quantization.quantize_dynamic(model, {nn.Linear})),
    ],
)
def test_a_coarser_model_is_held_to_its_own_precision(precision, lower):
    reference, candidate, tokens = transformer()
    assert compare_models(reference, lower(candidate), tokens).precision == precision
    transpose(candidate[2].attention.out)
    assert failure(reference, lower(candidate), tokens).startswith("value: 2.attention.out ")


def test_fused_layers_are_judged_together():
    reference = convnet().eval()
    reference[1].running_var += 1
    fused = torch.ao.quantization.fuse_modules(reference, ["0", "1", "2"])
    assert [layer.status for layer in compare_models(reference, fused, IMAGES).layers[:3]] == ["skipped"] * 3
    fused[0][0].bias.data += 0.01
    assert failure(reference, fused, IMAGES).startswith("value: the model")


def test_a_compilers_fault_is_traced_by_compiling_layer_after_layer():
    def backend(graph, inputs):
        for node in graph.graph.nodes:
            if "gelu" in str(node.target):
                node.kwargs = {"approximate": "tanh"}
        graph.recompile()
        return graph

    reference, x = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.GELU(), nn.Tanh())).eval(), torch.randn(9, 4)
    compare_models(reference, torch.compile(reference, backend="eager"), x)
    assert "value: 1.0 (GELU): once compiled" in failure(reference, torch.compile(reference, backend=backend), x)


def test_a_model_on_another_device_gets_the_same_dropout_masks():
    from torch._lazy import ts_backend

    ts_backend.init()
    reference = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.5))
    comparison = compare_models(reference, copy.deepcopy(reference).to("lazy"), torch.randn(4, 8), gradients=False)
    assert [layer.status for layer in comparison.layers] == ["pass"] * 3


def test_a_model_behind_an_adapter_is_traced_too():
    mx, mlx = pytest.importorskip("mlx.core"), pytest.importorskip("mlx.nn")
    reference = nn.Sequential(nn.Linear(4, 4), nn.GELU()).eval()
    linear = mlx.Linear(4, 4)
    linear.weight, linear.bias = (mx.array(each.detach().numpy()) for each in reference[0].parameters())
    names, x = {"0": "layers.0", "1": "layers.1"}, torch.randn(5, 4)
    compare_models(reference, mlx.Sequential(linear, mlx.GELU()), x, names=names)
    assert failure(reference, mlx.Sequential(linear, mlx.GELU("tanh")), x, names=names).startswith("value: 1 ")


def test_a_pytorch_model_is_sent_to_torchtwin():
    reference = convnet()
    comparison = compare_models(reference, reference, IMAGES, target="torchtwin")
    assert comparison.candidate == "Sequential on torchtwin"
    assert comparison.layers[-1].own_backward.candidate != comparison.layers[-1].own_backward.reference


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"precision": "int3"}, "must be one of"),
        ({"names": {"wieght": "kernel"}}, "no part of a name"),
        ({"only": "nowhere"}, "no such layer"),
        ({"steps": 2, "gradients": False}, "need the gradients"),
        ({"optimizer": ("Best", {})}, "must be such as"),
        ({"device": "meta"}, "no values"),
        ({"args": IMAGES[0, 0]}, "the reference fails on these inputs"),
        ({"args": IMAGES * torch.nan}, "nothing to compare"),
        ({"candidate": lambda x: x, "gradients": True}, "none to compare"),
    ],
)
def test_what_cannot_be_compared_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        compare_models(**{"reference": convnet(), "candidate": convnet(), "args": IMAGES} | options)


def test_the_command_takes_two_factories(tmp_path):
    source = """
        import os, torch
        def ours(eps=1e-5):
            return torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4, eps=eps)), (torch.randn(3, 4),)
        def theirs():
            return ours(1e-3)
        def crashing():
            model = ours()[0]
            model[1].forward = lambda x: os.abort()
            return model
    """
    (tmp_path / "nets.py").write_text(textwrap.dedent(source))

    def run(candidate):
        words = ["compare-models", "nets.py:ours", candidate, "--target", "torchtwin", "--train"]
        command = [sys.executable, "-m", "torchtwin_harness", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    finished = run("nets.py:theirs")
    assert finished.returncode == 1 and finished.stdout.startswith("value: 1 (LayerNorm)"), finished.stderr
    assert statuses(tmp_path / "report") == {"0": "pass", "1": "at fault", "": "holds a fault"}
    assert run("nets.py:crashing").stdout.startswith("crash: 1 (LayerNorm)")
