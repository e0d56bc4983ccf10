"""Derivatives of functions. Each runs its function once on stand-ins for the arguments, then goes backward."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._names.gaps import gap
from torchtwin.utils._pytree import TreeSpec, tree_flatten, tree_map_only

from ._vmap import require_no_draws

_Function = Callable[..., Any]
_Argnums = int | tuple[int, ...]


def _tensors(name: str, what: str, tree: Any) -> tuple[list[Tensor], TreeSpec]:
    leaves, spec = tree_flatten(tree)
    if not leaves or not all(isinstance(leaf, Tensor) for leaf in leaves):
        kinds = [type(leaf).__name__ for leaf in leaves]
        raise RuntimeError(f"{name}: {what} must be tensors or containers of them, got {kinds}")
    return leaves, spec


class _Tape:
    """One recorded call of `func(*primals)`.

    What it gives out has a history only if it depends on a tensor that requires grad outside the call. So transforms
    nest, and a lone one gives plain tensors.
    """

    def __init__(self, name: str, func: _Function, primals: tuple[Any, ...], has_aux: bool) -> None:
        given, self.input_spec = _tensors(name, "the differentiated arguments", primals)
        self._own: list[Tensor] = []
        with torch.inference_mode(False) if torch.is_inference_mode_enabled() else torch.enable_grad():
            self.inputs = [tensor.view_as(tensor) if tensor.requires_grad else self.leaf(tensor) for tensor in given]
            result = func(*self.input_spec.unflatten(self.inputs))
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise RuntimeError(f"{name}: with has_aux, the function must give a pair, got a {type(result).__name__}")
        self.aux: Any
        self.result, self.aux = result if has_aux else (result, None)
        self.outputs, self.output_spec = _tensors(name, "the function's results", self.result)
        self.has_aux = has_aux

    def leaf(self, tensor: Tensor) -> Tensor:
        """A stand-in to differentiate by. It is no leaf itself, so that the function may write to it."""
        self._own.append(tensor.clone().requires_grad_() if tensor.is_inference() else tensor.detach().requires_grad_())
        return self._own[-1].clone()

    def reaches_outside(self, tensors: Sequence[Tensor]) -> bool:
        if not torch.is_grad_enabled():
            return False
        waiting = [torch._C._gradient_edge(tensor)[0] for tensor in tensors if tensor.requires_grad]
        seen, own = set(waiting), set(map(id, self._own))
        while waiting:
            node = waiting.pop()
            if node._leaf is not None and id(node._leaf) not in own:
                return True
            fresh = {parent for parent, _ in node.next_functions if parent is not None} - seen
            seen |= fresh
            waiting += fresh
        return False

    def released(self, tree: Any) -> Any:
        return tree_map_only(Tensor, lambda tensor: tensor if self.reaches_outside([tensor]) else tensor.detach(), tree)

    def with_aux(self, *results: Any) -> Any:
        results += (self.released(self.aux),) if self.has_aux else ()
        return results if len(results) > 1 else results[0]

    def pull(self, cotangents: Sequence[Tensor], retain: bool = True, create: bool | None = None) -> list[Tensor]:
        """The product of the cotangents with the Jacobian, for each input."""
        create = self.reaches_outside([*self.outputs, *cotangents]) if create is None else create
        return _backward(self.outputs, self.inputs, cotangents, retain, create)


def _backward(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor], retain: bool, create: bool
) -> list[Tensor]:
    """`autograd.grad`, with zeros where nothing depends on an input."""
    live = [(output, seed) for output, seed in zip(outputs, seeds) if output.requires_grad]
    found = [None] * len(inputs)
    if live:
        roots, seeds = zip(*live)
        found = torch.autograd.grad(roots, inputs, seeds, retain or create, create, allow_unused=True)
    return [torch.zeros_like(input) if grad is None else grad for input, grad in zip(inputs, found)]


def _record(name: str, func: _Function, argnums: _Argnums, has_aux: bool, args: Sequence[Any], kwargs: Any) -> _Tape:
    """A tape with one primal: the argument that `argnums` names, or the tuple of those."""
    places = argnums if isinstance(argnums, tuple) else (argnums,)
    if not all(isinstance(place, int) and -len(args) <= place < len(args) for place in places):
        raise RuntimeError(f"{name}: argnums={argnums!r} must name some of the {len(args)} positional arguments")
    if len({place % len(args) for place in places}) < len(places):
        raise RuntimeError(f"{name}: argnums={argnums!r} names an argument twice")

    def of_chosen(chosen: Any) -> Any:
        replaced = list(args)
        for place, value in zip(places, chosen if isinstance(argnums, tuple) else (chosen,)):
            replaced[place] = value
        return func(*replaced, **kwargs)

    chosen = tuple(args[place] for place in places)
    return _Tape(name, of_chosen, (chosen,) if isinstance(argnums, tuple) else chosen, has_aux)


def grad_and_value(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """A function that gives `(gradient, value)` of a scalar function, or `(gradient, (value, aux))`."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        tape = _record("grad", func, argnums, has_aux, args, kwargs)
        if not isinstance(tape.result, Tensor) or tape.result.ndim:
            raise RuntimeError("grad: the function must give one 0-dim tensor; use vjp or jacrev for anything else")
        (gradient,) = tape.input_spec.unflatten(tape.pull([torch.ones_like(tape.result)]))
        return gradient, tape.with_aux(tape.released(tape.result))

    return differentiated


