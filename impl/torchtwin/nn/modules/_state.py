"""Loading a state dict into a tree of modules, and the wrappers of state dict hooks."""

from __future__ import annotations

import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import torchtwin as torch
from torchtwin import Tensor, __future__
from torchtwin.nn.parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from torchtwin.nn.modules.module import Module

_EXTRA_STATE_KEY_SUFFIX = "_extra_state"


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"
        return "<All keys matched successfully>"


class _WrappedHook:
    """A hook that gets its module as first argument, without keeping that module alive."""

    def __init__(self, hook: Callable[..., Any], module: Module | None = None) -> None:
        self.__setstate__({"hook": hook, "module": module})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.hook(self.module(), *args, **kwargs) if self.module else self.hook(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return {"hook": self.hook, "with_module": bool(self.module), "module": self.module and self.module()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.hook = state["hook"]
        self.module = None if state.get("module") is None else weakref.ref(state["module"])


class _InPlaceOnly:
    """A state dict hook that may not return a replacement."""

    def __init__(self, hook: Callable[..., Any]) -> None:
        self.hook = hook

    def __call__(self, *args: Any) -> None:
        if self.hook(*args) is not None:
            raise RuntimeError("a state_dict post-hook must edit the dict in place and return None")


def load_tensor(module: Module, name: str, key: str, value: Any, assign: bool) -> str | None:
    """Put `value` into the module's parameter or buffer `name`, or say why it does not fit."""
    own = module._parameters[name] if name in module._parameters else module._buffers[name]
    assert own is not None
    if not isinstance(value, Tensor):
        return f"{key} must be a tensor, but the checkpoint has a {type(value).__name__}"
    if not is_lazy(own):
        if own.dim() == 0 and value.shape == (1,):
            # Very old checkpoints had no scalars.
            value = value[0]
        if value.shape != own.shape:
            return f"size mismatch for {key}: {tuple(value.shape)} in the checkpoint, {tuple(own.shape)} in the model"
    if own.is_meta and not value.is_meta and not assign:
        warnings.warn(f"{key} is on the meta device, where a copy does nothing: pass assign=True", stacklevel=2)
    try:
        with torch.no_grad():
            if __future__.get_swap_module_params_on_conversion():
                _swap_in(own, value, assign)
            elif not assign:
                own.copy_(value)
            elif not isinstance(own, Parameter):
                setattr(module, name, value)
            elif isinstance(value, Parameter):
                setattr(module, name, value.requires_grad_(own.requires_grad))
            else:
                setattr(module, name, Parameter(value, own.requires_grad))
    except Exception as error:
        return f"{key} could not be loaded: {error}"
    return None


def _swap_in(own: Tensor, value: Tensor, assign: bool) -> None:
    """Either tensor's class may decide, through `module_load`, what the member becomes."""
    loaded = own.module_load(value, assign=assign)
    if loaded is own or loaded is value:
        raise RuntimeError("module_load must not return one of its arguments; return that one's detach()")
    if isinstance(own, Parameter):
        is_parameter = isinstance(loaded, Parameter)
        loaded = loaded.requires_grad_(own.requires_grad) if is_parameter else Parameter(loaded, own.requires_grad)
    torch.utils.swap_tensors(own, loaded)


def load_tree(root: Module, state_dict: Mapping[str, Any], strict: bool, assign: bool) -> _IncompatibleKeys:
    """Let each module load its own part, parents first, and raise one error for all that went wrong."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict: needs a mapping, but got a {type(state_dict).__name__}")
    metadata = getattr(state_dict, "_metadata", None) or {}
    keys = _IncompatibleKeys([], [])
    errors: list[str] = []
    # Hooks may edit the dict that they are given.
    entries: Any = OrderedDict(state_dict)
    entries._metadata = metadata
    _load_subtree(root, entries, "", metadata, {"assign_to_params_buffers": True} if assign else {}, keys, errors)
    if strict:
        # Scripts look for these two labels in the message.
        labels = ("Missing key(s)", "Unexpected key(s)")
        quoted = [", ".join(f'"{name}"' for name in names) for names in keys]
        errors[:0] = [f"{label} in state_dict: {names}" for label, names in zip(labels, quoted) if names]
    if errors:
        raise RuntimeError("\n\t".join([f"the state dict does not fit this {type(root).__name__}:", *errors]))
    return keys


def _load_subtree(
    module: Module,
    entries: dict[str, Any],
    prefix: str,
    metadata: Mapping[str, Any],
    options: dict[str, Any],
    keys: _IncompatibleKeys,
    errors: list[str],
) -> None:
    module._load_from_state_dict(entries, prefix, {**metadata.get(prefix[:-1], {}), **options}, True, *keys, errors)
    for name, child in module._modules.items():
        if child is not None:
            below = f"{prefix}{name}."
            part = {key: value for key, value in entries.items() if key.startswith(below)}
            _load_subtree(child, part, below, metadata, options, keys, errors)
    for hook in module._load_state_dict_post_hooks.values():
        if hook(module, keys) is not None:
            raise AssertionError("a load_state_dict post-hook must edit the keys in place and return None")
