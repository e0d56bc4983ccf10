"""Trading time for memory: a stretch of the forward pass saves nothing, and is run again during backward."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import _C
from torchtwin._C import Node, Tensor
from torchtwin.autograd import Function, _hooks
from torchtwin.autograd.graph import saved_tensors_hooks
from torchtwin.overrides import TorchFunctionMode
from torchtwin.utils._selective_checkpoint import (
    CheckpointPolicy,
    SelectiveCheckpointContext,
    create_selective_checkpoint_contexts,
)

__all__ = [
    "CheckpointError",
    "CheckpointFunction",
    "CheckpointPolicy",
    "SelectiveCheckpointContext",
    "check_backward_validity",
    "checkpoint",
    "checkpoint_sequential",
    "create_selective_checkpoint_contexts",
    "detach_variable",
    "get_device_states",
    "noop_context_fn",
    "set_checkpoint_debug_enabled",
    "set_checkpoint_early_stop",
    "set_device_states",
]

_settings = threading.local()


class CheckpointError(RuntimeError):
    """The second run did not save the same tensors as the first."""


@contextlib.contextmanager
def _overriding(option: str, value: bool | None) -> Iterator[None]:
    before, vars(_settings)[option] = vars(_settings).get(option), value
    try:
        yield
    finally:
        vars(_settings)[option] = before


def _setting(option: str, given: bool) -> bool:
    override: bool | None = vars(_settings).get(option)
    return given if override is None else override


def set_checkpoint_early_stop(enable: bool) -> contextlib.AbstractContextManager[None]:
    """A context that overrides the `early_stop` of the checkpoints made in it."""
    return _overriding("early_stop", enable)


def set_checkpoint_debug_enabled(enabled: bool | None) -> contextlib.AbstractContextManager[None]:
    """A context that overrides the `debug` of the checkpoints made in it, unless given None."""
    return _overriding("debug", enabled)


class _Trace(TorchFunctionMode):
    """Notes each op of a run, with the shapes of its operands."""

    def __enter__(self) -> Any:
        self.lines: list[str] = []
        return super().__enter__()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        shapes = (f"{value.dtype}{list(value.shape)}" for value in args if isinstance(value, Tensor))
        self.lines.append(f"{func.__name__}({', '.join(shapes)})")
        return func(*args, **kwargs or {})


class _Circumstances:
    """The random stream and the autocast setting under which the first run took place."""

    def __init__(self, keeps_stream: bool) -> None:
        self.stream = torch.get_rng_state() if keeps_stream else None
        self.autocast = torch.autocast("cpu", enabled=torch.is_autocast_enabled("cpu"))

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            if self.stream is not None:
                undo.callback(torch.set_rng_state, torch.get_rng_state())
                torch.set_rng_state(self.stream)
            undo.enter_context(self.autocast)
            undo.enter_context(torch.enable_grad())
            yield


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """The accelerators that the tensors lie on, and their random states: none."""
    return [], []


def set_device_states(devices: Sequence[int], states: Sequence[Tensor], *, device_type: str | None = None) -> None:
    """Restores what `get_device_states` gave."""
    if devices:
        raise RuntimeError(f"set_device_states: there are no accelerators, but got the devices {devices}")


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The values, with each tensor replaced by a leaf on its memory that requires grad if it did."""
    if not isinstance(inputs, tuple):
        raise RuntimeError(f"detach_variable: expected a tuple, got {type(inputs).__name__}")
    return tuple(v.detach().requires_grad_(v.requires_grad) if isinstance(v, Tensor) else v for v in inputs)


def check_backward_validity(inputs: Iterable[Any]) -> None:
    """Warns if a reentrant checkpoint on these inputs would be left out of the graph."""
    if not any(isinstance(value, Tensor) and value.requires_grad for value in inputs):
        warnings.warn("checkpoint: no input requires grad, so nothing inside will get a gradient", stacklevel=3)


