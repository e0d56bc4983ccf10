"""What each quantized form costs a pretrained language model in accuracy. It needs transformers.

Run it with `torchtwin run`. The text is by default the language reference that comes with Python.
"""

import argparse
import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer

import torchtwin as torch
from torchtwin import Tensor, nn
from torchtwin.ao import quantization, quantize_weights

PASSAGE = 256  # tokens


def dynamic(model: nn.Module, qconfig: Any) -> nn.Module:
    return quantization.quantize_dynamic(model, {nn.Linear: qconfig}, inplace=True)


FORMS: dict[str, Callable[[Any], Any]] = {
    "float32": lambda model: model,
    "int8 weights": partial(quantize_weights, bits=8),
    "int4 weights": partial(quantize_weights, bits=4),
    "int4 weights, groups of 64": partial(quantize_weights, bits=4, group_size=64),
    "dynamic float16": partial(dynamic, qconfig=quantization.float16_dynamic_qconfig),
    "dynamic int8": partial(dynamic, qconfig=quantization.default_dynamic_qconfig),
    "dynamic int8, per channel": partial(dynamic, qconfig=quantization.per_channel_dynamic_qconfig),
}


def predictions(model: Any, passages: Tensor) -> tuple[Tensor, Tensor]:
    """For each token but a passage's first: the loss on it, and the token that the model expected."""
    losses, guesses = [], []
    for passage in passages:
        logits = model(passage[None, :-1]).logits[0]
        losses.append(nn.functional.cross_entropy(logits, passage[1:], reduction="none"))
        guesses.append(logits.argmax(1))
    return torch.cat(losses), torch.cat(guesses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="a name on the hub, or a folder")
    parser.add_argument("--text", type=Path, help="a file in UTF-8")
    parser.add_argument("--passages", type=int, default=16, help=f"of {PASSAGE} tokens, spread over the text")
    arguments = parser.parse_args()
    text = arguments.text.read_text("utf-8-sig") if arguments.text else "\n".join(topics.values())
    tokens = torch.tensor(AutoTokenizer.from_pretrained(arguments.model)(text, verbose=False).input_ids)
    if not 0 < arguments.passages <= len(tokens) // PASSAGE:
        parser.error(f"--passages is {arguments.passages}, and the text has {len(tokens) // PASSAGE}")
    passages = tokens.unfold(0, PASSAGE, len(tokens) // arguments.passages)[: arguments.passages]
    floats = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32).requires_grad_(False)

    print(f"{'':28}{'perplexity':>12}{'same guess':>12}")
    expected = None
    for name, quantize in FORMS.items():
        losses, guesses = predictions(quantize(copy.deepcopy(floats)), passages)
        expected = guesses if expected is None else expected
        print(f"{name:28}{losses.mean().exp():12.2f}{(guesses == expected).float().mean():12.1%}", flush=True)


if __name__ == "__main__":
    main()
