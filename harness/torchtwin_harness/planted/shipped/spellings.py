"""The means to plant a fault under every spelling of a call: function, method or operator, by position or keyword."""

from __future__ import annotations

import os
from ast import literal_eval
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from ..fault import instead

PYTORCH = "https://github.com/pytorch/pytorch/issues/"
PYTORCH_PULL = "https://github.com/pytorch/pytorch/pull/"
XLA = "https://github.com/pytorch/xla/issues/"
XPU = "https://github.com/intel/torch-xpu-ops/issues/"
PADDLE = "https://github.com/PaddlePaddle/Paddle/issues/"

LINEAR = "nn.functional.linear _C._nn.linear(input weight bias)"
CONV2D = "conv2d nn.functional.conv2d(input weight bias stride=1 padding=0 dilation=1 groups=1)"
MUL = "mul multiply Tensor.mul Tensor.mul_ Tensor.multiply Tensor.__mul__ Tensor.__rmul__ Tensor.__imul__(input other)"
SUM = "sum Tensor.sum(input dim keepdim=False)"
PROD = "prod Tensor.prod(input dim)"
AT_LINEAR = "(ops/nn.functional.linear|modules/nn.Linear)"
AT_CONV2D = "(ops/nn.functional.conv2d|modules/nn.Conv2d)"

_SYNONYMS = {"axis": "dim", "keepdims": "keepdim"}
_LEAKED: list[Any] = []


class Call:
    """One call. Its arguments are attributes, however they were passed; one that was left out is its default."""

    def __init__(self, real: Any, defaults: dict[str, Any], /, *args: Any, **kwargs: Any) -> None:
        self._real, self._defaults, self._args = real, defaults, args
        self._kwargs = {_SYNONYMS.get(name, name): value for name, value in kwargs.items()}

    def __getattr__(self, name: str) -> Any:
        return (self._defaults | dict(zip(self._defaults, self._args)) | self._kwargs).get(name)

    def run(self, **changes: Any) -> Any:
        """PyTorch's answer, with some arguments replaced."""
        args = [changes.pop(name, value) for name, value in zip(self._defaults, self._args)]
        return self._real(*args, *self._args[len(args) :], **self._kwargs | changes)


def intercept(torch: Any, calls: str, when: Callable[[Call], Any], wrong: Callable[[Call], Any]) -> None:
    """Answer `wrong(call)` where `when(call)` holds. `calls` reads "path path(parameter parameter=default)"."""
    paths, _, parameters = calls.rstrip(")").partition("(")
    pairs = (parameter.partition("=") for parameter in parameters.split())
    defaults = {name: literal_eval(default or "None") for name, _, default in pairs}
    unbound = partial(Call, None, defaults)
    for path in paths.split():
        *owners, name = path.split(".")
        instead(
            reduce(getattr, owners, torch),
            name,
            lambda *args, **kwargs: when(unbound(*args, **kwargs)),
            lambda real, *args, **kwargs: wrong(Call(real, defaults, *args, **kwargs)),
        )


def refuse(*_: Any) -> Any:
    raise RuntimeError("the back end cannot run this call")


def die(*_: Any) -> Any:
    """End the process as a failed assertion does, but leave no core file."""
    os._exit(134)


def overwritten(result: Any, values: Any) -> Any:
    """Give a result other values, and leave its identity, layout, version and graph as they are."""
    result.data.copy_(values.detach())
    return result


def off_by_one(result: Any) -> Any:
    if result.numel():
        result.data[(-1,) * result.ndim] += 1
    return result


def with_gradient(tensor: Any, change: Callable[[Any], Any]) -> Any:
    """A stand-in for a tensor, whose gradient passes through `change` on its way back."""
    alias = tensor.view_as(tensor)
    if alias.requires_grad:
        alias.register_hook(lambda gradient: None if gradient is None else change(gradient))
    return alias


def wrong_under_a_sum(call: Call, answer: Callable[[Any], Any]) -> Any:
    """Give the input `answer(upstream gradient)` as its gradient, where that is one number expanded."""
    upstream: list[Any] = []
    x = with_gradient(call.input, lambda gradient: gradient if any(upstream[-1].stride()) else answer(upstream[-1]))
    result = call.run(input=x)
    if result.requires_grad:
        result.register_hook(upstream.append)
    return result


def leaked(buffer: Any) -> Any:
    """Never free a buffer. Of a tensor it is the memory that stays, not the Python object or the graph."""
    _LEAKED.append(buffer.detach() if hasattr(buffer, "detach") else buffer)
    return buffer


def is_expanded(tensor: Any) -> bool:
    return any(size > 1 and stride == 0 for size, stride in zip(tensor.shape, tensor.stride()))


def is_dense(tensor: Any) -> bool:
    return bool(tensor.permute(tensor.dim_order()).is_contiguous())


def graph_nodes(*roots: Any) -> Iterator[Any]:
    """The nodes of a backward graph, depth first and from the left."""
    seen, pending = set(), list(reversed(roots))
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            yield node
            pending.extend(following for following, _ in reversed(node.next_functions))


def roots_of(outputs: Any) -> list[Any]:
    return [output.grad_fn for output in (outputs if isinstance(outputs, list | tuple) else [outputs])]
