"""Attention with compiled score functions is missing. Model libraries import its names whether or not they use it."""

from torchtwin._names.gaps import absent_class, refusing

__all__ = ["AuxRequest", "BlockMask", "create_block_mask", "flex_attention"]

_ADVICE = "Pass the scores' bias or mask to nn.functional.scaled_dot_product_attention."

AuxRequest = absent_class("nn.attention.flex_attention.AuxRequest", _ADVICE)
BlockMask = absent_class("nn.attention.flex_attention.BlockMask", _ADVICE)
create_block_mask = refusing("nn.attention.flex_attention.create_block_mask", _ADVICE)
flex_attention = refusing("nn.attention.flex_attention.flex_attention", _ADVICE)
_DEFAULT_SPARSE_BLOCK_SIZE = 128
