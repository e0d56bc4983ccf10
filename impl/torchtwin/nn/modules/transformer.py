"""The Transformer and its parts."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin.nn import functional as F
from torchtwin.nn import init
from torchtwin.nn._types import Device, DType
from torchtwin.nn.modules._attention import MultiheadAttention
from torchtwin.nn.modules.activation import GELU, ReLU
from torchtwin.nn.modules.container import ModuleList
from torchtwin.nn.modules.dropout import Dropout
from torchtwin.nn.modules.linear import Linear
from torchtwin.nn.modules.module import Module
from torchtwin.nn.modules.normalization import LayerNorm

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]


_Activation = str | Callable[[Tensor], Tensor]
_Mask = Tensor | None


def _get_clones(module: Module, N: int) -> ModuleList:
    return ModuleList(deepcopy(module) for _ in range(N))


def _get_activation_fn(activation: _Activation) -> Callable[[Tensor], Tensor]:
    if not isinstance(activation, str):
        return activation
    if activation not in ("relu", "gelu"):
        raise RuntimeError(f"activation must be 'relu', 'gelu' or a function, but is {activation!r}")
    return getattr(F, activation)


def _is_causal(mask: _Mask, stated: bool | None) -> bool:
    """What the caller says of the mask, or else whether it hides exactly the later positions."""
    if stated is not None or mask is None or mask.dim() != 2 or mask.size(0) != mask.size(1):
        return bool(stated)
    hidden = -math.inf if mask.is_floating_point() else True
    return not mask.requires_grad and torch.equal(mask, torch.full_like(mask, hidden).triu(1))


class _TransformerLayer(Module):
    """Attention blocks and then a feed-forward block, each with its own residual connection, norm and dropout."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: _Activation = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._attentions:
            self.add_module(name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **common))
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        blocks = range(1, len(self._attentions) + 2)
        for block in blocks:
            self.add_module(f"norm{block}", LayerNorm(d_model, layer_norm_eps, **common))
        for block in blocks:
            self.add_module(f"dropout{block}", Dropout(dropout))
        self.norm_first, self.activation = norm_first, _get_activation_fn(activation)
        # 1 or 2 where PyTorch has a fused kernel for the activation; its own forward reads this from a pickle.
        known = ((F.relu, ReLU), (F.gelu, GELU))
        fused = [self.activation is function or isinstance(activation, layer) for function, layer in known]
        self.activation_relu_or_gelu = fused[0] + 2 * fused[1]

    def _residual(self, x: Tensor, norm: Module, block: Callable[..., Tensor], *args: Any) -> Tensor:
        return x + block(norm(x), *args) if self.norm_first else norm(x + block(x, *args))

    def _sa_block(self, x: Tensor, attn_mask: _Mask, key_padding_mask: _Mask, is_causal: bool = False) -> Tensor:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


