"""Derivatives of functions, in reverse and in forward mode. Each runs its function once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._transforms.batched import BatchLevel
from torchtwin._transforms.forward import ForwardLevel
from torchtwin._transforms.jacobians import unit_vectors
from torchtwin._transforms.reverse import Tape
from torchtwin.utils._pytree import TreeSpec, tree_flatten, tree_map_only

_Function = Callable[..., Any]
_Argnums = int | tuple[int, ...]


def _tensors(name: str, what: str, tree: Any) -> tuple[list[Tensor], TreeSpec]:
    leaves, spec = tree_flatten(tree)
    if not leaves or not all(isinstance(leaf, Tensor) for leaf in leaves):
        kinds = [type(leaf).__name__ for leaf in leaves]
        raise RuntimeError(f"{name}: {what} must be tensors or containers of them, got {kinds}")
    return leaves, spec


def _without_aux(name: str, result: Any, has_aux: bool) -> tuple[Any, Any]:
    if has_aux and not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(f"{name}: with has_aux, the function must give a pair, got a {type(result).__name__}")
    return result if has_aux else (result, None)


class _Call:
    """One recorded call of `func(primal)`."""

    def __init__(self, name: str, func: _Function, primal: Any, has_aux: bool) -> None:
        given, self.input_spec = _tensors(name, "the differentiated arguments", primal)
        with Tape() as self.tape:
            self.inputs = [self.tape.track(tensor) for tensor in given]
            # The function may write to its arguments, which then no longer stand for their first values.
            arguments = [torch._tracked(tensor) for tensor in self.inputs]
            self.result, self.aux = _without_aux(name, func(self.input_spec.unflatten(arguments)), has_aux)
        self.outputs, self.output_spec = _tensors(name, "the function's results", self.result)
        self.has_aux = has_aux

    def released(self, tree: Any) -> Any:
        return tree_map_only(Tensor, self.tape.released, tree)

    def with_aux(self, *results: Any) -> Any:
        results += (self.released(self.aux),) if self.has_aux else ()
        return results if len(results) > 1 else results[0]

    def pull(self, cotangents: Sequence[Tensor], retain: bool) -> list[Tensor]:
        """The product of the cotangents with the Jacobian, for each input."""
        create = self.tape.reaches_outside([*self.outputs, *cotangents])
        found = self.tape.gradients(self.outputs, self.inputs, cotangents, retain, create)
        return [torch.zeros_like(input) if part is None else part for input, part in zip(self.inputs, found)]


def _of_chosen(
    name: str, func: _Function, argnums: _Argnums, args: Sequence[Any], kwargs: Any
) -> tuple[_Function, Any]:
    """The function of one value, and that value: the argument that `argnums` names, or the tuple of those."""
    places = argnums if isinstance(argnums, tuple) else (argnums,)
    if not all(isinstance(place, int) and -len(args) <= place < len(args) for place in places):
        raise RuntimeError(f"{name}: argnums={argnums!r} must name some of the {len(args)} positional arguments")
    if len(places) > 1 and len({place % len(args) for place in places}) < len(places):
        raise RuntimeError(f"{name}: argnums={argnums!r} names an argument twice")

    def partial(chosen: Any) -> Any:
        replaced = list(args)
        for place, value in zip(places, chosen if isinstance(argnums, tuple) else (chosen,)):
            replaced[place] = value
        return func(*replaced, **kwargs)

    return partial, tuple(args[place] for place in places) if isinstance(argnums, tuple) else args[argnums]


def _gradient(func: _Function, argnums: _Argnums, has_aux: bool, args: Any, kwargs: Any) -> tuple[Any, _Call]:
    call = _Call("grad", *_of_chosen("grad", func, argnums, args, kwargs), has_aux)
    if not isinstance(call.result, Tensor) or call.result.ndim or call.result.is_complex():
        raise RuntimeError("grad: the function must give one real 0-dim tensor; use vjp or jacrev for anything else")
    seed = torch.ones((), dtype=call.result.dtype, device=call.result.device)
    # What is given out beside the gradient may have a history that someone else will follow.
    return call.input_spec.unflatten(call.pull([seed], has_aux)), call


def grad_and_value(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """A function that gives `(gradient, value)` of a scalar function, or `(gradient, (value, aux))`."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, call = _gradient(func, argnums, has_aux, args, kwargs)
        return gradient, call.with_aux(call.released(call.result))

    return differentiated


