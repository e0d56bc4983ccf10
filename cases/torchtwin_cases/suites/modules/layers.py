"""Layers and options that PyTorch's database leaves out, some of them drawn afresh for each seed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...builder import torch
from .sample import Sample, indices, values

nn = torch.nn
Rng = np.random.Generator


def _fixed() -> Iterator[tuple[str, Sample]]:
    def layer(name: str, built: tuple[Any, ...], *args: Any, outputs: Any = ((),)) -> tuple[str, Sample]:
        return name, Sample(getattr(nn, name)(*built), args, {}, outputs)

    image, (rows, others, more) = values(2, 4, 4, 6), [values(3, 5) for _ in range(3)]
    for name in ("Identity", "Flatten", "Hardsigmoid", "RReLU", "Dropout", "AlphaDropout", "FeatureAlphaDropout"):
        yield layer(name, (), image)
    for rank in (1, 2, 3):
        batch = values(3, 4, *[3] * rank)
        yield layer(f"Dropout{rank}d", (0.3,), batch)
        yield layer(f"LazyBatchNorm{rank}d", (), batch)
        # With a scale and shift, PyTorch cannot call this layer after loading it.
        yield layer(f"LazyInstanceNorm{rank}d", (1e-5, 0.1, False), batch)
        places = torch.arange(2**rank).mul(2).reshape(1, 1, *[2] * rank)
        yield layer(f"MaxUnpool{rank}d", (2,), values(1, 1, *[2] * rank), places)
    for name in ("PixelShuffle", "PixelUnshuffle", "ChannelShuffle", "Unfold"):
        yield layer(name, (2,), image)
    for name in ("UpsamplingNearest2d", "UpsamplingBilinear2d"):
        yield layer(name, (None, 1.5), image)
    for mode in ("nearest-exact", "bilinear", "bicubic", "area"):
        yield layer("Upsample", ((5, 4), None, mode), image)
    for size in (3, 4):
        yield layer("CrossMapLRN2d", (size, 0.5), values(2, 6, 2, 2, grad=False), outputs=())
    # With a variance below it, the default `eps` shows.
    faint = values(3, 4, 4, low=-1e-3, high=1e-3)
    for name in ("RMSNorm", "LayerNorm", "BatchNorm1d", "InstanceNorm1d", "LocalResponseNorm"):
        yield layer(name, (4,), faint)
    yield layer("GroupNorm", (2, 4), faint)
    yield layer("SyncBatchNorm", (4,), image)
    yield layer("LazyLinear", (4,), rows)
    yield layer("Unflatten", (1, (2, -1)), image)
    yield layer("Fold", ((3, 4), 2), values(2, 8, 6))
    yield layer("CosineSimilarity", (), rows, others)
    yield layer("PairwiseDistance", (3.0,), rows, others)
    yield layer("TripletMarginLoss", (0.7, 1.0, 1e-6, True), rows, others, more)
    yield layer("TripletMarginWithDistanceLoss", (), rows, others, more)
    yield layer("NLLLoss2d", (), image, indices(2, 4, 6, below=4))
    yield layer(
        "AdaptiveLogSoftmaxWithLoss", (16, 12, [3, 7]), values(9, 16), indices(9, below=12), outputs=[(0,), (1,)]
    )
    for mode in ("sum", "mean", "max"):
        bags = nn.EmbeddingBag(6, 3, mode=mode, padding_idx=1)
        yield "EmbeddingBag", Sample(bags, (indices(9, below=6), torch.tensor([0, 2, 2, 7])))
    yield "EmbeddingBag", Sample(nn.EmbeddingBag(6, 3, 0.4, mode="sum"), (indices(3, 4, below=6), None, values(3, 4)))
    for option in ({"padding_idx": -2}, {"max_norm": 0.4}, {"scale_grad_by_freq": True}):
        yield "Embedding", Sample(nn.Embedding(5, 3, **option), (indices(4, 3, below=5),))
    decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 8), 2, nn.LayerNorm(4))
    causal = nn.Transformer.generate_square_subsequent_mask(3)
    yield "TransformerDecoder", Sample(decoder, (values(3, 2, 4), values(5, 2, 4), causal))
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2)
    padding = torch.tensor([[False, False, True], [False, False, False]])
    yield "TransformerEncoder", Sample(encoder, (values(2, 3, 4), None, padding))
    stack = nn.Sequential(
        nn.Conv2d(4, 3, 2), nn.BatchNorm2d(3), nn.Tanh(), nn.Dropout(), nn.Flatten(), nn.LazyLinear(2)
    )
    yield "Sequential", Sample(stack, (image,))
    yield "DataParallel", Sample(nn.DataParallel(nn.Linear(5, 2)), (rows,))


FIXED = list(_fixed())


def _pick(rng: Rng, *choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def _flags(rng: Rng, names: str) -> dict[str, Any]:
    return {name: _pick(rng, False, True) for name in names.split()}


def _recurrent(name: str, rng: Rng) -> Sample:
    steps, batch, width = _pick(rng, 1, 3, 7), _pick(rng, 1, 3, 9), _pick(rng, 2, 5, 19)
    options = _flags(rng, "bias batch_first bidirectional") | {"num_layers": _pick(rng, 1, 2, 3)}
    options |= {"dropout": _pick(rng, 0.0, 0.3)} if options["num_layers"] > 1 else {}
    options |= {"LSTM": {"proj_size": _pick(rng, 0, 0, 1)}, "RNN": {"nonlinearity": _pick(rng, "tanh", "relu")}}.get(
        name, {}
    )
    depth, batch_first = options["num_layers"] * (1 + options["bidirectional"]), options["batch_first"]
    sequences: Any = values(*((batch, steps) if batch_first else (steps, batch)), 3)
    if packed := _pick(rng, False, True):
        lengths = rng.integers(1, steps + 1, batch).tolist()
        sequences = nn.utils.rnn.pack_padded_sequence(sequences, lengths, batch_first, enforce_sorted=False)
    hidden = values(depth, batch, options.get("proj_size") or width)
    state = _pick(rng, None, (hidden, values(depth, batch, width)) if name == "LSTM" else hidden)
    outputs = [(0, 0) if packed else (0,), *([(1, 0), (1, 1)] if name == "LSTM" else [(1,)])]
    return Sample(getattr(nn, name)(3, width, **options), (sequences, state), {}, outputs, generated=True)


def _attention(name: str, rng: Rng) -> Sample:
    options = _flags(rng, "bias add_bias_kv add_zero_attn batch_first") | _pick(rng, {}, {"kdim": 3, "vdim": 5})
    call = _flags(rng, "need_weights average_attn_weights")
    call["attn_mask"] = _pick(rng, None, values(3, 4, grad=False), values(4, 3, 4, grad=False))
    call["key_padding_mask"] = _pick(rng, None, values(2, 4, grad=False))
    lengths, widths = (3, 4, 4), (6, options.get("kdim", 6), options.get("vdim", 6))
    args = [values(*((2, n) if options["batch_first"] else (n, 2)), width) for n, width in zip(lengths, widths)]
    outputs = [(0,), (1,)][: 1 + call["need_weights"]]
    return Sample(nn.MultiheadAttention(6, 2, _pick(rng, 0.0, 0.3), **options), args, call, outputs, generated=True)


def _running_norm(name: str, rng: Rng) -> Sample:
    options = _flags(rng, "affine track_running_stats") | {"momentum": _pick(rng, 0.1, 0.6, None)}
    batch = values(_pick(rng, 2, 5), 3, *[4] * int(name[-2]))
    return Sample(getattr(nn, name)(3, _pick(rng, 1e-5, 0.1), **options), (batch,), generated=True)


def _convolution(name: str, rng: Rng) -> Sample:
    rank = int(name[-2])
    size, stride = _pick(rng, 1, 2, 3), _pick(rng, 1, 2)
    options = _flags(rng, "bias") | {"groups": _pick(rng, 1, 2), "dilation": _pick(rng, 1, 2)}
    if "Transpose" in name:
        options |= {"padding": _pick(rng, 0, 1), "output_padding": _pick(rng, 0, stride - 1)}
    else:
        options["padding"] = _pick(rng, 0, 2, "valid", "same" if stride == 1 else 1)
        options["padding_mode"] = _pick(rng, "zeros", "reflect", "replicate", "circular")
    batch = values(*_pick(rng, (), (2,)), 4, *[5] * rank)
    return Sample(getattr(nn, name)(4, 2, size, stride, **options), (batch,), generated=True)


def _linear(name: str, rng: Rng) -> Sample:
    inputs = _pick(rng, 1, 3, 8)
    rows = values(*(_pick(rng, 1, 2, 3) for _ in range(_pick(rng, 0, 1, 2, 3, 3, 4))), inputs)
    return Sample(nn.Linear(inputs, _pick(rng, 1, 2, 16), **_flags(rng, "bias")), (rows,), generated=True)


DRAWN: dict[str, Callable[[str, Rng], Sample]] = {
    **dict.fromkeys(("RNN", "GRU", "LSTM"), _recurrent),
    "MultiheadAttention": _attention,
    "Linear": _linear,
    **{f"{kind}Norm{rank}d": _running_norm for kind in ("Batch", "Instance") for rank in (1, 2, 3)},
    **{f"Conv{kind}{rank}d": _convolution for kind in ("", "Transpose") for rank in (1, 2, 3)},
}
