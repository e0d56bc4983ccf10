"""Hooks around a module's call: the global tables, and the call that runs them."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import torchtwin as torch
from torchtwin._core.hook_tables import Hook, Table, add_hook
from torchtwin.utils.hooks import RemovableHandle

if TYPE_CHECKING:
    from torchtwin.nn.modules.module import Module

_global_forward_pre_hooks = Table()
_global_forward_hooks = Table()
_global_forward_hooks_with_kwargs = Table()
_global_forward_hooks_always_called = Table()
_global_backward_pre_hooks = Table()
_global_backward_hooks = Table()
_global_buffer_registration_hooks = Table()
_global_module_registration_hooks = Table()
_global_parameter_registration_hooks = Table()
_global_is_full_backward_hook: bool | None = None


def settle_backward_kind(so_far: bool | None, full: bool) -> bool:
    """Full and legacy backward hooks share a table, so it can hold only one kind."""
    if so_far is not None and so_far != full:
        raise RuntimeError("full backward hooks and legacy backward hooks cannot be mixed: use one kind")
    return full


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, args)` before every module's forward."""
    return add_hook(_global_forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """Call `hook(module, args, output)` after every module's forward."""
    flags = (_global_forward_hooks_with_kwargs, with_kwargs), (_global_forward_hooks_always_called, always_call)
    return add_hook(_global_forward_hooks, hook, flags=flags)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, grad_output)` before every module's backward."""
    return add_hook(_global_backward_pre_hooks, hook)


def _add_global_backward_hook(hook: Hook, full: bool) -> RemovableHandle:
    global _global_is_full_backward_hook
    _global_is_full_backward_hook = settle_backward_kind(_global_is_full_backward_hook, full)
    return add_hook(_global_backward_hooks, hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, grad_input, grad_output)` after every module's backward."""
    return _add_global_backward_hook(hook, full=True)


def register_module_backward_hook(hook: Hook) -> RemovableHandle:
    """The legacy form, which sees only the last op of each module."""
    return _add_global_backward_hook(hook, full=False)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, buffer)` whenever a buffer is registered. A result replaces the buffer."""
    return add_hook(_global_buffer_registration_hooks, hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, child)` whenever a child is registered. A result replaces the child."""
    return add_hook(_global_module_registration_hooks, hook)


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, parameter)` whenever a parameter is registered. A result replaces the parameter."""
    return add_hook(_global_parameter_registration_hooks, hook)


def vet_member(table: Table, module: Module, name: str, member: Any) -> Any:
    """What is left of a new member once the registration hooks have had their say."""
    for hook in table.values():
        if (replacement := hook(module, name, member)) is not None:
            member = replacement
    return member


def _run_pre_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    for key, hook in [*_global_forward_pre_hooks.items(), *module._forward_pre_hooks.items()]:
        if key not in module._forward_pre_hooks_with_kwargs:
            if (changed := hook(module, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        elif (changed := hook(module, args, kwargs)) is not None:
            if not isinstance(changed, tuple) or len(changed) != 2:
                raise RuntimeError(f"a pre-hook with kwargs must return None or (args, kwargs), not {changed!r}")
            args, kwargs = changed
    return args, kwargs


def _backward_hooks(module: Module, full: bool) -> list[Hook]:
    tables = (
        (_global_backward_hooks, _global_is_full_backward_hook),
        (module._backward_hooks, module._is_full_backward_hook),
    )
    return [hook for table, kind in tables if kind is full for hook in table.values()]


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run `module.forward` between its hooks. Global hooks go first."""
    from torchtwin.nn.modules._backward_hooks import BackwardTaps, attach_legacy_hooks

    before = [*_global_backward_pre_hooks.values(), *module._backward_pre_hooks.values()]
    after, legacy = _backward_hooks(module, full=True), _backward_hooks(module, full=False)
    taps = BackwardTaps(module, before, after) if (before or after) and torch.is_grad_enabled() else None
    output = None
    done: set[int] = set()

    def forward_hooks() -> list[tuple[int, Hook]]:
        return [*_global_forward_hooks.items(), *module._forward_hooks.items()]

    def run_forward_hook(key: int, hook: Hook) -> Any:
        done.add(key)
        wants_kwargs = key in module._forward_hooks_with_kwargs or key in _global_forward_hooks_with_kwargs
        changed = hook(module, args, kwargs, output) if wants_kwargs else hook(module, args, output)
        return output if changed is None else changed

    try:
        args, kwargs = _run_pre_hooks(module, args, kwargs)
        if taps:
            args = taps.tap_inputs(args)
        output = module.forward(*args, **kwargs)
        for key, hook in forward_hooks():
            output = run_forward_hook(key, hook)
    except Exception:
        for key, hook in forward_hooks():
            if key not in done and key in (*module._forward_hooks_always_called, *_global_forward_hooks_always_called):
                try:
                    output = run_forward_hook(key, hook)
                except Exception as error:
                    warnings.warn(f"an always_call hook failed while another error was raised: {error}", stacklevel=3)
        raise
    if taps:
        output = taps.tap_output(output)
    if legacy:
        attach_legacy_hooks(module, legacy, output)
    return output
