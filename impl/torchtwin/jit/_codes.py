"""TorchScript writes dtypes, layouts, memory formats and reductions as integers."""

from typing import Any

import torchtwin

from .._names.gaps import gap

_FIRST_DTYPES = "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool"
_DTYPES = dict(enumerate(_FIRST_DTYPES.split())) | {15: "bfloat16", 27: "uint16", 28: "uint32", 29: "uint64"}
_NAMES = {
    "dtype": _DTYPES,
    "layout": dict(enumerate(["strided", "sparse_coo"])),
    "memory_format": dict(enumerate(["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"])),
}
_DTYPE_CODES = {getattr(torchtwin, name): code for code, name in _DTYPES.items() if hasattr(torchtwin, name)}

BAG_MODES = ("sum", "mean", "max")
REDUCTIONS = ("none", "mean", "sum")
#: Losses that ATen has under their Python names, each with its parameters in ATen's order.
LOSSES = {
    "cosine_embedding_loss": "input1 input2 target margin reduction",
    "ctc_loss": "log_probs targets input_lengths target_lengths blank reduction zero_infinity",
    "hinge_embedding_loss": "input target margin reduction",
    "margin_ranking_loss": "input1 input2 target margin reduction",
    "multi_margin_loss": "input target p margin weight reduction",
    "multilabel_margin_loss": "input target reduction",
    "poisson_nll_loss": "input target log_input full eps reduction",
    "soft_margin_loss": "input target reduction",
    "triplet_margin_loss": "anchor positive negative margin p eps swap reduction",
}


def decode(keyword: str, value: Any) -> Any:
    """The value that a code stands for, where the keyword is one that takes codes."""
    if keyword not in _NAMES or type(value) is not int:
        return value
    if not hasattr(torchtwin, _NAMES[keyword].get(value, "")):
        raise gap(f"TorchScript's {keyword} number {value}")
    return getattr(torchtwin, _NAMES[keyword][value])


def dtype_code(dtype: torchtwin.dtype) -> int:
    return _DTYPE_CODES[dtype]


def memory_format_code(format: torchtwin.memory_format) -> int:
    return next(code for code, name in _NAMES["memory_format"].items() if getattr(torchtwin, name) is format)
