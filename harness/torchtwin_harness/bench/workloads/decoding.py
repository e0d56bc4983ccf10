"""transformers' `generate` on the architecture of SmolLM2-135M, with int8 and int4 weights. PyTorch keeps float32."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .. import llama_cpp
from ..workload import Workload, integers

_TOKENS = 24
_VOCABULARY, _WIDTH, _INNER, _LAYERS, _HEADS, _GROUPS = 49152, 576, 1536, 30, 9, 3
_HEAD_WEIGHTS = _VOCABULARY * _WIDTH
_LAYER_WEIGHTS = _LAYERS * _WIDTH * (2 * _WIDTH + 2 * _WIDTH * _GROUPS // _HEADS + 3 * _INNER)


def workloads() -> Iterator[Workload]:
    # With its scale and offset, a weight of four bits takes five. The head has eight in either form.
    for bits, stored_bits, kind in ((8, 8, "Q8_0"), (4, 5, "Q4_0")):
        yield Workload(
            f"decoding/smollm2-int{bits}",
            f"model.generate(prompt[:, :1], {_TOKENS})",
            {"model": partial(Decoder, bits), "prompt": integers(_VOCABULARY, 1, 6)},
            check="model.logits(prompt)",
            tolerance=0.1,
            tokens=_TOKENS,
            traffic=_TOKENS * (_HEAD_WEIGHTS + _LAYER_WEIGHTS * stored_bits / 8),
            peers=(llama_cpp.peer(kind),),
        )


class Decoder:
    """The weights are seeded, and have only 16 values, so that every form holds nearly the same model."""

    def __init__(self, bits: int, torch: Any) -> None:
        is_pytorch = torch is sys.modules.get("torch") and not hasattr(torch, "install")
        if not is_pytorch:
            torch.install()
        # transformers imports it wherever it is installed, even if it does not load.
        sys.modules.setdefault("torchvision", None)  # type: ignore[arg-type]
        from transformers import LlamaConfig, LlamaForCausalLM

        config = LlamaConfig(
            vocab_size=_VOCABULARY,
            hidden_size=_WIDTH,
            intermediate_size=_INNER,
            num_hidden_layers=_LAYERS,
            num_attention_heads=_HEADS,
            num_key_value_heads=_GROUPS,
            tie_word_embeddings=True,
            eos_token_id=None,
        )
        with torch.device("meta"):
            self.model = LlamaForCausalLM(config).eval().requires_grad_(False)
        self.model.to_empty(device="cpu").tie_weights()
        self.model.model.rotary_emb = type(self.model.model.rotary_emb)(config)
        random = np.random.default_rng(0)
        for weight in self.model.parameters():
            if weight.dim() == 2:
                weight.copy_(torch.from_numpy(_levels(random, weight.shape))).div_(256)
            else:
                weight.fill_(1)
        if not is_pytorch:
            torch.ao.quantize_weights(self.model, bits)

    def logits(self, prompt: Any) -> Any:
        return self.model(prompt).logits[0, -1]

    def generate(self, prompt: Any, count: int) -> Any:
        return self.model.generate(prompt, max_new_tokens=count, do_sample=False)


def _levels(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Each group of 32 has both ends of the levels, from which the quantizers take its scale."""
    levels = random.integers(-7, 8, tuple(shape), np.int8)
    levels[:, ::32], levels[:, 1::32] = -8, 7
    return levels
