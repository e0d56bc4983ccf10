"""Every op, and every optimizer's step, through `torch.compile`. Findings' scripts hold this file's text."""

import functools
from typing import Any

import torch._inductor.config

# These make tensors, read them or drive autograd, and have no kernel to compile.
EAGER = "tensor detach requires_grad_ backward grad retain_grad register_hook tolist item numpy stride size dim numel "
EAGER += "data_ptr untyped_storage storage_offset element_size is_floating_point is_complex __get__ __set__ __delete__"


@functools.cache
def compiled(op: Any) -> Any:
    # Dynamo keeps its graphs and its guesses at dynamic shapes by code object, so each op gets its own.
    caller = eval(compile("lambda *args, **kwargs: op(*args, **kwargs)", repr(op), "eval"), {"op": op})
    return torch.compile(caller, fullgraph=True)


class Compiling(torch.overrides.TorchFunctionMode):
    optimizing = False  # from then on, arithmetic outside autograd only prepares gradients
    stepping = False  # a step's closure is no part of what is compiled

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        eager = op.__name__ in EAGER.split() or (op.__name__.startswith("_") and not op.__name__.endswith("__"))
        eager |= self.stepping or op is torch.Tensor.as_strided  # the method lays inputs out, and reads them back
        eager |= self.optimizing and not any(getattr(arg, "requires_grad", False) for arg in args)
        return (op if eager else compiled(op))(*args, **kwargs or {})

    def watch(self, kind: Any, start: Any, step: Any) -> None:
        def started(*args: Any, **kwargs: Any) -> None:
            self.optimizing = True
            start(*args, **kwargs)

        def whole(optimizer: Any, *closure: Any, **kwargs: Any) -> Any:
            self.__exit__(None, None, None)
            self.stepping = True
            try:
                untraced = [given and torch.compiler.disable(given) for given in closure]
                return torch.compile(step)(optimizer, *untraced, **kwargs)
            finally:
                self.stepping = False
                self.__enter__()

        kind.__init__, kind.step = functools.wraps(start)(started), functools.wraps(step)(whole)


def compile_everything() -> Compiling:
    torch._inductor.config.fallback_random = True  # its own generator is not meant to give the same numbers
    torch._dynamo.config.recompile_limit = 256
    mode = Compiling()
    kinds: list[Any] = [k for k in vars(torch.optim).values() if isinstance(k, type) and k is not torch.optim.Optimizer]
    for methods in [(kind, kind.__init__, kind.step) for kind in kinds]:
        mode.watch(*methods)
    return mode
