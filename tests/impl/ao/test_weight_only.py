import copy
import io

import pytest

import torchtwin as torch
from torchtwin import nn
from torchtwin.ao import quantize_weights
from torchtwin.testing import assert_close


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(70, 64)
        self.body = nn.Sequential(nn.Linear(64, 600), nn.ReLU(), nn.Linear(600, 64, bias=False))
        self.head = nn.Linear(64, 70, bias=False)
        self.head.weight = self.words.weight

    def forward(self, ids):
        return self.head(self.body(self.words(ids)))


IDS = torch.tensor([[3, 69, 0]])


@pytest.fixture
def model():
    torch.manual_seed(0)
    return Tied()


def kinds(model):
    return [type(layer).__name__ for layer in (model.words, model.body[0], model.body[2], model.head)]


def test_four_bits_leave_eight_to_tied_and_ragged_layers(model):
    assert quantize_weights(model, 4) is model
    assert kinds(model) == ["TiedEmbedding", "Int4Linear", "Int8Linear", "Int8Linear"]
    assert "words" not in " ".join(model.state_dict())


@pytest.mark.parametrize(("bits", "error"), [(8, 0.005), (4, 0.065)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_model_computes_with_its_rounded_weights(model, bits, error, dtype):
    floats = copy.deepcopy(model.to(dtype))
    quantize_weights(model, bits)
    original = floats.body[0].weight
    assert (model.body[0].weight - original).float().norm() < error * original.float().norm()
    for name in ("words", "body.0", "body.2"):
        floats.get_submodule(name).weight.data.copy_(model.get_submodule(name).weight)
    result = model(IDS)
    assert not result.requires_grad
    assert_close(result, floats(IDS), rtol=0, atol=30 * torch.finfo(dtype).eps)


def test_rows_of_zeros_and_of_one_value_stay_exact():
    for bits in (8, 4):
        model = nn.Sequential(nn.Linear(32, 2))
        model[0].weight.data[:] = torch.tensor([[0.0], [127 / 256]])
        assert quantize_weights(model, bits)[0].weight.tolist() == [[0.0] * 32, [127 / 256] * 32]


def test_skip_keeps_modules_and_hooks_move_over(model):
    seen = []
    model.head.register_forward_hook(lambda *call: seen.append(type(call[0]).__name__))
    quantize_weights(model, skip=["body", "words"])(IDS)
    assert kinds(model) == ["Embedding", "Linear", "Linear", "Int8Linear"]
    assert seen == ["Int8Linear"]


@pytest.mark.parametrize("options", [{"bits": 3}, {"group_size": 48}, {"skip": ["haed"]}, {}])
def test_a_refusal_changes_nothing(model, options):
    if not options:
        model.body[2].weight.data[0, 0] = torch.nan
    with pytest.raises(ValueError, match="quantize_weights"):
        quantize_weights(model, **options)
    assert kinds(model) == ["Embedding", "Linear", "Linear", "Linear"]


@pytest.mark.parametrize("bits", [8, 4])
def test_a_checkpoint_loads_into_a_model_that_never_held_floats(model, bits):
    torch.save(quantize_weights(model, bits).state_dict(), file := io.BytesIO())
    with torch.device("meta"):
        blank = quantize_weights(Tied(), bits)
    blank.load_state_dict(torch.load(io.BytesIO(file.getvalue())), assign=True)
    assert torch.equal(blank(IDS), model(IDS))
    assert torch.equal(copy.deepcopy(model)(IDS), model(IDS))


def test_a_cast_keeps_the_size_of_the_scales(model):
    expected = quantize_weights(model.bfloat16(), 4)(IDS)
    assert_close(model.float()(IDS), expected.float(), rtol=0, atol=0.1)
    assert model.body[0].scales_and_zeros.dtype is torch.bfloat16
    assert model.body[0].weight.dtype is torch.float32


def test_the_weight_cannot_be_written_nor_trained(model):
    layer = quantize_weights(model).head
    for write in (lambda w: w.zero_(), lambda w: w.data.mul_(2), lambda w: w.__setitem__(0, 1), nn.init.normal_):
        with pytest.raises(RuntimeError, match="cannot be written"):
            write(layer.weight)
    with pytest.raises(NotImplementedError, match="no derivative"):
        layer(torch.ones(64, requires_grad=True)).sum().backward()


def test_a_transformer_layer_runs():
    layer, x = nn.TransformerEncoderLayer(32, 2, 64).eval(), torch.randn(5, 2, 32)
    assert_close(quantize_weights(copy.deepcopy(layer))(x), layer(x), rtol=0, atol=0.02)
    assert_close(torch.ao.quantization.quantize_dynamic(layer)(x), layer(x), rtol=0, atol=0.05)


def test_transformers_conv1d_holds_its_weight_transposed():
    conv1d = type("Conv1D", (nn.Module,), {"__module__": "transformers.pytorch_utils"})()
    conv1d.weight, conv1d.bias = nn.Parameter(torch.randn(32, 5)), nn.Parameter(torch.randn(5))
    x, layer = torch.randn(2, 32), quantize_weights(nn.Sequential(conv1d), 4)[0]
    assert_close(layer.weight.clone(), conv1d.weight, rtol=0, atol=0.3)
    assert_close(layer(x), x @ layer.weight + conv1d.bias)


@pytest.mark.parametrize("bits", [8, 4])
def test_a_layer_takes_what_autocast_gives_it(bits):
    model = quantize_weights(nn.Sequential(nn.Linear(8, 32), nn.Linear(32, 3)), bits, skip=["0"])
    x = torch.randn(2, 8)
    with torch.autocast("cpu"):
        result = model(x)
    assert_close(result, model(x).bfloat16(), rtol=0, atol=0.03)


@pytest.mark.parametrize("bits", [8, 4])
def test_a_whole_model_is_saved_with_its_tie(model, bits):
    torch.save(quantize_weights(model, bits), file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert loaded.words.head is loaded.head
    assert torch.equal(loaded(IDS), model(IDS))


@pytest.mark.parametrize(
    "quantize", [quantize_weights, lambda model: quantize_weights(model, 4), torch.ao.quantization.quantize_dynamic]
)
def test_a_compiled_model_sees_weights_that_are_loaded_later(quantize):
    model, other = quantize(Tied()), quantize(Tied())
    compiled = torch.compile(model)
    with torch.no_grad():
        for _ in range(4):
            assert_close(compiled(IDS), model(IDS))
        model.load_state_dict(other.state_dict())
        assert_close(compiled(IDS), other(IDS))
