"""How a sample is spelt as a call, in each form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ... import Sym, host
from ...builder import lift
from ...program import Lib, Operator
from . import traits
from .entries import Entry, Sample

# The database puts a sample's main tensor first, whatever the signature, and composes a few entries.
_REARRANGED: dict[str, Callable[..., Any]] = {
    "einsum": lambda f, tensors, equation: f(equation, tensors),
    "polygamma": lambda f, x, n, **kwargs: f(n, x, **kwargs),
    "special.polygamma": lambda f, x, n, **kwargs: f(n, x, **kwargs),
    "where": lambda f, x, condition, other, **kwargs: f(condition, x, other, **kwargs),
    "nn.functional.embedding": lambda f, weight, indices, **kwargs: f(indices, weight, **kwargs),
    "nn.functional.embedding_bag": lambda f, weight, indices, **kwargs: f(indices, weight, **kwargs),
    "normal.number_mean": lambda f, std, mean, *args, **kwargs: f(mean, std, *args, **kwargs),
    "normal.in_place": lambda f, x, *args, **kwargs: x.normal_(*args, **kwargs),
    "linalg.lstsq.grad_oriented": lambda f, a, b, driver: f(a, b, driver=driver)[:2],
    "linalg.pinv.singular": lambda f, a, b, **kwargs: f(a @ b.mT, **kwargs),
    "svd_lowrank": lambda f, a, b, **kwargs: f(a @ b.mT, **kwargs),
    "pca_lowrank": lambda f, a, b, **kwargs: f(a @ b.mT, **kwargs),
    "resize_": lambda f, x, shape: x.clone().resize_(shape),
    "resize_as_": lambda f, x, other: x.clone().resize_as_(other),
    "zero_": lambda f, x: x.clone().zero_(),
    "__getitem__": lambda f, x, key: x[key],
    **{name: lambda f, x, name=name: getattr(x, name) for name in ("T", "H", "mT", "mH")},
}
#: Before a public name, it makes the form that calls the op by that name.
SYNONYM = "alias:"
_UNAUGMENTED = frozenset({"neg", "abs", "bitwise_not", "eq", "ne", "lt", "le", "gt", "ge"})


def forms(entry: Entry) -> list[str]:
    """The forms besides `function`. An alias is a form that goes by its own name."""
    found = [SYNONYM + alias for alias in entry.aliases] + ["out"] * entry.has_out
    if entry.path in traits.OPERATORS and "_rounding" not in entry.name.replace("no_rounding", ""):
        found += ["operator"] + ["augmented"] * (entry.has_inplace and entry.path not in _UNAUGMENTED)
    if entry.path in ("polygamma", "where") or not _rearranged(entry):
        found += ["method"] * (entry.has_method and entry.is_function) + ["inplace"] * entry.has_inplace
    return found


def writes(form: str) -> bool:
    """Whether a call in this form writes to its first tensor."""
    return form in ("inplace", "augmented") or form.endswith("_")


def call(entry: Entry, sample: Sample, form: str = "function") -> Any:
    """The call, for a sample whose tensors are variables."""
    args, kwargs = [Sym(arg) for arg in sample.args], sample.kwargs
    if form in ("operator", "augmented"):
        name = traits.OPERATORS[entry.path]
        if name == "abs":
            return host.abs(args[0])
        return Sym(Operator(f"i{name.rstrip('_')}" if form == "augmented" else name, lift(tuple(args))))
    if form == "inplace" or traits.fills(entry.path):
        return args[0].__getattr__(f"{entry.path}_")(*args[1:], **kwargs)
    if form.startswith(method := f"{SYNONYM}Tensor."):
        return args[0].__getattr__(form.removeprefix(method))(*args[1:], **kwargs)
    function = Sym(Lib(form.removeprefix(SYNONYM) if form.startswith(SYNONYM) else entry.path))
    if form != "method" and (rearranged := _rearranged(entry)):
        return rearranged(function, *args, **kwargs)
    if form == "method" or (not entry.is_function and not form.startswith(SYNONYM)):
        return args[0].__getattr__(entry.path)(*args[1:], **kwargs)
    return function(*args, **kwargs)


def is_rearranged(entry: Entry) -> bool:
    """Whether the entry's samples are in another order than its parameters."""
    return _rearranged(entry) is not None


def _rearranged(entry: Entry) -> Callable[..., Any] | None:
    return _REARRANGED.get(entry.name) or _REARRANGED.get(entry.path)
