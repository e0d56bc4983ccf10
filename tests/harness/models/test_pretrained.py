"""distilgpt2 and ResNet-18, with their published weights. These take minutes, and run only where asked:

pip install transformers timm torchvision && TORCHTWIN_PRETRAINED=1 pytest tests/harness/models/test_pretrained.py
"""

import copy
import os

import pytest
import torch

from torchtwin_cases.runtime.companions import import_companion
from torchtwin_harness.testing import compare_models

pytestmark = pytest.mark.skipif(not os.environ.get("TORCHTWIN_PRETRAINED"), reason="TORCHTWIN_PRETRAINED is not set")


@pytest.fixture(autouse=True)
def torchvision():
    """Both packages import it, which beside the CPU build of PyTorch takes some help."""
    import_companion("torchvision")


def gpt2():
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()


def resnet():
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True).eval()


def compiled_gpt2():
    return torch.compile(gpt2())


def compiled_resnet():
    return torch.compile(resnet())


INPUTS = {
    gpt2: torch.tensor([[464, 2068, 7586, 21831, 18045, 625, 262, 16931, 3290, 13, 632, 373, 257, 922, 1110, 13]]),
    resnet: torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0)),
}


def transpose(layer):
    layer.weight.data = layer.weight.data.transpose(0, 1).contiguous()


def see_one_token_ahead(attention):
    forward, mask = attention.forward, torch.full((1, 1, 16, 16), -torch.inf).triu(2)
    attention.forward = lambda *args, **kwargs: forward(*args, **kwargs | {"attention_mask": mask})


def exact_gelu(activation):
    activation.forward = torch.nn.functional.gelu


@pytest.mark.parametrize(
    ("build", "layer", "change"),
    [
        (gpt2, "transformer.h.4.ln_2", lambda norm: setattr(norm, "eps", 1e-6)),
        (gpt2, "transformer.h.2.mlp.act", exact_gelu),
        (gpt2, "transformer.h.3.attn", see_one_token_ahead),
        (gpt2, "transformer.h.1.attn.c_proj", transpose),
        (resnet, "layer3.1.bn2", lambda norm: setattr(norm, "eps", 1e-6)),
        (resnet, "layer2.1.conv1", transpose),
    ],
)
def test_a_change_is_traced_to_its_layer(build, layer, change):
    candidate = copy.deepcopy(reference := build())
    change(candidate.get_submodule(layer))
    with pytest.raises(AssertionError) as raised:
        compare_models(reference, candidate, INPUTS[build])
    print(raised.value)
    assert str(raised.value).startswith(f"value: {layer} (") and "Also at fault" not in str(raised.value)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("build", INPUTS)
def test_the_model_passes_on_torchtwin(build, training):
    reference = build().train(training)
    comparison = compare_models(reference, reference, INPUTS[build], target="torchtwin")
    assert {layer.status for layer in comparison.layers} == {"pass"} and not comparison.unchecked


@pytest.mark.parametrize("build", INPUTS)
def test_the_model_passes_once_compiled(build):
    compare_models(reference := build(), torch.compile(reference), INPUTS[build])


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("build", INPUTS)
def test_the_model_passes_once_compiled_by_torchtwin(build, training):
    candidate = f"{__file__}:compiled_{build.__name__}"
    comparison = compare_models(build().train(training), candidate, INPUTS[build], target="torchtwin")
    assert {layer.status for layer in comparison.layers} == {"pass"}
