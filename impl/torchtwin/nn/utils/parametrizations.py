"""Ready-made parametrizations: orthogonality, and weight and spectral normalisation."""

from __future__ import annotations

from functools import partial
from typing import Any, TypeVar

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import functional as F
from torchtwin.nn._types import StateDict
from torchtwin.nn.modules.module import Module
from torchtwin.nn.utils import _power_iteration as power
from torchtwin.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]


_M = TypeVar("_M", bound=Module)


def _tensor_of(module: Module, name: str) -> Tensor:
    tensor = getattr(module, name, None)
    if not isinstance(tensor, Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {name!r}")
    return tensor


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return torch._weight_norm(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return torch.norm_except_dim(weight, 2, self.dim), weight


def _rename_hook_keys(name: str, state_dict: StateDict, prefix: str, *report: Any) -> None:
    """Read a checkpoint of `nn.utils.weight_norm`."""
    old = f"{prefix}{name}_g", f"{prefix}{name}_v"
    for number, key in enumerate(old if all(key in state_dict for key in old) else ()):
        state_dict[f"{prefix}parametrizations.{name}.original{number}"] = state_dict.pop(key)


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Learn the length and the direction of each slice of a weight along `dim` apart; with None, of the whole."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(partial(_rename_hook_keys, name))
    return module


class _SpectralNorm(Module):
    _WARM_UP = 15

    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        super().__init__()
        if not -weight.dim() <= dim < weight.dim():
            raise IndexError(f"spectral_norm: a weight of shape {tuple(weight.shape)} has no dimension {dim}")
        self.dim, self.eps, self.n_power_iterations = dim % weight.dim(), eps, power.check_count(n_power_iterations)
        if weight.dim() > 1:
            matrix = power.as_matrix(weight, dim)
            for name, vector in zip(("_u", "_v"), power.starting_vectors(matrix, eps)):
                self.register_buffer(name, vector)
            power.refine(matrix, self._u, self._v, self._WARM_UP, eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.dim() == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        matrix = power.as_matrix(weight, self.dim)
        power.refine(matrix, self._u, self._v, self.n_power_iterations * self.training, self.eps)
        return weight / power.singular_value(matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: _M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> _M:
    """Keep a weight's largest singular value near one. The estimate improves with each read in training."""
    step = _SpectralNorm(_tensor_of(module, name), n_power_iterations, power.output_dim(module, dim), eps)
    return register_parametrization(module, name, step)


def _identity_like(matrix: Tensor) -> Tensor:
    return torch.eye(matrix.size(-1), dtype=matrix.dtype, device=matrix.device)


def _has_orthonormal_columns(matrix: Tensor) -> bool:
    slack = 10 * matrix.size(-2) * torch.finfo(matrix.dtype).eps
    return torch.allclose(matrix.mH @ matrix, _identity_like(matrix), atol=slack)


def _orthonormalised(matrix: Tensor) -> Tensor:
    basis, triangle = torch.linalg.qr(matrix)
    return basis * triangle.diagonal(0, -2, -1).sgn().unsqueeze(-2)


class _Orthogonal(Module):
    """Maps the lower triangle of a tall matrix to orthonormal columns, and turns them by `base` if there is one."""

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        if orthogonal_map == "householder" and weight.is_complex():
            raise ValueError("orthogonal: the householder map needs a real weight")
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def forward(self, X: Tensor) -> Tensor:
        wide = X.size(-2) < X.size(-1)
        tall = X.mT if wide else X
        rows, columns = tall.shape[-2:]
        if self.orthogonal_map == "householder":
            reflectors = tall.tril(-1)
            product = torch.linalg.householder_product(reflectors, 2 / (1 + reflectors.square().sum(-2)))
            # The diagonal holds each column's sign, which is not learned.
            turned = product * tall.diagonal(0, -2, -1).int().unsqueeze(-2)
        else:
            lower = F.pad(tall.tril(), (0, rows - columns))
            skew, one = lower - lower.mH, _identity_like(lower)
            cayley = self.orthogonal_map == "cayley"
            turned = torch.linalg.solve(one - skew / 2, one + skew / 2) if cayley else torch.matrix_exp(skew)
            turned = turned[..., :columns]
        if hasattr(self, "base"):
            turned = self.base @ turned
        return turned.mT if wide else turned

    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(f"orthogonal: needs shape {tuple(self.shape)}, but got {tuple(Q.shape)}")
        wide = Q.size(-2) < Q.size(-1)
        tall = Q.mT if wide else Q
        rows, columns = tall.shape[-2:]
        if not hasattr(self, "base"):
            if self.orthogonal_map != "householder":
                raise NotImplementedError(f"orthogonal: {self.orthogonal_map} needs use_trivialization to be assigned")
            packed, scales = torch.geqrf(tall)
            signs = packed.diagonal(0, -2, -1)
            signs.copy_(torch.where(scales == 0, -signs.sign(), signs.sign()))
            return packed.mT if wide else packed
        # The value goes into the base, completed at random to a square, and the original restarts.
        if rows > columns:
            filler = torch.randn(*tall.shape[:-1], rows - columns, dtype=Q.dtype, device=Q.device)
            self.base = _orthonormalised(torch.cat([tall, filler], -1))
        else:
            self.base = tall.clone() if _has_orthonormal_columns(tall) else _orthonormalised(tall)
        start = torch.zeros_like(Q)
        start.diagonal(0, -2, -1).fill_(-1)
        return start


def orthogonal(
    module: _M, name: str = "weight", orthogonal_map: str | None = None, *, use_trivialization: bool = True
) -> _M:
    """Keep a matrix's rows or columns orthonormal, by the map "matrix_exp", "cayley" or "householder"."""
    weight = _tensor_of(module, name)
    if weight.dim() < 2:
        raise ValueError(f"orthogonal: needs a matrix, but the shape is {tuple(weight.shape)}")
    if orthogonal_map is None:
        orthogonal_map = "matrix_exp" if weight.size(-1) == weight.size(-2) or weight.is_complex() else "householder"
    if orthogonal_map not in ("matrix_exp", "cayley", "householder"):
        raise ValueError(f"orthogonal: the map must be matrix_exp, cayley or householder, not {orthogonal_map!r}")
    return register_parametrization(module, name, _Orthogonal(weight, orthogonal_map, use_trivialization), unsafe=True)
