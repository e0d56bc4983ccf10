"""Greedy text from GPT-2 weights on the Hugging Face hub. Run it with `python` or with `torchtwin run`.

It needs `pip install huggingface_hub safetensors "tokenizers>=1"`.
"""

import argparse
import json
from pathlib import Path

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn


class Projection(nn.Module):
    """A linear layer whose weight is stored inputs first, as in the published files."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, outputs))
        self.bias = nn.Parameter(torch.empty(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.ModuleDict({"c_attn": Projection(width, 3 * width), "c_proj": Projection(width, width)})
        self.mlp = nn.ModuleDict({"c_fc": Projection(width, 4 * width), "c_proj": Projection(4 * width, width)})

    def forward(self, x: Tensor, past: list[Tensor]) -> Tensor:
        """`x` is the whole prompt, or one later token. `past` keeps the keys and values so far."""
        query, key, value = self.attn["c_attn"](self.ln_1(x)).unflatten(-1, (3, self.heads, -1)).permute(1, 2, 0, 3)
        is_prompt = not past
        past[:] = (key, value) if is_prompt else (torch.cat([past[0], key], 1), torch.cat([past[1], value], 1))
        attended = F.scaled_dot_product_attention(query, past[0], past[1], is_causal=is_prompt)
        x = x + self.attn["c_proj"](attended.transpose(0, 1).flatten(1))
        return x + self.mlp["c_proj"](F.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh"))


class GPT2(nn.Module):
    def __init__(self, config: dict[str, int]) -> None:
        super().__init__()
        width = config["n_embd"]
        self.wte = nn.Embedding(config["vocab_size"], width)
        self.wpe = nn.Embedding(config["n_positions"], width)
        self.h = nn.ModuleList(Block(width, config["n_head"]) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(width)

    @torch.no_grad()
    def generate(self, prompt: list[int], count: int) -> list[int]:
        tokens, seen = list(prompt), 0
        pasts: list[list[Tensor]] = [[] for _ in self.h]
        for _ in range(count):
            x = self.wte(torch.tensor(tokens[seen:])) + self.wpe(torch.arange(seen, len(tokens)))
            for block, past in zip(self.h, pasts):
                x = block(x, past)
            seen = len(tokens)
            tokens.append(int(F.linear(self.ln_f(x[-1]), self.wte.weight).argmax()))
        return tokens[len(prompt) :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The history of the printing press begins with")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the hub, or a folder")
    parser.add_argument("--tokens", type=int, default=40)
    args = parser.parse_args()

    def fetch(name: str) -> str:
        return str(Path(args.model, name)) if Path(args.model).is_dir() else hf_hub_download(args.model, name)

    model = GPT2(json.loads(Path(fetch("config.json")).read_text()))
    saved = {name.removeprefix("transformer."): value for name, value in load_file(fetch("model.safetensors")).items()}
    # The file also holds attention masks, which this model does not need.
    model.load_state_dict({name: saved[name] for name in model.state_dict()})

    tokenizer = Tokenizer.from_file(fetch("tokenizer.json")).compile()
    generated = model.generate(tokenizer.encode(args.prompt).ids, args.tokens)
    print(generated)
    print(args.prompt + tokenizer.decode(generated))


if __name__ == "__main__":
    main()
