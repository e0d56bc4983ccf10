"""Results that are not unique, judged by what defines them. NumPy does the arithmetic, so no other op is on trial."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ... import host, probe
from .entries import Entry, Sample

numpy = host.numpy

OfGradient = Callable[[Any], dict[str, Any]]


@dataclass(frozen=True)
class Properties:
    unique: dict[str, Any]  # by label, expressions that every right answer gives alike
    smooth: list[Any] | None = field(default=None)  # what to differentiate, if not the result itself
    #: If the gradient of `x` is not unique either: from its values, what every right one gives alike.
    of_gradient: OfGradient | None = None


def _values(tensor: Any) -> Any:
    return probe("numpy", tensor)


def _adjoint(matrix: Any) -> Any:
    return matrix.conj().swapaxes(-1, -2)


def _gram(matrix: Any) -> Any:
    return _adjoint(matrix) @ matrix


def _option(entry: Entry, sample: Sample, name: str, default: Any) -> Any:
    return sample.named(entry).get(name, (None, default))[1]


def _picked(entry: Entry, sample: Sample, x: Any, y: Any) -> Properties | None:
    """Among equal elements any index will do, provided that it leads to the value and is given once."""
    shape = sample.tensors[0].shape
    position = {"topk": 2, "kthvalue": 2}.get(entry.path, 1)
    dim = sample.args[position] if len(sample.args) > position else sample.kwargs.get("dim", -1)
    lone = entry.path == "argsort"
    if (
        not shape
        or 0 in shape
        or sample.kwargs.get("stable")
        or type(dim) is not int
        or len(sample.outputs) != 2 - lone
    ):
        return None
    indices = _values(y if lone else y[1])
    if entry.path not in ("sort", "argsort", "topk"):
        indices = indices.reshape([1 if axis == dim % len(shape) else size for axis, size in enumerate(shape)])
    picked = numpy.take_along_axis(_values(x), indices, dim)
    if entry.path == "topk" and not _option(entry, sample, "sorted", True):
        unique = {"values in order": numpy.sort(_values(y[0]), dim), "indexed in order": numpy.sort(picked, dim)}
        smooth = [y[0].sum()]
    else:
        unique, smooth = ({} if lone else {"values": y[0]}) | {"elements at the indices": picked}, None
    unique["no index twice"] = numpy.diff(numpy.sort(indices, dim), axis=dim).all()

    def of_gradient(gradient: Any) -> dict[str, Any]:
        return {
            "at the indices": numpy.take_along_axis(gradient, indices, dim),
            "has this many elements that are not 0": numpy.count_nonzero(gradient),
        }

    return Properties(unique, smooth, of_gradient if _has_ties(sample) else None)


def _has_ties(sample: Sample) -> bool:
    elements = sample.tensors[0].array()
    return np.unique(elements).size < elements.size


def _sorted(entry: Entry, sample: Sample, x: Any, y: Any) -> Properties | None:
    """An unstable sort may send a gradient to any of several equal elements."""

    def of_gradient(gradient: Any) -> dict[str, Any]:
        groups = numpy.unique(_values(x).ravel(), return_inverse=True)[1]
        return {"summed over equal elements": numpy.bincount(groups, gradient.ravel())}

    return Properties({"values": y}, None, of_gradient) if _has_ties(sample) else None


def _distinct(entry: Entry, sample: Sample, x: Any, y: Any) -> Properties | None:
    """Each NaN is listed, and any of them will do for an element that is NaN."""
    if not sample.kwargs.get("return_inverse") or sample.kwargs.get("dim") is not None:
        return None
    if not np.isnan(sample.tensors[0].array()).any():
        return None
    inverse = _values(y[1])
    unique = {"values": y[0], "values at the inverse": _values(y[0])[inverse], "inverse": numpy.sort(inverse, None)}
    return Properties(unique | ({"counts": y[2]} if len(sample.outputs) > 2 else {}))


def _deviation(entry: Entry, sample: Sample, x: Any, y: Any) -> Properties | None:
    """Equal doubles deviate by their mean's rounding alone, and the gradient divides one such error by another."""
    data = sample.tensors[0]
    is_noise = data.dtype in ("float64", "complex128") and data.numel > 1 and np.unique(data.array()).size == 1
    return Properties({"values": y}, []) if is_noise else None


def _correlation(entry: Entry, sample: Sample, x: Any, y: Any) -> Properties | None:
    """A variable of equal doubles has a correlation of 0 / 0 or of two rounding errors, by chance."""
    data = sample.tensors[0]
    if data.dtype not in ("float64", "complex128") or not data.numel or data.shape[-1:] < (2,):
        return None
    rows = np.atleast_2d(data.array())
    varies = (rows != rows[:, :1]).any(-1)
    sound = np.flatnonzero(np.outer(varies, varies)).tolist()
    return None if varies.all() else Properties({"of those that vary": numpy.take(_values(y), sound)}, [])


