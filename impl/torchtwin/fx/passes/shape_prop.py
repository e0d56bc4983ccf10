"""Noting the shape and dtype of every node's value, by running the graph."""

from typing import Any, NamedTuple

import torchtwin
from torchtwin import Tensor

from ..graph_module import GraphModule
from ..interpreter import Interpreter
from ..node import Node, map_aggregate

__all__ = ["ShapeProp", "TensorMetadata"]


class TensorMetadata(NamedTuple):
    shape: torchtwin.Size
    dtype: torchtwin.dtype
    requires_grad: bool
    stride: tuple[int, ...]
    memory_format: torchtwin.memory_format | None
    is_quantized: bool
    qparams: dict[str, Any]


def _extract_tensor_metadata(result: Tensor) -> TensorMetadata:
    is_dense = result.layout is torchtwin.strided
    formats = (torchtwin.contiguous_format, torchtwin.channels_last, torchtwin.channels_last_3d) if is_dense else ()
    found = next((candidate for candidate in formats if result.is_contiguous(memory_format=candidate)), None)
    qparams: dict[str, Any] = {}
    if result.is_quantized:
        qparams["qscheme"] = result.qscheme()
        if "per_tensor" in str(result.qscheme()):
            qparams.update(scale=result.q_scale(), zero_point=result.q_zero_point())
        else:
            scales, zeros = result.q_per_channel_scales().tolist(), result.q_per_channel_zero_points().tolist()
            qparams.update(scale=scales, zero_point=zeros, axis=result.q_per_channel_axis())
    stride = result.stride() if is_dense else ()
    return TensorMetadata(result.shape, result.dtype, result.requires_grad, stride, found, result.is_quantized, qparams)


class ShapeProp(Interpreter):
    """`propagate` leaves `type` in each node's `meta`, and `tensor_meta` where the value holds tensors."""

    def __init__(self, gm: GraphModule) -> None:
        super().__init__(gm)

    def run_node(self, n: Node) -> Any:
        try:
            result = super().run_node(n)
        except Exception as error:
            raise RuntimeError(f"ShapeProp: {n.format_node()} failed: {error}") from error
        tensors: list[Tensor] = []

        def described(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            tensors.append(value)
            return _extract_tensor_metadata(value)

        meta = map_aggregate(result, described)
        if tensors:
            n.meta["tensor_meta"] = meta
        n.meta["type"] = type(result)
        return result

    def propagate(self, *args: Any) -> Any:
        """Runs the module on these arguments, and gives its result."""
        return self.run(*args)