class CheckpointFunction(Function):
    """Runs unrecorded, and starts a backward pass of its own."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], keeps_stream: bool, *args: Any) -> Any:
        ctx.function, ctx.circumstances = function, _Circumstances(keeps_stream)
        ctx.others = [None if isinstance(value, Tensor) else value for value in args]
        ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in args))
        return function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        if not (_C._backward_accumulates_everywhere() or _hooks.is_muted()):
            raise RuntimeError("checkpoint: use_reentrant=True works with neither grad() nor backward(inputs=...)")
        args = detach_variable(tuple(b if a is None else a for a, b in zip(ctx.saved_tensors, ctx.others)))
        with ctx.circumstances.restored():
            returned = ctx.function(*args)
        pairs = zip(returned if isinstance(returned, tuple) else (returned,), grads)
        live = [(output, grad) for output, grad in pairs if isinstance(output, Tensor) and output.requires_grad]
        if not live:
            raise RuntimeError("checkpoint: no output requires grad, so there is nothing to go back through")
        torch.autograd.backward(*zip(*live))
        return None, None, *(value.grad if isinstance(value, Tensor) else None for value in args)


class _AllFound(Exception):
    pass


class _Stretch:
    """The graph is recorded as usual, but holds a number in place of each saved tensor."""

    def __init__(self, run: Callable[[], Any], keeps_stream: bool, contexts: Any, compares: bool, stops: bool) -> None:
        self.run, self.contexts, self.compares, self.stops = run, contexts, compares, stops
        self.circumstances = _Circumstances(keeps_stream)
        self.expected: list[tuple[Any, ...]] = []
        self.found: dict[int, Tensor] = {}
        self.is_finished = False

    def pack(self, tensor: Tensor) -> int:
        self.expected.append((tuple(tensor.shape), tensor.dtype))
        return len(self.expected) - 1

    def unpack(self, number: int) -> Tensor:
        if number not in self.found:
            self.found = dict(enumerate(self._saved_by_second_run()))
        return self.found.pop(number)

    def _saved_by_second_run(self) -> list[Tensor]:
        saved: list[Tensor] = []

        def keep(tensor: Tensor) -> Tensor:
            saved.append(_C._detach(tensor) if tensor.requires_grad else tensor)
            # A backward inside the first run needs only what has been saved so far.
            if (self.stops or not self.is_finished) and len(saved) == len(self.expected):
                raise _AllFound
            return saved[-1]

        hooks = saved_tensors_hooks(keep, lambda tensor: tensor)
        with contextlib.suppress(_AllFound), self.circumstances.restored(), self.contexts[1], hooks:
            self.run()
        found = [(tuple(tensor.shape), tensor.dtype) for tensor in saved]
        if len(found) != len(self.expected) or (self.compares and found != self.expected):
            lines = [f"checkpoint: the first run saved {self.expected}, but the second {found}"]
            for which, context in zip(("first", "second"), self.contexts):
                if isinstance(context, _Trace):
                    lines.append("\n  ".join([f"The ops of the {which} run:", *context.lines]))
            raise CheckpointError("\n".join(lines))
        return saved


class _Inputs(Node):
    """Saves a stretch's tensor arguments as an op would: a write is noticed, and saved-tensor hooks see them."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function = function
        self.others: dict[int | str, Any] = dict([*enumerate(args), *kwargs.items()])
        self.keys = [
            key for key, value in self.others.items() if isinstance(value, Tensor) and not value.is_inference()
        ]
        for key in self.keys:
            self._save(self.others[key], -1)
            self.others[key] = None

    def run_again(self) -> Any:
        values = self.others | dict(zip(self.keys, self._saved_tensors()))
        args = [value for key, value in values.items() if isinstance(key, int)]
        return self.function(*args, **{key: value for key, value in values.items() if isinstance(key, str)})


def noop_context_fn() -> tuple[Any, Any]:
    """A `context_fn` that changes neither run."""
    return contextlib.nullcontext(), contextlib.nullcontext()


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], tuple[Any, Any]] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, whose intermediate tensors are computed again when backward needs them."""
    if use_reentrant is None:
        warnings.warn("checkpoint: use_reentrant defaults to True; False is the better choice", stacklevel=2)
    if use_reentrant is not False:
        if kwargs or context_fn not in (None, noop_context_fn) or debug:
            raise ValueError("checkpoint: keyword arguments, context_fn and debug need use_reentrant=False")
        check_backward_validity(args)
        return CheckpointFunction.apply(function, preserve_rng_state, *args)
    if determinism_check not in ("default", "none"):
        raise ValueError(f"checkpoint: determinism_check must be 'default' or 'none', got {determinism_check!r}")
    if _setting("debug", debug):
        if context_fn not in (None, noop_context_fn):
            raise ValueError("checkpoint: debug=True cannot be combined with a context_fn")
        contexts = _Trace(), _Trace()
    else:
        contexts = (context_fn or noop_context_fn)()
    if not torch.is_grad_enabled():
        return function(*args, **kwargs)
    run = _Inputs(function, args, kwargs).run_again
    if _C._is_transforming():
        from torchtwin._transforms.forward import with_present_levels

        run = with_present_levels(run)  # the ops that find tangents save tensors too
    stops = _setting("early_stop", early_stop)
    stretch = _Stretch(run, preserve_rng_state, contexts, determinism_check == "default", stops)
    with saved_tensors_hooks(stretch.pack, stretch.unpack), contexts[0]:
        result = function(*args, **kwargs)
    stretch.is_finished = True
    return result


def _in_turn(functions: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def checkpoint_sequential(
    functions: Any, segments: int, input: Any, use_reentrant: bool | None = None, *, preserve_rng_state: bool = True
) -> Any:
    """Applies the functions in turn, in `segments` stretches, of which all but the last are checkpoints."""
    steps = list(functions)
    if not 0 < segments <= len(steps):
        raise ValueError(f"checkpoint_sequential: cannot cut {len(steps)} functions into {segments} segments")
    length = len(steps) // segments
    for start in range(0, length * (segments - 1), length):
        stretch = functools.partial(_in_turn, steps[start : start + length])
        input = checkpoint(stretch, input, use_reentrant=use_reentrant, preserve_rng_state=preserve_rng_state)
    return _in_turn(steps[length * (segments - 1) :], input)
