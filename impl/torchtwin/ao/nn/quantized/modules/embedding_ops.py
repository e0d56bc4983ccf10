"""Embeddings whose rows are stored in 8 bits, each with its own scale and offset."""

from __future__ import annotations

from typing import Any

import torchtwin as torch
from torchtwin import Tensor, nn
from torchtwin.ao.nn.quantized.modules._packed_module import PackedModule, observed, require_shape

__all__ = ["Embedding", "EmbeddingBag", "EmbeddingPackedParams"]


class EmbeddingPackedParams(PackedModule):
    """The holder of the table."""

    _entry_names = ("dtype", "_packed_weight")

    def __init__(self, num_embeddings: int, embedding_dim: int, dtype: torch.dtype = torch.quint8) -> None:
        super().__init__()
        if dtype is not torch.quint8:
            raise NotImplementedError(f"a quantized embedding has weights of quint8, not {dtype}")
        self.dtype = dtype
        levels = torch.zeros(num_embeddings, embedding_dim, dtype=torch.uint8)
        scales = torch.ones(num_embeddings, dtype=torch.float32)
        self._packed_weight: Any = torch._make_per_channel_quantized_tensor(levels, scales, scales * 0, 0)

    def set_weight(self, weight: Tensor) -> None:
        by_rows = weight.dtype is self.dtype and weight.qscheme() is torch.per_channel_affine_float_qparams
        if not by_rows or weight.q_per_channel_axis():
            raise RuntimeError("an embedding needs quint8 with a scale and a floating-point zero point for each row")
        require_shape(weight.shape, self._packed_weight.shape)
        self._packed_weight = weight.clone()

    def _weight(self) -> Any:
        return self._packed_weight.clone()

    def _restore(self, *entries: Any) -> None:
        self.set_weight(entries[1])

    def _rows(self, indices: Tensor) -> Tensor:
        table = self._packed_weight
        levels = nn.functional.embedding(indices, table._levels)
        scales, zeros = table.q_per_channel_scales()[indices], table.q_per_channel_zero_points()[indices]
        return (levels - zeros.unsqueeze(-1)) * scales.unsqueeze(-1)


class Embedding(nn.Module):
    """`nn.Embedding` for inference. The arguments that only concern gradients have nothing to act on."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        dtype: torch.dtype = torch.quint8,
    ) -> None:
        super().__init__()
        if max_norm is not None:
            raise NotImplementedError("a quantized embedding cannot rewrite its rows, as max_norm asks")
        self.num_embeddings, self.embedding_dim, self.dtype = num_embeddings, embedding_dim, dtype
        self._packed_params = EmbeddingPackedParams(num_embeddings, embedding_dim, dtype)
        if _weight is not None:
            self.set_weight(_weight)

    def forward(self, indices: Tensor) -> Tensor:
        return self._packed_params._rows(indices)

    def set_weight(self, w: Tensor) -> None:
        self._packed_params.set_weight(w)

    def weight(self) -> Any:
        return self._packed_params._weight()

    def _get_name(self) -> str:
        return f"Quantized{type(self).__name__}"

    def __repr__(self) -> str:
        sizes = f"num_embeddings={self.num_embeddings}, embedding_dim={self.embedding_dim}"
        return f"{self._get_name()}({sizes}, dtype={self.dtype}, qscheme={torch.per_channel_affine_float_qparams})"

    @classmethod
    def from_float(cls, mod: Any, use_precomputed_fake_quant: bool = False) -> Any:
        """The float layer, quantized as its `qconfig` says. That must be `float_qparams_weight_only_qconfig`."""
        weight, _ = observed(mod.weight, mod, (torch.quint8,))
        return cls(mod.num_embeddings, mod.embedding_dim, max_norm=mod.max_norm, _weight=weight)


class EmbeddingBag(Embedding):
    """`nn.EmbeddingBag` for inference. It keeps the float layer's mode, where PyTorch's always sums."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "sum",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        dtype: torch.dtype = torch.quint8,
    ) -> None:
        super().__init__(num_embeddings, embedding_dim, max_norm=max_norm, _weight=_weight, dtype=dtype)
        self.mode, self.include_last_offset = mode, include_last_offset

    def forward(self, indices: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None) -> Any:
        rows, places = indices.unique(return_inverse=True)
        settings: Any = {"mode": self.mode, "include_last_offset": self.include_last_offset}
        table = self._packed_params._rows(rows)
        return nn.functional.embedding_bag(places, table, offsets, per_sample_weights=per_sample_weights, **settings)

    @classmethod
    def from_float(cls, mod: Any, use_precomputed_fake_quant: bool = False) -> Any:
        if mod.padding_idx is not None:
            raise NotImplementedError("a quantized EmbeddingBag has no padding_idx")
        made = super().from_float(mod)
        made.mode, made.include_last_offset = mod.mode, mod.include_last_offset
        return made
