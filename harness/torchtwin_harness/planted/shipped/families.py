"""The means to plant a fault in an op by its name alone, and to say where it has to be found."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from .spellings import Call, intercept, overwritten

MLX = "https://github.com/ml-explore/mlx/issues/"
MLX_PULL = "https://github.com/ml-explore/mlx/pull/"
BURN = "https://github.com/tracel-ai/burn/"
CANDLE = "https://github.com/huggingface/candle/"
EXECUTORCH = "https://github.com/pytorch/executorch/issues/"
ONEFLOW = "https://github.com/Oneflow-Inc/oneflow/issues/"
TINYGRAD = "https://github.com/tinygrad/tinygrad/issues/"
TORCHSHARP = "https://github.com/dotnet/TorchSharp/"

ADD = "add radd(input other)"
DIV = "div divide true_divide truediv(input other)"
POW = "pow(input exponent)"
PRODUCT = "matmul mm bmm(input other)"

_SPELLINGS = ("{}", "{}_", "special.{}", "linalg.{}", "Tensor.{}", "Tensor.{}_", "Tensor.__{}__", "Tensor.__i{}__")


def at(ops: str, *elsewhere: str) -> str:
    """The place of a fault in ops, whose names are parted by `|`, and which may also show elsewhere."""
    return "(" + "|".join((f"(ops|transforms)/({ops})", *elsewhere)) + ")"


PROGRAMS = "programs/.*"
AT_POW = at("pow|__rpow__")
AT_PRODUCT = at("matmul|__rmatmul__|mm|bmm.*")


def intercept_op(torch: Any, calls: str, when: Callable[[Call], Any], wrong: Callable[[Call], Any]) -> None:
    """`intercept`, under each function, method and operator that PyTorch has for the names, in place or not."""
    names, _, parameters = calls.partition("(")
    paths = [spelling.format(name) for name in names.split() for spelling in _SPELLINGS]
    found = [path for path in paths if reduce(lambda owner, name: getattr(owner, name, None), path.split("."), torch)]
    intercept(torch, f"{' '.join(found)}({parameters}", when, wrong)


def factors(call: Call) -> tuple[Any, Any]:
    return call.input, call.mat2 if call.other is None else call.other


def product_of(call: Call, left: Any, right: Any) -> Any:
    return call.run(input=left, **{"mat2" if call.other is None else "other": right})


def revalued(result: Any, values: Any) -> Any:
    """`overwritten`, or a new tensor under `vmap`, which refuses to write behind autograd's back."""
    try:
        return overwritten(result, values)
    except RuntimeError:
        return result + (values - result).detach()


def miscomputed(call: Call, change: Callable[[Any, Any], Any]) -> Any:
    """Give a result the values `change(the input before the call, the right result)`."""
    before = call.input.detach().clone() if hasattr(call.input, "detach") else call.input
    result = call.run()
    return result if result is NotImplemented else revalued(result, change(before, result.detach()))


def last_wrong(call: Call) -> Any:
    def change(_: Any, right: Any) -> Any:
        values = right.flatten().clone()
        values[-1:] += 1
        return values.view(right.shape)

    return miscomputed(call, change)


def marking(mark: str) -> Callable[[Call], Any]:
    """Leave a result right, and give it an attribute by which a later call knows where it came from."""

    def marked(call: Call) -> Any:
        if (result := call.run()) is not NotImplemented:
            setattr(result, mark, True)
        return result

    return marked


def with_hook(result: Any, hook: Callable[[Any], Any]) -> Any:
    """Pass the upstream gradient of a result, if it can have one, through `hook`."""
    if getattr(result, "requires_grad", False):
        result.register_hook(lambda gradient: None if gradient is None else hook(gradient))
    return result


def is_integer(x: Any) -> bool:
    """Of a tensor or a number. Booleans do not count."""
    return "int" in str(getattr(x, "dtype", type(x)))


def per_dimension(size: Any, rank: int) -> list[int]:
    """A stride, padding or dilation with one entry for each dimension."""
    return (rank * (list(size) if isinstance(size, list | tuple) else [size]))[:rank]
