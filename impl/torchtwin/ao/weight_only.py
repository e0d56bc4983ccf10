"""Models whose weights are stored in 8 or 4 bits, while their activations stay floats. See docs/quantization.md."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, TypeVar

import torchtwin as torch
from torchtwin import Tensor, nn
from torchtwin.ao._rounding import from_int4, to_int4, to_int8
from torchtwin.ao._swapping import swap_layers
from torchtwin.utils._pytree import tree_map

__all__ = ["Int4Linear", "Int8Linear", "TiedEmbedding", "quantize_weights"]

_M = TypeVar("_M", bound=nn.Module)
_GROUP_SIZES = (32, 64, 128, 256)
_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_READ_ONLY = "a quantized layer's weight cannot be written; change the float model and quantize that"


def quantize_weights(model: _M, bits: int = 8, *, group_size: int = 32, skip: Collection[str] = ()) -> _M:
    """Rounds the weights of the model's linear layers to 8 or 4 bits, in place, and gives back the model.

    With 4 bits, `group_size` inputs share a scale. A layer that has no whole number of groups gets 8 bits, and so does
    one whose weight an embedding shares. `skip` names modules that stay as they are, with all that is inside them.
    """
    if bits not in (4, 8) or group_size not in _GROUP_SIZES:
        raise ValueError(
            f"quantize_weights: bits must be 8 or 4, and group_size one of {_GROUP_SIZES}; got {bits} and {group_size}"
        )
    chosen, tied = _choose(model, [skip] if isinstance(skip, str) else skip)
    heads: dict[int, Int8Linear] = {}

    def convert_linear(layer: nn.Module) -> nn.Module | None:
        if id(layer) not in chosen:
            return None
        matrix, is_transposed = _matrix(layer), not isinstance(layer, nn.Linear)
        if id(layer.weight) in tied:
            heads[id(layer.weight)] = Int8Linear(matrix, layer.bias, is_transposed)
            return heads[id(layer.weight)]
        if bits == 8 or matrix.size(1) % group_size:
            return Int8Linear(matrix, layer.bias, is_transposed)
        return Int4Linear(matrix, layer.bias, is_transposed, group_size)

    def convert_embedding(layer: nn.Module) -> nn.Module | None:
        is_tied = type(layer) is nn.Embedding and id(layer) in tied.get(id(layer.weight), ())
        return TiedEmbedding(heads[id(layer.weight)], layer.padding_idx) if is_tied else None

    swap_layers(model, convert_linear)
    swap_layers(model, convert_embedding)
    torch.memory.empty_cache()
    return model


def _choose(model: nn.Module, skip: Collection[str]) -> tuple[set[int], dict[int, set[int]]]:
    """The layers to convert, and for each of their weights the embeddings that share it. All are given by identity."""
    named = dict(model.named_modules(remove_duplicate=False))
    if unknown := [name for name in skip if name not in named]:
        raise ValueError(f"quantize_weights: skip names {unknown}, but the model has no such modules")
    kept = {id(inner) for name in skip for inner in named[name].modules()}
    free = {name: layer for name, layer in named.items() if name and id(layer) not in kept}
    layers = {name: layer for name, layer in free.items() if _is_linear(layer)}
    if not layers:
        raise ValueError("quantize_weights: found no linear layer inside the model; put a lone one in a Sequential")
    for name, layer in layers.items():
        weight = layer.weight.detach()
        if weight.dtype not in _DTYPES or not (weight.is_meta or all(end.isfinite() for end in weight.aminmax())):
            raise ValueError(f"quantize_weights: {name} needs finite weights of float32, bfloat16 or float16")
    weights = {id(layer.weight) for layer in layers.values() if isinstance(layer, nn.Linear)}
    tied: dict[int, set[int]] = {}
    for layer in free.values():
        if type(layer) is nn.Embedding and layer.max_norm is None and id(layer.weight) in weights:
            tied.setdefault(id(layer.weight), set()).add(id(layer))
    return {id(layer) for layer in layers.values()}, tied


def _is_linear(layer: nn.Module) -> bool:
    """Whether all that the layer does is a product with a weight of its own. transformers' `Conv1D` is such a layer."""
    kind = type(layer)
    is_conv1d = kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.")
    is_plain = isinstance(layer, nn.Linear) and kind.forward is nn.Linear.forward and "forward" not in vars(layer)
    # The attention module reads this one's weight itself, and would have to widen it for each call.
    is_only_a_holder = kind is nn.modules.linear.NonDynamicallyQuantizableLinear
    has_weight = type(layer._parameters.get("weight")) is nn.Parameter and layer.weight.numel() > 0
    return (is_conv1d or is_plain) and has_weight and not is_only_a_holder


