"""Printing tensors as PyTorch prints them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor, _is_transforming
from torchtwin._core.override_levels import DisableTorchFunction


@dataclass(frozen=True)
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {"default": _Options(), "short": _Options(2, edgeitems=2), "full": _Options(threshold=math.inf)}
_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Changes how tensors print. The other arguments override `profile`: "default", "short" or "full"."""
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: the profile must be one of {list(_PROFILES)}, got {profile!r}")
    given: dict[str, Any] = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    changes = {name: value for name, value in given.items() if value is not None}
    _options = replace(_options if profile is None else _PROFILES[profile], sci_mode=sci_mode, **changes)


class _Column:
    """One notation and width for a set of real numbers."""

    def __init__(self, values: list[Any]) -> None:
        self.spec, self.is_whole = "", False
        measured = values
        if values and isinstance(values[0], float):
            measured = [value for value in values if value and math.isfinite(value)]
            low, high = min(map(abs, measured), default=1), max(map(abs, measured), default=1)
            is_scientific = high / low > 1000 or high > 1e8 or low < 1e-4
            if _options.sci_mode is not None and measured:
                is_scientific = _options.sci_mode
            self.is_whole = not is_scientific and all(value.is_integer() for value in measured)
            self.spec = ".0f" if self.is_whole else f".{_options.precision}{'e' if is_scientific else 'f'}"
        self.width = max((len(self.bare(value)) for value in measured), default=1)

    def bare(self, value: Any) -> str:
        return format(value, self.spec) + ("." if self.is_whole and math.isfinite(value) else "")

    def padded(self, value: Any) -> str:
        return self.bare(value).rjust(self.width)


def _visible(tensor: Tensor, shortens: bool) -> Any:
    """The elements as nested lists, with `...` in place of those that are left out."""
    edge = _options.edgeitems
    if not shortens or tensor.ndim == 0:
        return tensor.tolist()
    if len(tensor) <= 2 * edge:
        return [_visible(row, shortens) for row in tensor]
    head, tail = ([_visible(row, shortens) for row in part] for part in (tensor[:edge], tensor[len(tensor) - edge :]))
    return [*head, ..., *tail]


def _flattened(items: Any) -> list[Any]:
    if not isinstance(items, list):
        return [] if items is ... else [items]
    return [value for item in items for value in _flattened(item)]


def _is_all_left_out(tensor: Tensor) -> bool:
    return _options.edgeitems == 0 and tensor.ndim > 0 and tensor.numel() > _options.threshold


