"""A BERT-like encoder and one token of a Llama-like decoder, in each precision that people serve in."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from .. import peers
from ..workload import Input, Peer, Workload, integers

_VOCABULARY = 8192
_CACHED = 128  # tokens that the decoder has seen
# Through many layers, a rounding to 8 bits that goes the other way moves a result by about this share of its size.
_COARSE = 0.25
# bfloat16 keeps 8 bits of each value, not of the largest, and moves far less.
_NARROW = 0.06


def workloads() -> Iterator[Workload]:
    for name, build, tokens in (("encoder", encoder, 384), ("decoder", decoder, 1)):
        ids = integers(_VOCABULARY, 1, tokens)
        yield _served(f"{name}-float32", build, ids, tokens, 1e-3, peers.onnx_runtime("ids"), peers.onednn())
        yield _served(f"{name}-bfloat16", _in_bfloat16(build), ids, tokens, _NARROW, peers.onednn())
        # ONNX Runtime quantizes the float model in its own way.
        runtime = replace(peers.onnx_runtime("ids", int8=True), inputs={"model": build}, tolerance=2 * _COARSE)
        yield _served(f"{name}-int8", _in_int8(build), ids, tokens, _COARSE, runtime)
        yield _held(f"{name}-bfloat16", build, ids)


def _served(name: str, model: Input, ids: Input, tokens: int, tolerance: float, *rivals: Peer) -> Workload:
    inputs = {"model": model, "ids": ids}
    return Workload(f"serving/{name}", "model(ids)", inputs, tolerance=tolerance, tokens=tokens, peers=rivals)


def _held(name: str, build: Callable[[Any], Any], ids: Input) -> Workload:
    """The peak of memory counts the weights too, so the model is built within the expression, and never in float32."""

    def build_narrow(torch: Any) -> Any:
        torch.set_default_dtype(torch.bfloat16)
        try:
            return build(torch)
        finally:
            torch.set_default_dtype(torch.float32)

    inputs = {"build": lambda _: build_narrow, "ids": ids}
    return Workload(f"memory/{name}", "build(torch)(ids)", inputs, tolerance=_NARROW, measure="memory")


def _in_bfloat16(build: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda torch: build(torch).to(torch.bfloat16)


def _in_int8(build: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda torch: torch.ao.quantization.quantize_dynamic(build(torch), {torch.nn.Linear}, inplace=True)


def encoder(torch: Any, layers: int = 6, width: int = 384, heads: int = 12) -> Any:
    """The shape of MiniLM, for inference. It takes a batch of token ids."""
    nn: Any = torch.nn

    class Layer(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
            self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
            self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

        def forward(self, hidden: Any) -> Any:
            split = [_by_head(project(hidden), width // heads) for project in (self.query, self.key, self.value)]
            attended = nn.functional.scaled_dot_product_attention(*split).transpose(1, 2).flatten(2)
            hidden = self.first_norm(hidden + self.mix(attended))
            return self.second_norm(hidden + self.feed(hidden))

    stack = (Layer() for _ in range(layers))
    return nn.Sequential(nn.Embedding(_VOCABULARY, width), nn.LayerNorm(width), *stack).eval().requires_grad_(False)


def decoder(torch: Any, layers: int = 24, width: int = 768, head: int = 64, groups: int = 4, inner: int = 2048) -> Any:
    """The logits of one more token: RMS norms, rotary positions, grouped queries over cached keys, and a gated MLP."""
    nn: Any = torch.nn

    class Norm(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.weight = nn.Parameter(torch.ones(width))

        def forward(self, hidden: Any) -> Any:
            wide = hidden.float()
            return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(hidden.dtype)

    class Layer(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.first_norm, self.second_norm = Norm(), Norm()
            self.query, self.mix = (nn.Linear(width, width, bias=False) for _ in range(2))
            self.key, self.value = (nn.Linear(width, groups * head, bias=False) for _ in range(2))
            self.gate, self.up = (nn.Linear(width, inner, bias=False) for _ in range(2))
            self.down = nn.Linear(inner, width, bias=False)
            angles = (_CACHED * 1e4 ** -(torch.arange(0, head, 2) / head)).repeat(2)
            self.register_buffer("cos", angles.cos())
            self.register_buffer("sin", angles.sin())
            for name in ("keys", "values"):
                self.register_buffer(name, torch.rand(1, groups, _CACHED, head) - 0.5)

        def rotate(self, x: Any) -> Any:
            return x * self.cos + torch.cat((-x[..., head // 2 :], x[..., : head // 2]), -1) * self.sin

        def forward(self, hidden: Any) -> Any:
            normed = self.first_norm(hidden)
            query, key, value = (_by_head(project(normed), head) for project in (self.query, self.key, self.value))
            keys, values = torch.cat((self.keys, self.rotate(key)), 2), torch.cat((self.values, value), 2)
            # The heads that share their keys stand as rows of one query. ONNX has no form for `enable_gqa`.
            grouped = self.rotate(query).reshape(1, groups, -1, head)
            hidden = hidden + self.mix(
                nn.functional.scaled_dot_product_attention(grouped, keys, values).reshape(1, 1, -1)
            )
            normed = self.second_norm(hidden)
            return hidden + self.down(nn.functional.silu(self.gate(normed)) * self.up(normed))

    parts = [nn.Embedding(_VOCABULARY, width), *(Layer() for _ in range(layers))]
    return nn.Sequential(*parts, Norm(), nn.Linear(width, _VOCABULARY, bias=False)).eval().requires_grad_(False)


def _by_head(x: Any, size: int) -> Any:
    return x.view(*x.shape[:2], -1, size).transpose(1, 2)
