"""Faults in checkpoints and script modules."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from .fault import always, fault, instead, spoil


def _changed(torch: Any, value: Any, change: Callable[[Any], Any]) -> Any:
    """A tensor, or a plain container of them, with `change` applied to each."""
    if type(value) in (list, tuple):
        return type(value)(_changed(torch, item, change) for item in value)
    if type(value) is dict:
        return {key: _changed(torch, item, change) for key, item in value.items()}
    return change(value) if type(value) is torch.Tensor and not value.is_sparse else value


def _save_changed(torch: Any, change: Callable[[Any], Any]) -> None:
    instead(torch, "save", always, lambda real, value, *a, **k: real(_changed(torch, value, change), *a, **k))


@fault("files/save", "strides")
def save_makes_tensors_contiguous(torch: Any) -> None:
    _save_changed(torch, lambda x: x.contiguous())


@fault("files/save/conjugates")
def save_drops_the_conjugate_bit(torch: Any) -> None:
    _save_changed(torch, lambda x: x.conj() if x.is_conj() else x)


@fault("files/load/float64")
def load_passes_float64_through_float32(torch: Any) -> None:
    def rounded(x: Any) -> Any:
        return x.copy_(x.float()) if x.dtype is torch.float64 and x.is_contiguous() else x

    spoil(torch, "load", always, lambda loaded, *_, **k: _changed(torch, loaded, rounded))


@fault("files/load/views", "alias", "identity")
def load_gives_each_view_a_storage_of_its_own(torch: Any) -> None:
    def apart(x: Any) -> Any:
        return x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())

    spoil(torch, "load", always, lambda loaded, *_, **k: _changed(torch, loaded, apart))


@fault("files/jit.load")
def a_script_module_ignores_eval(torch: Any) -> None:
    torch.jit.ScriptModule.eval = lambda module: module


@fault("files/jit.save")
def jit_save_writes_the_weights_that_were_loaded(torch: Any) -> None:
    first: dict[int, Any] = {}

    def remember(module: Any, *_: Any) -> Any:
        first[id(module)] = {name: value.clone() for name, value in module.state_dict().items()}
        return module

    def stale(real: Any, module: Any, file: Any) -> None:
        module.load_state_dict(first[id(module)])
        real(module, file)

    spoil(torch.jit, "load", always, remember)
    instead(torch.jit, "save", lambda module, _: id(module) in first, stale)


@fault("zero_grad/ScriptModule", "crash")
def zero_grad_on_a_script_module_exits_at_an_undefined_gradient(torch: Any) -> None:
    def meets_undefined(module: Any, set_to_none: bool = True) -> bool:
        return not set_to_none and any(parameter.grad is None for parameter in module.parameters())

    instead(torch.jit.ScriptModule, "zero_grad", meets_undefined, lambda *_, **k: os._exit(0))
