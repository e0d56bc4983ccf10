"""What a recorder must be told of besides ops: reads of `shape`, loops over tensors, and calls of Python objects."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from torchtwin import Size, Tensor
from torchtwin.autograd import Function
from torchtwin.nn import Module

from ._eager import is_scripted, tracing
from ._module import ScriptModule
from ._recording import Recorder

_lock = threading.RLock()  # The replacements are the process's, so threads take turns at tracing.


def _shape(recorder: Recorder, read: Callable[..., Any], tensor: Tensor) -> Size:
    with recorder.listening(False):
        return recorder.sizes_of(tensor)


def _new_size(recorder: Recorder, make: Callable[..., Any], cls: type[Size], sizes: Any = ()) -> Any:
    sizes = list(sizes)
    return tuple.__new__(cls, sizes) if any(map(recorder.is_traced, sizes)) else make(cls, sizes)


def _iterate(recorder: Recorder, iterate: Callable[..., Any], tensor: Tensor) -> Any:
    if recorder.is_traced(tensor):
        recorder.warn("Iterating over a tensor")
    return iterate(tensor)


def _apply(recorder: Recorder, apply: Callable[..., Any], cls: type, /, *args: Any, **kwargs: Any) -> Any:
    bound = apply.__get__(cls)
    return recorder.call_whole(bound, bound, args, kwargs)


def _call_module(recorder: Recorder, call: Callable[..., Any], module: Module, /, *args: Any, **kwargs: Any) -> Any:
    path, forward = recorder.paths.get(module), functools.partial(call, module)
    is_archive = isinstance(module, ScriptModule) and module._is_loaded
    if is_archive or is_scripted(module):
        return recorder.call_whole(path or module, forward, args, kwargs, tries=not is_archive)
    if not path or path in recorder.spans:
        return forward(*args, **kwargs)
    with recorder.listening(False):
        inputs, last = recorder.abstract((args, kwargs)), recorder.graph._root.prev
    result = forward(*args, **kwargs)
    with recorder.listening(False):
        outputs, added = recorder.abstract(result), []
    while (last := last.next) is not recorder.graph._root:
        added.append(last)
    recorder.spans[path] = inputs, outputs, added
    return result


def _while_listening(handler: Callable[..., Any], usual: Callable[..., Any]) -> Callable[..., Any]:
    def replacement(*args: Any, **kwargs: Any) -> Any:
        recorder = tracing.recorder
        if recorder is None or not recorder.is_listening:
            return usual(*args, **kwargs)
        return handler(recorder, usual, *args, **kwargs)

    return replacement


@contextlib.contextmanager
def reporting_to(recorder: Recorder) -> Iterator[None]:
    """While entered, the recorder is told of all that this thread does with tensors."""
    if tracing.recorder is not None:
        raise RuntimeError("jit.trace: another trace is under way; trace the inner function beforehand")
    with _lock, contextlib.ExitStack() as stack:
        replacements = (
            (Tensor, "shape", property(_while_listening(_shape, vars(Tensor)["shape"].__get__))),
            (Tensor, "__iter__", _while_listening(_iterate, Tensor.__iter__)),
            (Size, "__new__", staticmethod(_while_listening(_new_size, Size.__new__))),
            (Function, "apply", classmethod(_while_listening(_apply, vars(Function)["apply"].__func__))),
            (Module, "__call__", _while_listening(_call_module, Module.__call__)),
        )
        for owner, name, replacement in replacements:
            stack.callback(setattr, owner, name, vars(owner)[name])
            setattr(owner, name, replacement)
        stack.callback(setattr, tracing, "recorder", None)
        tracing.recorder = recorder
        with recorder.listening():
            yield
