"""Quantized embeddings, and in `dynamic` the layers that quantize their input as it comes."""

from torchtwin._names.lazy import namespace
from torchtwin.ao.nn.quantized import dynamic
from torchtwin.ao.nn.quantized.modules.embedding_ops import Embedding, EmbeddingBag

__all__ = ["Embedding", "EmbeddingBag", "dynamic"]
__getattr__, __dir__ = namespace(__name__)