def _svd(entry: Entry, sample: Sample, x: Any, y: Any) -> Properties | None:
    if _option(entry, sample, "compute_uv", True) is False:
        return None
    rank, is_adjoint = y[1].shape[-1], entry.path == "linalg.svd"
    u, vh = _values(y[0]), _values(y[2]) if is_adjoint else _adjoint(_values(y[2]))
    product = (u[..., :rank] * _values(y[1])[..., None, :]) @ vh[..., :rank, :]
    if entry.path.endswith("lowrank"):  # vectors beyond the matrix's rank are noise
        return Properties({"S": y[1], "U S Vh": product}, [y[1][..., :1]])
    unique = {"S": y[1], "U S Vh": product, "Uh U": _gram(u), "Vh V": _gram(_adjoint(vh))}
    return Properties(unique, [y[1], y[0][..., :rank] @ (y[2] if is_adjoint else y[2].mH)[..., :rank, :]])


def _eigh(entry: Entry, sample: Sample, x: Any, y: Any) -> Properties:
    vectors = _values(y[1])
    product = (vectors * _values(y[0])[..., None, :]) @ _adjoint(vectors)
    return Properties({"eigenvalues": y[0], "V L Vh": product, "Vh V": _gram(vectors)}, [y[0], y[1].abs()])


def _eig(entry: Entry, sample: Sample, x: Any, y: Any) -> Properties:
    """Eigenvalues come in no order. Three sorted projections fix the set."""
    roots = y if entry.path == "linalg.eigvals" else y[0]
    values = _values(roots)
    parts = {"real": values.real, "imaginary": values.imag, "summed": values.real + values.imag}
    unique = {f"sorted {name} parts": numpy.sort(part) for name, part in parts.items()}
    smooth = [(roots * roots * roots).sum(-1)]
    if entry.path == "linalg.eig":
        vectors = _values(y[1])
        unique["A V - V L"] = _values(x) @ vectors - vectors * values[..., None, :]
        unique["lengths of V"] = numpy.linalg.norm(vectors, axis=-2)
        smooth.append((y[1].abs() * roots.real.unsqueeze(-2)).sum(-1))
    return Properties(unique, smooth)


def _qr(entry: Entry, sample: Sample, x: Any, y: Any) -> Properties:
    q, r = _values(y[0]), _values(y[1])
    if "r" in (*sample.args[1:], sample.kwargs.get("mode")):
        return Properties({"|R|": host.abs(r)}, [])
    unique = {"|R|": host.abs(r), "Q R": q @ r, "Qh Q": _gram(q)}
    return Properties(unique, [y[1].abs(), y[0][..., : min(sample.tensors[0].shape[-2:], default=0)].abs()])


def _resized(entry: Entry, sample: Sample, x: Any, y: Any) -> Properties:
    """What a tensor grows by is uninitialized."""
    return Properties({"kept elements": _values(y).reshape(-1)[: sample.tensors[0].numel]})


def _normalized(entry: Entry, sample: Sample, x: Any, y: Any) -> Properties | None:
    """A running mean that has met an infinity is infinite only if that came last, and NaN otherwise."""
    if not np.isinf(sample.tensors[0].array()).any():
        return None
    return Properties({"output": y[0], "finite means": y[1].where(y[1].isfinite(), math.nan), "rstd": y[2]})


_BY_PATH: dict[str, Callable[[Entry, Sample, Any, Any], Properties | None]] = {
    **dict.fromkeys(("sort", "argsort", "topk", "kthvalue", "median", "nanmedian", "mode"), _picked),
    **dict.fromkeys(("svd", "linalg.svd", "svd_lowrank", "pca_lowrank"), _svd),
    **dict.fromkeys(("linalg.eig", "linalg.eigvals"), _eig),
    **dict.fromkeys(("qr", "linalg.qr"), _qr),
    **dict.fromkeys(("resize_", "resize_as_"), _resized),
    **dict.fromkeys(("msort", "masked.median", "quantile", "nanquantile"), _sorted),
    **dict.fromkeys(("native_layer_norm", "native_group_norm"), _normalized),
    **dict.fromkeys(("std", "std_mean", "masked.std"), _deviation),
    "corrcoef": _correlation,
    "linalg.eigh": _eigh,
    "unique": _distinct,
}


def properties(entry: Entry, sample: Sample, x: Any, result: Any) -> Properties | None:
    """What to observe in place of the result's values, or None if they are unique. `x` is the first tensor."""
    find = _BY_PATH.get(entry.path)
    return find(entry, sample, x, result) if find and sample.outputs and sample.tensors else None
