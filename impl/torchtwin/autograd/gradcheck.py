"""Checking gradients against finite differences. A complex number is treated as its two real parts."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin._C import Tensor
from torchtwin._core.layouts import strided
from torchtwin.autograd import forward_ad
from torchtwin.autograd._backward import grad
from torchtwin.autograd.function import Function

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """The analytical and the numerical gradient disagree."""


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def _is_variable(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _is_inexact(value: object) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def _reals(tensor: Tensor) -> Tensor:
    """A flat copy, in float64."""
    values = tensor.detach().to_dense().resolve_conj()
    return (torch.view_as_real(values) if values.is_complex() else values).to(torch.float64, copy=True).reshape(-1)


def _shaped_like(reals: Tensor, model: Tensor) -> Tensor:
    values = torch.view_as_complex(reals.reshape(-1, 2).clone()) if model.is_complex() else reals
    return values.reshape(model.shape).to(model.dtype)


def _entries_to_move(tensor: Tensor, masked: bool) -> Tensor:
    """For a sparse tensor: one like it, with ones at its stored entries, or unless `masked` everywhere."""
    ones = torch.ones(tensor.shape, dtype=tensor.dtype)
    if masked:
        return ones.sparse_mask(tensor.detach().coalesce() if tensor.is_sparse else tensor.detach())
    if tensor.is_sparse:
        return ones.to_sparse(tensor.sparse_dim())
    return ones.to_sparse(layout=tensor.layout, dense_dim=tensor.dense_dim())


def _layout(tensor: Tensor) -> str:
    if tensor.layout is strided:
        return "dense"
    return f"{tensor.layout} with {tensor.sparse_dim()} sparse dimensions"


def _directions(tensor: Tensor, generator: Any) -> Tensor:
    """As rows: every unit vector, or with a generator one random vector of length 1."""
    count = len(_reals(tensor))
    if generator is None or count == 0:
        return torch.eye(count, dtype=torch.float64)
    direction = torch.rand(1, count, dtype=torch.float64, generator=generator)
    return direction / (direction * direction).sum().sqrt()


def _as_matrix(rows: Sequence[Tensor], width: int) -> Tensor:
    return torch.stack(rows) if rows else torch.zeros(0, width, dtype=torch.float64)


class _DropsGradient(Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> None:
        return None


class _Check:
    def __init__(self, func: Callable[..., Any], inputs: tuple[Any, ...], masked: bool) -> None:
        self.func, self.inputs, self.masked = func, inputs, masked
        self.variables = [value for value in inputs if _is_variable(value)]
        if not self.variables:
            raise ValueError("gradcheck: no input requires grad")
        for tensor in self.variables:
            if tensor.layout is strided and any(n > 1 and not step for n, step in zip(tensor.shape, tensor.stride())):
                raise RuntimeError("gradcheck: an expanded input cannot be moved one element at a time; clone it")
            if tensor.dtype.to_real() is not torch.float64:
                warnings.warn(f"gradcheck: an input of {tensor.dtype} will probably fail; use float64", stacklevel=3)
        self.outputs = self.evaluate(inputs)

    def evaluate(self, inputs: Sequence[Any]) -> list[Tensor]:
        return [output for output in _several(self.func(*inputs)) if _is_inexact(output)]

    def moves(self, tensor: Tensor, generator: Any) -> Tensor:
        """`_directions` for an input. A random one keeps to the elements that can move."""
        directions = _directions(tensor, generator)
        if generator is None or tensor.layout is strided:
            return directions
        can_move = _entries_to_move(tensor, self.masked).to_dense() != 0
        return directions * can_move.reshape(-1).repeat_interleave(1 + tensor.is_complex())

    def outputs_at(self, tensor: Tensor, values: Tensor) -> list[Tensor]:
        """Copies of the outputs, if this input has these dense values."""
        if tensor.layout is not strided:
            moved = values.sparse_mask(_entries_to_move(tensor, self.masked)).requires_grad_()
            return [y.detach().clone() for y in self.evaluate([moved if x is tensor else x for x in self.inputs])]
        original = tensor.detach().clone()
        try:
            tensor.data.copy_(values)
            return [y.detach().clone() for y in self.evaluate(self.inputs)]
        finally:
            tensor.data.copy_(original)

    def differences(self, tensor: Tensor, directions: Tensor, eps: float) -> list[Tensor]:
        """For each output, its rate of change along each direction, as rows."""
        centre = tensor.detach().to_dense().clone()
        rows: list[list[Tensor]] = [[] for _ in self.outputs]
        for direction in directions:
            sides = [self.outputs_at(tensor, centre + _shaped_like(direction * step, tensor)) for step in (eps, -eps)]
            if len({tuple((output.shape, output.dtype) for output in side) for side in sides}) > 1:
                raise AssertionError("gradcheck: the outputs change shape or dtype when an input moves by eps")
            if tensor.layout is not strided and [y.shape for y in sides[0]] != [y.shape for y in self.outputs]:
                raise RuntimeError(
                    "gradcheck: the outputs' shapes depend on which entries are stored; pass masked=True"
                )
            for found, above, below in zip(rows, *sides):
                found.append((_reals(above) - _reals(below)) / (2 * eps))
        return [_as_matrix(found, len(_reals(output))) for found, output in zip(rows, self.outputs)]

    def gradients(self, output: Tensor, directions: Tensor, checks_dtypes: bool) -> list[Tensor]:
        """For each variable, its gradient under each direction of the output, as rows."""
        rows: list[list[Tensor]] = [[] for _ in self.variables]
        for direction in directions:
            found = grad(output, self.variables, _shaped_like(direction, output), retain_graph=True, allow_unused=True)
            for kept, part, variable in zip(rows, found, self.variables):
                if checks_dtypes and part is not None and part.dtype is not variable.dtype:
                    raise GradcheckError(f"a gradient is of {part.dtype}, but its input of {variable.dtype}")
                kept.append(_reals(torch.zeros_like(variable) if part is None else part))
        return [_as_matrix(kept, len(_reals(variable))) for kept, variable in zip(rows, self.variables)]

    def pushed(self, tensor: Tensor, tangent: Tensor) -> list[Tensor]:
        """The outputs' tangents in forward mode, if one of the inputs has this one."""
        with forward_ad.dual_level():
            duals = [forward_ad.make_dual(x, tangent) if x is tensor else x for x in self.inputs]
            outputs = [forward_ad.unpack_dual(y) for y in _several(self.func(*duals)) if _is_inexact(y)]
        return [torch.zeros_like(primal) if slope is None else slope for primal, slope in outputs]

    def tangents(self, tensor: Tensor, directions: Tensor) -> list[Tensor]:
        """As `differences`, from forward mode."""
        rows = [self.pushed(tensor, _shaped_like(direction, tensor)) for direction in directions]
        return [_as_matrix([_reals(row[i]) for row in rows], len(_reals(y))) for i, y in enumerate(self.outputs)]

    def require_batchable(self, what: str, linear: Callable[[Tensor], Any], model: Tensor) -> None:
        """Under vmap the function must give what it gives for each of two vectors."""
        vectors = torch.rand(2, *model.shape, dtype=model.dtype, generator=torch.Generator())
        try:
            batches = torch.vmap(linear)(vectors)
        except RuntimeError as error:
            raise GradcheckError(f"{what} cannot be computed under vmap: {error}") from error
        for batch, *rows in zip(batches, *map(linear, vectors)):
            if not torch.allclose(batch, torch.stack(rows), equal_nan=True):
                raise GradcheckError(f"under vmap, {what} are {batch}, but one at a time {rows}")

    def pulled(self, output: Tensor, seed: Tensor) -> list[Tensor]:
        found = grad(output, self.variables, seed, retain_graph=True, allow_unused=True)
        return [part for part in found if part is not None]

    def require_zero_from_nothing(self, output: Tensor, is_undefined: bool) -> None:
        root = _DropsGradient.apply(output) if is_undefined else output
        what = "an undefined" if is_undefined else "a zero"
        try:
            found = grad(root, self.variables, torch.zeros_like(output), retain_graph=True, allow_unused=True)
        except RuntimeError as error:
            raise GradcheckError(f"backward fails on {what} gradient") from error
        if any(part is not None and (part.to_dense() != 0).any() for part in found):
            raise GradcheckError(f"backward turns {what} gradient into one that is not zero")
        for part, variable in zip(found, self.variables):
            if part is not None and _layout(part) not in ("dense", _layout(variable)):
                raise GradcheckError(f"a gradient is {_layout(part)}, but its input is {_layout(variable)}")


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Whether the gradients of `func` match central differences; `fast_mode` tries one random direction only.

    The elements that a sparse input does not store count as zeros that can move, or with `masked` as absent.
    """
    if not (check_forward_ad or check_backward_ad):
        raise AssertionError("gradcheck: check_forward_ad and check_backward_ad cannot both be off")
    if (check_batched_grad and not check_backward_ad) or (check_batched_forward_grad and not check_forward_ad):
        raise AssertionError("gradcheck: a batched check needs the plain check of its mode")
    check = _Check(func, _several(inputs), bool(masked))
    generator = torch.Generator() if fast_mode else None
    moves = [check.moves(variable, generator) for variable in check.variables]
    numerical = [check.differences(variable, directions, eps) for variable, directions in zip(check.variables, moves)]
    has_history = any(output.requires_grad for output in check.outputs)

    def require_close(complaint: str, found: Tensor, expected: Tensor, allowed: float = atol) -> None:
        if not ((found - expected).abs() <= allowed + rtol * expected.abs()).all():
            raise GradcheckError(f"{complaint}:\nnumerical: {expected}\nanalytical: {found}")

    try:
        for j, variable in enumerate(check.variables if check_forward_ad else ()):
            for i, (found, expected) in enumerate(zip(check.tangents(variable, moves[j]), numerical[j])):
                require_close(
                    f"Jacobian computed with forward mode mismatch for output {i} and input {j}", found, expected
                )
            if check_batched_forward_grad:
                check.require_batchable("the tangents", functools.partial(check.pushed, variable), variable)
        for i, output in enumerate(check.outputs if check_backward_ad else ()):
            if not output.requires_grad:
                if not has_history and any((rates[i].abs() > atol).any() for rates in numerical):
                    raise GradcheckError(f"output {i} depends on the inputs, but does not require grad")
                continue
            weights = _directions(output, generator)
            first, again = (check.gradients(output, weights, check_grad_dtypes) for _ in range(2))
            for j, directions in enumerate(moves):
                if ((first[j] - again[j]).abs() > nondet_tol).any():
                    raise GradcheckError(f"two backward passes from output {i} give input {j} different gradients")
                expected, found, allowed = numerical[j][i], first[j].t(), atol
                if fast_mode:
                    expected, found = expected @ weights.t(), directions @ found
                    # Each entry of the Jacobian may be off by atol, and this is a weighted sum of them.
                    allowed *= float(directions.sum() * weights.sum())
                require_close(f"Jacobian mismatch for output {i} and input {j}", found, expected, allowed)
            if check_batched_grad:
                check.require_batchable("the gradients", functools.partial(check.pulled, output), output)
            for is_undefined in (False, True) if check_undefined_grad else (False,):
                check.require_zero_from_nothing(output, is_undefined)
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    gen_non_contig_grad_outputs: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
) -> bool:
    """`gradcheck`, with its options, of the backward of `func`; the upstream gradients are random unless given."""
    given = _several(inputs)

    def differentiable(values: Sequence[Any]) -> list[Tensor]:
        return [output for output in _several(func(*values)) if _is_variable(output)]

    def random_like(output: Tensor) -> Tensor:
        pair = torch.rand(*output.shape, 2, dtype=output.dtype) * 2 - 1
        return (pair[..., 0] if gen_non_contig_grad_outputs else pair[..., 0].clone()).detach().requires_grad_()

    def backward(*values: Any) -> tuple[Tensor, ...]:
        arguments, seeds = values[: len(given)], values[len(given) :]
        variables = [value for value in arguments if _is_variable(value)]
        found = grad(differentiable(arguments), variables, seeds, create_graph=True, allow_unused=True)
        return tuple(part for part in found if part is not None)

    seeds = tuple(map(random_like, differentiable(given))) if grad_outputs is None else _several(grad_outputs)
    options |= {"check_forward_ad": check_fwd_over_rev, "check_backward_ad": check_rev_over_rev}
    return gradcheck(backward, given + seeds, **options)
