import sys

import pytest

from torchtwin_harness.bench import llama_cpp
from torchtwin_harness.bench.agreement import digest, disagreement


def test_without_its_library_the_peer_is_left_out(monkeypatch, tmp_path):
    monkeypatch.delenv("LLAMA_LIBRARY", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("ctypes.util.find_library", lambda name: None)
    with pytest.raises(ImportError, match="not installed"):
        llama_cpp._library()


def test_it_computes_what_transformers_does(monkeypatch):
    pytest.importorskip("gguf")
    try:
        llama_cpp._library()
    except ImportError:
        pytest.skip("needs llama.cpp")
    monkeypatch.setitem(sys.modules, "torchvision", None)
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "hidden_size": 128, "intermediate_size": 64, "num_hidden_layers": 1}
    # With large weights, attention is sharp enough to depend on how positions are rotated.
    options = {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **options, tie_word_embeddings=True))
    prompt, decoder = torch.arange(3, 12)[None], llama_cpp._Decoder(model, "Q8_0", 1)
    assert len(decoder.generate(prompt, 3)) == 3
    assert not disagreement(digest(model(prompt).logits[0, -1]), digest(decoder.logits(prompt)), 0.1)