def _attend(attention: Module, x: Tensor, source: Tensor, mask: _Mask, padding: _Mask, is_causal: bool) -> Tensor:
    return attention(
        x, source, source, attn_mask=mask, key_padding_mask=padding, need_weights=False, is_causal=is_causal
    )[0]


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention and a feed-forward block."""

    _attentions = ("self_attn",)

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout2(self._feed_forward(x))

    def forward(
        self, src: Tensor, src_mask: _Mask = None, src_key_padding_mask: _Mask = None, is_causal: bool = False
    ) -> Tensor:
        x = self._residual(src, self.norm1, self._sa_block, src_mask, src_key_padding_mask, is_causal)
        return self._residual(x, self.norm2, self._ff_block)


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, attention to the encoder's output, and a feed-forward block."""

    _attentions = ("self_attn", "multihead_attn")

    def _mha_block(
        self, x: Tensor, mem: Tensor, attn_mask: _Mask, key_padding_mask: _Mask, is_causal: bool = False
    ) -> Tensor:
        return self.dropout2(_attend(self.multihead_attn, x, mem, attn_mask, key_padding_mask, is_causal))

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout3(self._feed_forward(x))

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        tgt_key_padding_mask: _Mask = None,
        memory_key_padding_mask: _Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        x = self._residual(tgt, self.norm1, self._sa_block, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        x = self._residual(
            x, self.norm2, self._mha_block, memory, memory_mask, memory_key_padding_mask, memory_is_causal
        )
        return self._residual(x, self.norm3, self._ff_block)


class TransformerEncoder(Module):
    """Copies of `encoder_layer` in a row, and an optional last norm.

    In inference PyTorch leaves trailing padding out of the computation and returns zeros for it, unless
    `enable_nested_tensor` is false. Those positions are zero here too.
    """

    use_nested_tensor = False
    mask_check = True

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers, self.num_layers, self.norm = _get_clones(encoder_layer, num_layers), num_layers, norm
        self.enable_nested_tensor, self.mask_check = enable_nested_tensor, mask_check
        self.use_nested_tensor = enable_nested_tensor and self._can_skip_padding(encoder_layer)

    @staticmethod
    def _can_skip_padding(layer: Module) -> bool:
        if not isinstance(layer, TransformerEncoderLayer) or layer.norm_first or not layer.activation_relu_or_gelu:
            return False
        attention = layer.self_attn
        plain = attention._qkv_same_embed_dim and attention.in_proj_bias is not None and attention.num_heads % 2 == 0
        return plain and attention.batch_first and layer.norm1.eps == layer.norm2.eps

    def _skips_padding(self, src: Tensor, padded: Tensor) -> bool:
        first = self.layers[0]
        if first.training or src.dim() != 3:
            return False
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (src, *first.parameters())):
            return False
        return not (self.mask_check and (padded[:, :-1] & ~padded[:, 1:]).any())

    def forward(
        self, src: Tensor, mask: _Mask = None, src_key_padding_mask: _Mask = None, is_causal: bool | None = None
    ) -> Tensor:
        padding, causal, x = src_key_padding_mask, _is_causal(mask, is_causal), src
        for layer in self.layers:
            x = layer(x, src_mask=mask, src_key_padding_mask=padding, is_causal=causal)
        if self.use_nested_tensor and mask is None and padding is not None and self._skips_padding(src, padding.bool()):
            x = x.masked_fill(padding.bool().unsqueeze(-1), 0)
        return x if self.norm is None else self.norm(x)


class TransformerDecoder(Module):
    """Copies of `decoder_layer` in a row, and an optional last norm."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers, self.num_layers, self.norm = _get_clones(decoder_layer, num_layers), num_layers, norm

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        tgt_key_padding_mask: _Mask = None,
        memory_key_padding_mask: _Mask = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        masks = _decoder_masks(tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask)
        causal, x = _is_causal(tgt_mask, tgt_is_causal), tgt
        for layer in self.layers:
            x = layer(x, memory, **masks, tgt_is_causal=causal, memory_is_causal=memory_is_causal)
        return x if self.norm is None else self.norm(x)


def _decoder_masks(*masks: _Mask) -> dict[str, _Mask]:
    """By name, since a custom decoder may take them in another order."""
    return dict(zip(("tgt_mask", "memory_mask", "tgt_key_padding_mask", "memory_key_padding_mask"), masks))


class Transformer(Module):
    """An encoder and a decoder, with every weight matrix drawn by `xavier_uniform_`."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: _Activation = F.relu,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()

        def stack(kind: type[Module], layer: type[_TransformerLayer], depth: int) -> Module:
            shape = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps
            model = layer(*shape, batch_first, norm_first, bias, device, dtype)
            return kind(model, depth, LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype))

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for matrix in (parameter for parameter in self.parameters() if parameter.dim() > 1):
            init.xavier_uniform_(matrix)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: _Mask = None,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        src_key_padding_mask: _Mask = None,
        tgt_key_padding_mask: _Mask = None,
        memory_key_padding_mask: _Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        batch = 0 if self.batch_first else 1
        if (src.dim() == 3 and src.size(batch) != tgt.size(batch)) or {src.size(-1), tgt.size(-1)} != {self.d_model}:
            raise RuntimeError(
                f"Transformer: src and tgt need the same batch size and {self.d_model} features, "
                f"but their shapes are {tuple(src.shape)} and {tuple(tgt.shape)}"
            )
        encoded = self.encoder(src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal)
        masks = _decoder_masks(tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask)
        return self.decoder(tgt, encoded, **masks, tgt_is_causal=tgt_is_causal, memory_is_causal=memory_is_causal)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Device = None, dtype: DType = None) -> Tensor:
        """An additive mask that hides the later positions from each of `sz` positions."""
        return torch.full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)