def _matrix(layer: nn.Module) -> Any:
    return layer.weight.detach() if isinstance(layer, nn.Linear) else layer.weight.detach().t()


class _RoundedWeight(Tensor):
    """A layer's `weight`. Its shape and dtype cost nothing, and any op on it gets a float copy to read."""

    _layer: _Linear

    def __new__(cls, layer: _Linear) -> Any:
        shape = (layer.out_features, layer.in_features)[:: -1 if layer.is_transposed else 1]
        made = Tensor._make_wrapper_subclass(cls, shape, dtype=layer._like.dtype, device=layer.levels.device)
        made._layer = layer
        return made

    def detach(self) -> Tensor:
        return self

    data: Any = property(detach)

    def tolist(self) -> Any:
        return self.clone().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self.clone().numpy(force=force)

    def __setitem__(self, index: Any, value: Any) -> None:
        raise RuntimeError(_READ_ONLY)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(kwargs.get("out") if not func.__name__.partition(".")[0].endswith("_") else args[0], cls):
            raise RuntimeError(_READ_ONLY)

        def widened(value: Any) -> Any:
            if not isinstance(value, cls):
                return value
            matrix = value._layer._widened().to(value.dtype)
            return matrix.t().contiguous() if value._layer.is_transposed else matrix

        return func(*tree_map(widened, args), **tree_map(widened, kwargs))


class _Linear(nn.Module):
    def __init__(self, matrix: Tensor, bias: Any, is_transposed: bool) -> None:
        super().__init__()
        self.out_features, self.in_features = matrix.shape
        self.is_transposed = is_transposed
        self.register_parameter("bias", None if bias is None else nn.Parameter(bias.detach(), requires_grad=False))
        # It has no elements. It follows the model through `to`, and so tells the dtype that the weight stands for.
        self.register_buffer("_like", torch.empty(0, dtype=matrix.dtype, device="cpu"), persistent=False)

    @property
    def weight(self) -> Tensor:
        """The rounded weight, for reading."""
        return _RoundedWeight(self)

    def _widened(self) -> Tensor:
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


class Int8Linear(_Linear):
    """A linear layer whose `levels` and `scales` are the operands of `_weight_int8pack_mm`."""

    def __init__(self, matrix: Tensor, bias: Tensor | None = None, is_transposed: bool = False) -> None:
        super().__init__(matrix, bias, is_transposed)
        for name, tensor in zip(("levels", "scales"), to_int8(matrix.detach())):
            self.register_buffer(name, tensor)

    def forward(self, input: Tensor) -> Tensor:
        held: Any = self._buffers
        return torch._int8_linear(input, held["levels"], held["scales"], self._parameters["bias"])

    def _widened(self) -> Any:
        return self.levels * self.scales.float().unsqueeze(1)


class Int4Linear(_Linear):
    """A linear layer whose `levels` and `scales_and_zeros` are the operands of `_weight_int4pack_mm_for_cpu`."""

    def __init__(
        self, matrix: Tensor, bias: Tensor | None = None, is_transposed: bool = False, group_size: int = 32
    ) -> None:
        super().__init__(matrix, bias, is_transposed)
        self.group_size = group_size
        for name, tensor in zip(("levels", "scales_and_zeros"), to_int4(matrix.detach(), group_size)):
            self.register_buffer(name, tensor)

    def forward(self, input: Tensor) -> Tensor:
        held: Any = self._buffers
        bias = self._parameters["bias"]
        return torch._int4_linear(
            input, held["levels"], self.group_size, held["scales_and_zeros"], bias, self.out_features
        )

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        # The scales stay in bfloat16, which the kernel reads as it is, whatever the model is cast to.
        pairs = self.scales_and_zeros
        super()._apply(fn, recurse)
        if self.scales_and_zeros.dtype != pairs.dtype:
            self.scales_and_zeros: Tensor = pairs.to(self.scales_and_zeros.device)
        return self

    def _widened(self) -> Tensor:
        return from_int4(self.levels, self.scales_and_zeros)[: self.out_features]

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, group_size={self.group_size}"


class TiedEmbedding(nn.Module):
    """Looks up the rows of an `Int8Linear`, and has no state of its own."""

    def __init__(self, head: Int8Linear, padding_idx: int | None = None) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim, self.padding_idx = head.out_features, head.in_features, padding_idx
        vars(self)["head"] = head  # It is no child, or a state dict would have it twice.

    @property
    def weight(self) -> Any:
        return self.head.weight

    def forward(self, input: Tensor) -> Any:
        held = self.head._buffers
        return nn.functional.embedding(input, held["levels"]) * held["scales"][input].unsqueeze(-1)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"