def grad(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """A function that gives the gradient of a scalar function, or `(gradient, aux)`."""
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, value = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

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
    tape = _Tape("vjp", func, primals, has_aux)

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        vectors = _matching("vjp", cotangents, tape.output_spec, tape.outputs)
        with torch.set_grad_enabled(torch.is_grad_enabled() if create_graph is None else create_graph):
            return tape.input_spec.unflatten(tape.pull(vectors, retain_graph))

    return tape.with_aux(tape.released(tape.result), pull_back)


class _ForwardGuard(torch.overrides.TorchFunctionMode):
    """Refuses what forward mode would differentiate, but a backward pass does not see."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        is_unseen = not torch.is_grad_enabled() and func.__name__ != "detach" and isinstance(result, Tensor)
        if is_unseen and any(isinstance(x, Tensor) and x.requires_grad for x in tree_flatten((args, kwargs))[0]):
            raise gap("forward mode under no_grad or through an autograd.Function")
        return result


def _guarded(func: _Function) -> _Function:
    def run(*args: Any, **kwargs: Any) -> Any:
        with _ForwardGuard():
            result = func(*args, **kwargs)
        waiting = [leaf.grad_fn for leaf in tree_flatten(result)[0] if isinstance(leaf, Tensor) and leaf.grad_fn]
        seen = set(waiting)
        while waiting:
            node = waiting.pop()
            if isinstance(node, torch.autograd.function.FunctionCtx):
                raise gap("forward mode through an autograd.Function")
            fresh = {parent for parent, _ in node.next_functions if parent is not None} - seen
            seen |= fresh
            waiting += fresh
        return result

    return run


def jvp(func: _Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    """`func(*primals)` and its derivative along `tangents`. It needs the ops' second derivatives."""
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: primals must be a tuple, got a {type(primals).__name__}")
    tape = _Tape("jvp", _guarded(func), primals, has_aux)
    vectors = _matching("jvp", tangents, tape.input_spec, tape.inputs)
    if strict and not all(output.requires_grad for output in tape.outputs):
        raise RuntimeError("jvp: with strict=True, every result must depend on the primals")
    # A backward pass is linear in its cotangents, so its own backward pass applies the Jacobian.
    with torch.enable_grad():
        probes = [torch.zeros_like(output) for output in tape.outputs]
        probes = [tape.leaf(probe) if output.requires_grad else probe for probe, output in zip(probes, tape.outputs)]
        pulled = tape.pull(probes, create=True)
    live = [probe for probe in probes if probe.requires_grad]
    pushed = iter(_backward(pulled, live, vectors, True, tape.reaches_outside([*tape.outputs, *vectors])))
    slopes = tape.output_spec.unflatten(next(pushed) if probe.requires_grad else probe for probe in probes)
    return tape.with_aux(tape.released(tape.result), slopes)


def _jacobian(tape: _Tape, output: Tensor) -> Any:
    create, count = tape.reaches_outside([output]), output.numel()
    rows = []
    for index in range(count):
        seed = output.new_zeros(count)
        seed[index] = 1
        rows.append(_backward([output], tape.inputs, [seed.view(output.shape)], True, create))
    blocks = [torch.stack(column) for column in zip(*rows)] if rows else [input.new_zeros(0) for input in tape.inputs]
    return tape.input_spec.unflatten(b.reshape(output.shape + x.shape) for b, x in zip(blocks, tape.inputs))[0]


def jacrev(
    func: _Function, argnums: _Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> _Function:
    """A function that gives the Jacobian, from one backward pass for each row, which meets any `chunk_size`."""
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"jacrev: chunk_size must be positive or None, got {chunk_size}")

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        tape = _record("jacrev", func, argnums, has_aux, args, kwargs)
        if any(tensor.is_complex() for tensor in (*tape.inputs, *tape.outputs)):
            raise RuntimeError("jacrev: inputs and results must be real; use view_as_real")
        return tape.with_aux(tape.output_spec.unflatten([_jacobian(tape, output) for output in tape.outputs]))

    return differentiated


def jacfwd(func: _Function, argnums: _Argnums = 0, has_aux: bool = False, *, randomness: str = "error") -> _Function:
    """The same as `jacrev`. The function runs once, so all columns share its random draws."""
    if randomness not in ("error", "same"):
        raise gap(f"jacfwd with randomness={randomness!r}")

    @functools.wraps(func, updated=())
    def checked(*args: Any, **kwargs: Any) -> Any:
        state, result = torch.get_rng_state(), func(*args, **kwargs)
        require_no_draws("jacfwd", state)
        return result

    return jacrev(_guarded(checked if randomness == "error" else func), argnums, has_aux=has_aux)


def hessian(func: _Function, argnums: _Argnums = 0) -> _Function:
    """A function that gives the Jacobian of the Jacobian."""
    return jacrev(jacrev(func, argnums), argnums)
