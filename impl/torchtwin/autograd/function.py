"""Ops whose forward and backward the user writes."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import torchtwin as torch
from torchtwin import _C
from torchtwin._C import Node, Tensor
from torchtwin._core.layouts import strided
from torchtwin.autograd.grad_mode import no_grad

__all__ = ["BackwardCFunction", "Function", "FunctionCtx", "InplaceFunction", "once_differentiable"]


def _among(tensor: object, tensors: tuple[Any, ...]) -> bool:
    return any(tensor is other for other in tensors)


def _require_tensors(method: str, values: tuple[Any, ...]) -> tuple[Any, ...]:
    for value in values:
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"{method}: expected tensors, got {type(value).__name__}")
    return values


_Kind = tuple[bool, bool]


def _kind(tensor: Tensor) -> _Kind:
    return tensor.dtype.is_complex, tensor.is_meta


def _fault(gradient: object, kind: _Kind | None, is_needed: bool) -> str | None:
    """What keeps this from being the gradient of an input of this kind. The engine checks the shape."""
    if kind is None:
        return "which is not a tensor"
    if not isinstance(gradient, Tensor):
        return f"but it is a {type(gradient).__name__}, not a tensor"
    is_complex, is_meta = kind
    if is_needed and gradient.dtype.is_complex and not is_complex:
        return "but it is complex, and the input real"
    if is_needed and gradient.is_meta and not is_meta:
        return "but it is on the meta device, and the input on the CPU"
    return None


class FunctionCtx(Node):
    """The `ctx` of a Function, which is also its node in the graph."""

    needs_input_grad: tuple[bool, ...] = ()
    _forward_cls: ClassVar[type[Function]]
    to_save: tuple[Tensor | None, ...] = ()
    dirty_tensors: tuple[Tensor, ...] = ()
    non_differentiable: tuple[Tensor, ...] = ()
    _materializes = True
    _for_forward: tuple[Tensor | None, ...] = ()
    _shown_saved: tuple[Any, ...] | None = None  # what a transform wants `saved_tensors` to be
    _input_kinds: list[_Kind | None]
    _tensor_outputs: list[bool]

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`, which checks that they were not written meanwhile."""
        self.to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors` in `jvp`."""
        self._for_forward = _require_tensors("save_for_forward", tensors)

    def mark_dirty(self, *args: Tensor) -> None:
        """Declares inputs that forward wrote in place. It must return them."""
        self.dirty_tensors = _require_tensors("mark_dirty", args)

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Declares outputs that have no gradient."""
        self.non_differentiable = _require_tensors("mark_non_differentiable", args)

    def set_materialize_grads(self, value: bool) -> None:
        """Whether backward gets zeros, as by default, or None for an output that was not used."""
        self._materializes = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return self._saved_tensors() if self._shown_saved is None else self._shown_saved

    @property
    def saved_variables(self) -> tuple[Any, ...]:
        warnings.warn("saved_variables is the old name of saved_tensors", DeprecationWarning, stacklevel=2)
        return self.saved_tensors

    def _forget(self) -> None:
        self.to_save = self._for_forward = self.dirty_tensors = self.non_differentiable = ()

    def _adopt(self, inputs: tuple[Any, ...], outputs: tuple[Any, ...], is_recorded: bool) -> tuple[Any, ...]:
        """Gives the outputs of forward their history, and saves what it asked for."""
        to_save, dirty, constant = self.to_save, self.dirty_tensors, self.non_differentiable
        self._forget()
        for tensor in dirty:
            if not _among(tensor, outputs):
                raise RuntimeError(f"{self._forward_cls.__name__}: a tensor that is marked dirty must be returned")
            _C._bump_version(tensor)
        adopted = []
        for output in outputs:
            role = "constant"
            if isinstance(output, Tensor):
                is_inexact = output.dtype.is_floating_point or output.dtype.is_complex
                if is_recorded and is_inexact and not _among(output, constant):
                    role = "written" if _among(output, dirty) else "fresh"
                if role == "written" and output._is_view() and len(outputs) > 1:
                    raise RuntimeError(f"{self._forward_cls.__name__}: a Function that writes a view returns only that")
                output = output if role == "written" else _stand_in(output, role, inputs, dirty)
            self._add_result(output if isinstance(output, Tensor) else None, role)
            if role == "written":
                output._grad = None  # it was the gradient of the value that is now gone
            adopted.append(output)
        self._input_kinds = [_kind(value) if isinstance(value, Tensor) else None for value in inputs]
        self._tensor_outputs = [isinstance(value, Tensor) for value in outputs]
        for saved in _require_tensors("save_for_backward", to_save) if is_recorded else ():
            places = (
                i for i, output in enumerate(adopted) if saved is not None and output is saved and saved.requires_grad
            )
            self._save(saved, next(places, -1))
        return tuple(adopted)

    def _run(self, grads: tuple[Tensor | None, ...], needed: tuple[bool, ...]) -> tuple[Tensor | None, ...]:
        if self._materializes:
            grads = tuple(
                torch.zeros(shape, dtype=dtype, device="meta" if is_meta else "cpu") if grad is None and real else grad
                for grad, real, (shape, dtype, is_meta) in zip(grads, self._tensor_outputs, self._outputs)
            )
        given = self.apply(*grads)
        results = given if isinstance(given, tuple) else (given,)
        count = len(self._input_kinds)
        if len(results) < count or any(extra is not None for extra in results[count:]):
            raise RuntimeError(f"{Node.name(self)} returned {len(results)} gradients for {count} inputs")
        for place, (result, kind) in enumerate(zip(results, self._input_kinds)):
            if result is not None and (fault := _fault(result, kind, self.needs_input_grad[place])):
                raise RuntimeError(f"{Node.name(self)} returned a gradient for input {place}, {fault}")
        return tuple(result for result, kind in zip(results, self._input_kinds) if kind is not None)

    def apply(self, *grads: Any) -> Any:
        """Calls the Function's backward."""
        function = self._forward_cls
        if function.vjp is Function.vjp:
            return function.backward(self, *grads)
        if function.backward is not Function.backward:
            raise RuntimeError(f"{function.__name__} defines both backward and vjp; keep one")
        return function.vjp(self, *grads)


BackwardCFunction = FunctionCtx


def _stand_in(output: Tensor, role: str, inputs: tuple[Any, ...], dirty: tuple[Any, ...]) -> Tensor:
    """What to return for an output that forward did not make itself, since its own history must stay as it is."""
    # A view goes on guarding its base against writes, like any that was made under no_grad.
    if role == "constant" and output.requires_grad and (_among(output, inputs) or not output._is_view()):
        return _C._detach(output)
    if _among(output, inputs) and not _among(output, dirty):
        with no_grad():
            return output.detach() if output.layout is not strided else output._alias()
    return output


class Function:
    """Subclass it with static `forward` and `backward`, and call `apply`.

    `forward` takes `ctx` first, unless the class has a `setup_context(ctx, inputs, output)`.
    """

    generate_vmap_rule = False
    _backward_cls: ClassVar[type[FunctionCtx]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        members = {"_forward_cls": cls, "__module__": "torchtwin.autograd.function"}
        cls._backward_cls = type(f"{cls.__name__}Backward", (FunctionCtx,), members)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"a Function is not called as an instance; use {type(self).__name__}.apply")

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        raise NotImplementedError("this Function does not define setup_context")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise NotImplementedError("a Function must define backward or vjp to be differentiated")

    @staticmethod
    def vjp(ctx: Any, *grad_outputs: Any) -> Any:
        raise NotImplementedError("a Function must define backward or vjp to be differentiated")

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        raise NotImplementedError("a Function must define jvp to be used in forward mode")

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> Any:
        raise NotImplementedError("a Function must define vmap, or set generate_vmap_rule, to be used under vmap")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs forward, and records the Function for backward."""
        has_setup = cls.setup_context is not Function.setup_context
        if has_setup or kwargs:
            import inspect

            bound = inspect.signature(cls.forward).bind(*(args if has_setup else (None, *args)), **kwargs)
            if has_setup:
                bound.apply_defaults()
            elif bound.kwargs:
                raise TypeError(f"{cls.__name__}.apply: {list(bound.kwargs)} cannot be passed on by position")
            args, kwargs = bound.args[0 if has_setup else 1 :], bound.kwargs
        if _C._is_transforming():
            from torchtwin._transforms import functions

            return functions.apply(cls, args, kwargs)
        return cls._record(args, kwargs)[1]

    @classmethod
    def _record(cls, args: Any, kwargs: dict[str, Any]) -> tuple[FunctionCtx, Any, tuple[Any, ...]]:
        """Gives `ctx`, the output, and what forward saved for `jvp`, wrote and marked as not differentiable."""
        has_setup = cls.setup_context is not Function.setup_context
        ctx = cls._backward_cls()
        ctx.needs_input_grad = tuple(isinstance(value, Tensor) and value.requires_grad for value in args)
        is_recorded = _C.is_grad_enabled() and any(ctx.needs_input_grad)
        if is_recorded:
            ctx._link(tuple(value for value in args if isinstance(value, Tensor)))
        with no_grad():
            output = cls.forward(*args, **kwargs) if has_setup else cls.forward(ctx, *args, **kwargs)
            if has_setup:
                cls.setup_context(ctx, args, output)
        marks = ctx._for_forward, ctx.dirty_tensors, ctx.non_differentiable
        outputs = ctx._adopt(args, output if isinstance(output, tuple) else (output,), is_recorded)
        return ctx, outputs if isinstance(output, tuple) else outputs[0], marks


class InplaceFunction(Function):
    """A base that older code names. It adds only an attribute."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace


class _NotTwice(Function):
    @staticmethod
    def forward(ctx: Any, *values: Any) -> Any:
        return values

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError("a backward that is marked once_differentiable cannot be differentiated")


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a backward that cannot itself be differentiated: it runs unrecorded, and a second derivative raises."""

    @functools.wraps(fn)
    def backward(ctx: Any, *grads: Any) -> Any:
        with no_grad():
            given = fn(ctx, *grads)
        if not (_C.is_grad_enabled() and any(isinstance(grad, Tensor) and grad.requires_grad for grad in grads)):
            return given
        results = given if isinstance(given, tuple) else (given,)
        return _NotTwice.apply(*(None if result is None else result.detach().requires_grad_() for result in results))

    return backward