def grad(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """A function that gives the gradient of a scalar function, or `(gradient, aux)`."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, call = _gradient(func, argnums, has_aux, args, kwargs)
        return call.with_aux(gradient)

    return differentiated


def _matching(name: str, tree: Any, spec: TreeSpec, models: Sequence[Tensor]) -> list[Tensor]:
    vectors, their_spec = _tensors(name, "the vectors", tree)
    if their_spec != spec or any(vector.shape != model.shape for vector, model in zip(vectors, models)):
        shapes = [[tuple(tensor.shape) for tensor in side] for side in (models, vectors)]
        raise RuntimeError(
            "{}: the vectors must match tensors of shapes {} and their nesting, got {}".format(name, *shapes)
        )
    return vectors


def vjp(func: _Function, *primals: Any, has_aux: bool = False) -> Any:
    """`func(*primals)`, and a function from cotangents to a tuple of the primals' gradients."""
    call = _Call("vjp", lambda values: func(*values), primals, has_aux)
    if not all(output.is_floating_point() or output.is_complex() for output in call.outputs):
        raise RuntimeError("vjp: the function's results must be of floating-point or complex dtypes")

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        vectors = _matching("vjp", cotangents, call.output_spec, call.outputs)
        with torch.set_grad_enabled(torch.is_grad_enabled() if create_graph is None else create_graph):
            return call.input_spec.unflatten(call.pull(vectors, retain_graph))

    return call.with_aux(call.released(call.result), pull_back)


def _push(
    name: str, func: _Function, primals: Sequence[Tensor], tangents: Sequence[Tensor], spec: TreeSpec, has_aux: bool
) -> tuple[list[Tensor], list[Tensor | None], TreeSpec, Any]:
    """The leaves of the function's result, their tangents, the result's nesting, and the aux."""
    with ForwardLevel() as level:
        duals = level.passing_on(lambda: [level.seed(*pair) for pair in zip(primals, tangents)])
        result, aux = _without_aux(name, func(spec.unflatten(duals)), has_aux)
        outputs, output_spec = _tensors(name, "the function's results", result)
        return outputs, level.passing_on(lambda: [level.tangent(output) for output in outputs]), output_spec, aux


def jvp(func: _Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    """`func(*primals)` and its derivative along `tangents`, in forward mode."""
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: primals must be a tuple, got a {type(primals).__name__}")
    inputs, spec = _tensors("jvp", "the primals", primals)
    vectors = _matching("jvp", tangents, spec, inputs)
    outputs, pushed, output_spec, aux = _push("jvp", lambda values: func(*values), inputs, vectors, spec, has_aux)
    if strict and any(tangent is None for tangent in pushed):
        raise RuntimeError("jvp: with strict=True, every result must depend on the primals")
    slopes = [torch.zeros_like(output) if tangent is None else tangent for output, tangent in zip(outputs, pushed)]
    return output_spec.unflatten(outputs), output_spec.unflatten(slopes), *([aux] if has_aux else [])


def linearize(func: _Function, *primals: Any) -> tuple[Any, _Function]:
    """`func(*primals)`, and a function from tangents to the result's. That one runs `func` again, in forward mode."""
    inputs, spec = _tensors("linearize", "the primals", primals)
    point, start = spec.unflatten([tensor.clone() for tensor in inputs]), torch.get_rng_state()

    def push_forward(*tangents: Any) -> Any:
        if any(t.dtype is not x.dtype for t, x in zip(_matching("linearize", tangents, spec, inputs), inputs)):
            raise RuntimeError("linearize: each tangent must have the dtype of its primal")
        with torch.random.fork_rng():
            torch.set_rng_state(start)
            return jvp(func, tree_map_only(Tensor, torch.clone, point), tangents)[1]

    return func(*primals), push_forward


def _require_real(name: str, tensors: Sequence[Tensor]) -> None:
    if any(tensor.is_complex() for tensor in tensors):
        raise RuntimeError(f"{name}: inputs and results must be real; use view_as_real")


def _blocks(whole: Tensor, dim: int, models: Sequence[Tensor]) -> list[Tensor]:
    """Cuts a dimension that counts the elements of all the models into those of each, in its shape."""
    parts = whole.split([model.numel() for model in models], dim) if len(models) > 1 else (whole,)
    before, after = whole.shape[:dim], whole.shape[dim:][1:]
    return [part.reshape((*before, *model.shape, *after)) for part, model in zip(parts, models)]


def jacrev(
    func: _Function, argnums: _Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> _Function:
    """A function that gives the Jacobian, from one batched backward pass, or one for each `chunk_size` rows."""
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"jacrev: chunk_size must be positive or None, got {chunk_size}")

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        call = _Call("jacrev", *_of_chosen("jacrev", func, argnums, args, kwargs), has_aux)
        _require_real("jacrev", (*call.inputs, *call.outputs))
        rows = sum([output.numel() for output in call.outputs])
        step, chunks = chunk_size or rows or 1, []
        for first in range(0, rows or 1, step):
            with BatchLevel(min(step, rows - first)) as level:
                found = call.pull(unit_vectors(level, call.outputs, first), True)
                chunks.append([level.samples(part) for part in found])
        wholes = chunks[0] if len(chunks) == 1 else map(torch.cat, zip(*chunks))
        by_output = zip(*[_blocks(whole, 0, call.outputs) for whole in wholes])
        return call.with_aux(call.output_spec.unflatten([call.input_spec.unflatten(row) for row in by_output]))

    return differentiated


def jacfwd(func: _Function, argnums: _Argnums = 0, has_aux: bool = False, *, randomness: str = "error") -> _Function:
    """A function that gives the Jacobian in forward mode, with a batch of one tangent for each column."""
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f"jacfwd: randomness is 'error', 'different' or 'same', not {randomness!r}")

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        partial, primal = _of_chosen("jacfwd", func, argnums, args, kwargs)
        inputs, spec = _tensors("jacfwd", "the differentiated arguments", primal)
        _require_real("jacfwd", inputs)
        with BatchLevel(sum([input.numel() for input in inputs]), randomness) as level:
            outputs, pushed, output_spec, aux = _push(
                "jacfwd", partial, inputs, unit_vectors(level, inputs), spec, has_aux
            )
            wholes = [level.samples(torch.zeros_like(x) if t is None else t) for x, t in zip(outputs, pushed)]
            aux = tree_map_only(level.owns, lambda batch: batch.value[0], aux) if has_aux else None
        _require_real("jacfwd", wholes)
        jacobian = output_spec.unflatten(
            [spec.unflatten(_blocks(whole.movedim(0, -1), -1, inputs)) for whole in wholes]
        )
        return (jacobian, aux) if has_aux else jacobian

    return differentiated


def hessian(func: _Function, argnums: _Argnums = 0) -> _Function:
    """A function that gives the Jacobian of the Jacobian."""
    return jacfwd(jacrev(func, argnums), argnums)
