"""Inference with the architectures of distilgpt2 and ResNet-18. The weights are seeded, so nothing is downloaded."""

from collections.abc import Callable, Iterator
from typing import Any

from ..workload import Workload, integers

_VOCABULARY, _WIDTH, _HEADS, _LAYERS = 50257, 768, 12, 6
_PROMPT, _TOKENS = 16, 24


def workloads() -> Iterator[Workload]:
    inputs = {"generate": _gpt2, "prompt": integers(_VOCABULARY, 1, _PROMPT)}
    yield Workload("models/distilgpt2", "generate(prompt)", inputs, tokens=_TOKENS)
    for batch in (1, 16):
        yield Workload(
            f"models/resnet18-batch-{batch}", "classify(x)", {"classify": _resnet18, "x": (batch, 3, 224, 224)}
        )


def _gpt2(torch: Any) -> Callable[[Any], Any]:
    """Greedy decoding that keeps each layer's keys and values."""
    nn = torch.nn
    words, places = nn.Linear(_WIDTH, _VOCABULARY, bias=False), nn.Embedding(1024, _WIDTH)
    blocks, last_norm = [_gpt2_block(torch) for _ in range(_LAYERS)], nn.LayerNorm(_WIDTH)

    def generate(prompt: Any) -> Any:
        caches: list[list[Any]] = [[] for _ in blocks]
        fresh, seen = prompt, 0
        with torch.no_grad():
            for _ in range(_TOKENS):
                positions = torch.arange(seen, seen + fresh.shape[1])
                hidden = nn.functional.embedding(fresh, words.weight) + places(positions)
                for block, cache in zip(blocks, caches):
                    hidden = block(hidden, cache)
                logits = words(last_norm(hidden[:, -1]))
                seen += fresh.shape[1]
                fresh = logits.argmax(-1, keepdim=True)
        return fresh, logits

    return generate


def _gpt2_block(torch: Any) -> Callable[[Any, list[Any]], Any]:
    nn = torch.nn
    project = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 3 * _WIDTH))
    mix = nn.Linear(_WIDTH, _WIDTH)
    feed = nn.Sequential(
        nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 4 * _WIDTH), nn.GELU("tanh"), nn.Linear(4 * _WIDTH, _WIDTH)
    )

    def block(hidden: Any, cache: list[Any]) -> Any:
        query, *pair = project(hidden).view(1, -1, 3, _HEADS, _WIDTH // _HEADS).permute(2, 0, 3, 1, 4).unbind()
        is_prompt = not cache
        cache[:] = pair if is_prompt else [torch.cat(parts, dim=2) for parts in zip(cache, pair)]
        attended = nn.functional.scaled_dot_product_attention(query, *cache, is_causal=is_prompt)
        hidden = hidden + mix(attended.transpose(1, 2).reshape(hidden.shape))
        return hidden + feed(hidden)

    return block


def _resnet18(torch: Any) -> Callable[[Any], Any]:
    nn = torch.nn

    def normed(inputs: int, outputs: int, kernel: int, stride: int) -> Any:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs)).eval()

    def block(inputs: int, outputs: int) -> tuple[Any, Any]:
        stride = outputs // inputs
        body = nn.Sequential(normed(inputs, outputs, 3, stride), nn.ReLU(inplace=True), normed(outputs, outputs, 3, 1))
        return body, nn.Identity() if stride == 1 else normed(inputs, outputs, 1, stride)

    stem = nn.Sequential(normed(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
    widths = (64, 64, 128, 128, 256, 256, 512, 512)
    blocks = [block(inputs, outputs) for inputs, outputs in zip((64, *widths), widths)]
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))

    def classify(images: Any) -> Any:
        with torch.no_grad():
            hidden = stem(images)
            for body, shortcut in blocks:
                hidden = body(hidden).add_(shortcut(hidden)).relu_()
            return head(hidden)

    return classify