def _elements(tensor: Tensor, indent: int) -> str:
    if tensor.numel() == 0:
        return "[]"
    if _is_all_left_out(tensor):
        return "[...]"
    items = _visible(tensor, tensor.numel() > _options.threshold)
    values = _flattened(items)
    real = _Column([value.real for value in values] if tensor.is_complex() else values)
    imaginary = _Column([value.imag for value in values]) if tensor.is_complex() else None
    width = real.width + 2 + (imaginary.width + 1 if imaginary else 0)

    def show(item: Any, rank: int, indent: int) -> str:
        if rank == 0 and imaginary:
            part = imaginary.bare(item.imag)
            return f"{real.padded(item.real)}{'' if part.startswith('-') else '+'}{part}j"
        if rank == 0:
            return real.padded(item)
        gap = " ..." if rank == 1 else "..."
        parts = [gap if part is ... else show(part, rank - 1, indent + 1) for part in item]
        if rank == 1:
            fit = max(1, (_options.linewidth - indent) // width)
            parts = [", ".join(parts[start : start + fit]) for start in range(0, len(parts), fit)]
        separator = "," + "\n" * max(rank - 1, 1) + " " * (indent + 1)
        return f"[{separator.join(parts)}]"

    return show(items, tensor.ndim, indent)


_INDICES = {
    "torch.sparse_coo": ["_indices"],
    "torch.sparse_csr": ["crow_indices", "col_indices"],
    "torch.sparse_csc": ["ccol_indices", "row_indices"],
}


def _sparse_part(name: str, part: Tensor, indent: int) -> str:
    opening = f"{name}=tensor("
    size = "" if part.numel() else f", size={tuple(part.shape)}"
    return f"{opening}{_elements(part, indent + len(opening))}{size})"


def _quantized_facts(tensor: Any) -> list[str]:
    quantizer = tensor._quantizer
    facts = [f"size={tuple(tensor.shape)}", f"dtype={tensor.dtype}", f"quantization_scheme={quantizer.scheme}"]
    facts += [f"scale={quantizer.scale!r}", f"zero_point={quantizer.zero_point!r}"]
    return facts + [f"axis={quantizer.axis}"] * (quantizer.axis is not None)


def _facts(tensor: Tensor) -> list[str]:
    """What follows the elements."""
    if tensor.is_quantized:
        return _quantized_facts(tensor)
    default = torch.get_default_dtype()
    is_sparse = tensor.layout is not torch.strided
    has_no_values = tensor.is_meta or (tensor.numel() == 0 and not is_sparse)
    implied = (default,) if has_no_values else (default, default.to_complex(), torch.int64, torch.bool)
    shows_size = is_sparse or tensor.is_meta or (has_no_values and tensor.ndim != 1)
    shows_size |= not (has_no_values or _options.edgeitems)
    facts = [f"device='{tensor.device}'"] if tensor.is_meta or torch.get_default_device().type != "cpu" else []
    facts += [f"size={tuple(tensor.shape)}"] * shows_size
    facts += [f"nnz={tensor._nnz()}"] if is_sparse else []
    facts += [f"dtype={tensor.dtype}"] * (tensor.dtype not in implied)
    facts += [f"layout={tensor.layout}"] * is_sparse
    try:
        node = tensor.grad_fn
    except RuntimeError:
        facts.append("grad_fn=<Invalid>")
    else:
        facts += [f"grad_fn=<{type(node).__name__}>"] if node else ["requires_grad=True"] * tensor.requires_grad
    if _is_transforming():
        from torchtwin._transforms.forward import innermost_tangent

        if (tangent := innermost_tangent(tensor)) is not None:
            facts.append(f"tangent={tangent}")
    return facts


def with_facts(text: str, facts: Iterable[str], indent: int, starts_a_line: bool) -> str:
    # The first line of facts is measured two columns longer than it is, as PyTorch measures it.
    used = math.inf if starts_a_line else len(text.rpartition("\n")[2]) + 2
    for fact in facts:
        fits = used + 2 + len(fact) <= _options.linewidth
        text += (", " if fits else ",\n" + " " * indent) + fact
        used = (used + 2 if fits else indent) + len(fact)
    return text


def represent(tensor: Tensor, contents: str | None = None) -> str:
    """The tensor's `repr`, with `contents` in place of its elements if that is given."""
    is_plain = type(tensor) is Tensor or type(tensor).__module__.partition(".")[2] in (
        "nn.parameter",
        "_quantized.tensor",
    )
    text = "tensor(" if is_plain else f"{type(tensor).__name__}("
    indent = len(text)
    new_line = ",\n" + " " * indent
    with DisableTorchFunction():
        if contents is not None:
            text += contents
        elif tensor.layout is not torch.strided:
            parts = [(name.lstrip("_"), getattr(tensor, name)()) for name in (*_INDICES[str(tensor.layout)], "_values")]
            text += new_line.join(_sparse_part(name, part, indent) for name, part in parts)
        elif tensor.is_quantized:
            text += _elements(tensor._quantizer.values(tensor._levels), indent)
        else:
            text += "..." if tensor.is_meta else _elements(tensor.detach(), indent)
        text = with_facts(text, _facts(tensor), indent, tensor.is_sparse)
    return f"Parameter({text}))" if not is_plain and isinstance(tensor, torch.nn.Parameter) else text + ")"
