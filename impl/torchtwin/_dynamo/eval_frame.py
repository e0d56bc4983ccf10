"""What `compile` makes of a module."""

from collections.abc import Callable
from typing import Any

from torchtwin.nn import Module


class OptimizedModule(Module):
    """Holds a module as `_orig_mod`, which gives state dicts the prefix that they have in PyTorch."""

    _orig_mod: Module

    def __init__(
        self, module: Module, function: Callable[..., Any] | None = None, again: Callable[[Any], Any] | None = None
    ) -> None:
        """`function` is called in the module's place, and `again` compiles another module with the same options."""
        super().__init__()
        self._orig_mod = module
        self.training = module.training
        if function is not None and function is not module:
            vars(self).update(forward=function, **({"dynamo_ctx": again} if again else {}))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled()(*args, **kwargs)

    def _compiled(self) -> Any:
        """A copy, or one that was given another module, compiles afresh."""
        if "forward" not in vars(self) and "dynamo_ctx" in vars(self):
            vars(self)["forward"] = self.dynamo_ctx(self._orig_mod).forward
        return vars(self).get("forward", self._orig_mod)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "forward"}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not vars(self).get("_modules"):
            raise AttributeError(name)
        module = self._modules["_orig_mod"]
        return module if name == "_orig_mod" else getattr(module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod":
            vars(self).pop("forward", None)  # it was compiled from the module before
        if name == "_orig_mod" or name in vars(self) or not vars(self).get("_modules"):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)
