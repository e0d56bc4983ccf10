"""Every op, and every optimizer's step, through `torch.compile`. Findings' scripts hold this file's text."""

import functools
from typing import Any

import torch

# These make tensors, read them or drive autograd, and have no kernel to compile.
EAGER = "tensor detach requires_grad_ backward grad retain_grad register_hook tolist item numpy stride size dim numel "
EAGER += "data_ptr untyped_storage storage_offset element_size is_floating_point is_complex __get__ __set__ __delete__"


@functools.cache
def compiled(op: Any) -> Any:
    # Dynamo keeps its graphs and its guesses at dynamic shapes by code object, so each op gets its own.
    caller = eval(compile("lambda *args, **kwargs: op(*args, **kwargs)", repr(op), "eval"), {"op": op})
    return torch.compile(caller, fullgraph=True)


class Compiling(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        private = op.__name__.startswith("_") and not op.__name__.endswith("__")
        return (op if private or op.__name__ in EAGER.split() else compiled(op))(*args, **kwargs or {})

    def step(self, step: Any) -> Any:
        def whole(*args: Any, **kwargs: Any) -> Any:
            self.__exit__(None, None, None)
            try:
                return torch.compile(step)(*args, **kwargs)
            finally:
                self.__enter__()

        return functools.wraps(step)(whole)


def compile_everything() -> Compiling:
    mode = Compiling()
    kinds = [
        kind for kind in vars(torch.optim).values() if isinstance(kind, type) and kind is not torch.optim.Optimizer
    ]
    for kind, step in [(kind, kind.step) for kind in kinds]:  # type: ignore[attr-defined]
        kind.step = mode.step(step)  # type: ignore[attr-defined]
    return mode
