"""The older path of `ao.nn.quantized`."""

from torchtwin._names.lazy import namespace

__all__ = ["Embedding", "EmbeddingBag", "dynamic"]
__getattr__, __dir__ = namespace(__name__, {"ao.nn.quantized": "Embedding EmbeddingBag"})
