"""Other ways to serve a PyTorch model. Each takes the model as PyTorch built it, and gives what is called instead."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .workload import Peer


def onnx_runtime(*arguments: str, int8: bool = False) -> Peer:
    """`model` exported for the inputs with these names, then optimized, and with `int8` quantized, by ONNX Runtime."""

    def convert(scope: dict[str, Any]) -> None:
        scope["model"] = _session(scope["torch"], scope["model"], [scope[name] for name in arguments], int8)

    return Peer("ONNX Runtime", convert)


def inductor(frozen: bool = False) -> Peer:
    """`model` through `torch.compile`. A frozen one takes its weights for constants."""

    def convert(scope: dict[str, Any]) -> None:
        scope["model"] = scope["torch"].compile(scope["model"], options={"freezing": frozen})

    return Peer("Inductor", convert)


def onednn() -> Peer:
    """PyTorch at its best without a compiler: linear layers packed for oneDNN, and channels-last convolutions."""

    def convert(scope: dict[str, Any]) -> None:
        torch = scope["torch"]
        for layer in scope["model"].modules():
            if isinstance(layer, torch.nn.Linear):
                layer.forward = _packed_linear(torch.ops.mkldnn, layer.weight.detach(), layer.bias)
            elif isinstance(layer, torch.nn.Conv2d):
                layer.to(memory_format=torch.channels_last)

    return Peer("PyTorch with oneDNN", convert)


def _packed_linear(ops: Any, weight: Any, bias: Any) -> Callable[[Any], Any]:
    packed = ops._reorder_linear_weight(weight)
    return lambda x: ops._linear_pointwise(x, packed, bias, "none", [], "")


def _session(torch: Any, model: Any, example: Sequence[Any], int8: bool) -> Callable[..., Any]:
    import onnxruntime

    names = [f"input{position}" for position in range(len(example))]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    torch.backends.mha.set_fastpath_enabled(False)  # its op has no form in ONNX
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        torch.onnx.export(model, tuple(example), path, input_names=names, opset_version=20, dynamo=False)
        if int8:
            from onnxruntime.quantization import quantize_dynamic

            floats, path = path, path.with_name("int8.onnx")
            quantize_dynamic(floats, path, op_types_to_quantize=["MatMul"])
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda *inputs: session.run(None, {name: tensor.numpy() for name, tensor in zip(names, inputs)})
