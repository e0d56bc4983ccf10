"""Limited-memory BFGS (Liu and Nocedal, 1989)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchtwin
from torchtwin import Tensor

from ._line_search import Probe, WolfeSearch
from ._options import NON_NEGATIVE, Options, check_options, numeric, options_of
from ._rule import State, real_pairs
from .optimizer import Optimizer, ParamsT

__all__ = ["LBFGS"]


class _Objective:
    """A closure and its parameters, seen as a function of one real vector."""

    def __init__(self, closure: Callable[[], Any], params: list[Tensor]) -> None:
        self._closure, self._params = closure, params
        self.calls = 0

    def evaluate(self) -> tuple[Any, Tensor]:
        """The closure's result and the gradient."""
        with torchtwin.enable_grad():
            loss = self._closure()
        self.calls += 1
        grads = [torchtwin.zeros_like(param) if param.grad is None else param.grad for param in self._params]
        dense = [grad.to_dense() if grad.is_sparse else grad for grad in grads]
        return loss, torchtwin.cat([real_pairs(grad.resolve_conj()).reshape(-1) for grad in dense])

    def move(self, direction: Tensor, t: float) -> None:
        targets = [real_pairs(param) for param in self._params]
        for target, piece in zip(targets, direction.split([target.numel() for target in targets])):
            target.add_(piece.view_as(target), alpha=t)

    def search(self, direction: Tensor, start: Probe, t: float, budget: int) -> Probe:
        """The point along `direction` that a line search settles on. The parameters stay where they are."""
        origin = [param.clone() for param in self._params]

        def probe(t: float) -> Probe:
            self.move(direction, t)
            loss, grad = self.evaluate()
            point = Probe(t, float(loss), grad, float(grad.dot(direction)))
            for param, saved in zip(self._params, origin):
                param.copy_(saved)
            return point

        return WolfeSearch(probe, start, _largest(direction), budget).run(t)


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())


def _remember(state: State, grad: Tensor, limit: int) -> None:
    """Add the last move and the gradient's change over it to the history, if the curvature between is positive."""
    change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = change.dot(move)
    if curvature > 1e-10:
        for name, entry in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
            if len(state[name]) == limit:
                del state[name][0]
            state[name].append(entry)
        state["H_diag"] = curvature / change.dot(change)


def _direction(state: State, grad: Tensor, limit: int) -> Tensor:
    """Minus the gradient times the estimated inverse Hessian, by the two-loop recursion."""
    history = list(enumerate(zip(state["old_dirs"], state["old_stps"], state["ro"])))
    weights = state.setdefault("al", [None] * limit)
    direction = -grad
    for i, (change, move, inverse) in reversed(history):
        weights[i] = move.dot(direction) * inverse
        direction.sub_(change, alpha=float(weights[i]))
    direction.mul_(state["H_diag"])
    for i, (change, move, inverse) in history:
        direction.add_(move, alpha=float(weights[i] - change.dot(direction) * inverse))
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method over one group. Each step runs up to `max_iter` iterations, so it needs a closure."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        options = options_of(locals())
        check_options("LBFGS", options, {"lr": NON_NEGATIVE})
        super().__init__(params, options)
        if len(self.param_groups) != 1:
            raise ValueError(f"LBFGS: got {len(self.param_groups)} groups; put all params in one")

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Iterate until a tolerance or a limit is reached, and return the closure's first result."""
        if len(self.param_groups) != 1:
            raise AssertionError("LBFGS: a second group was added; put all params in one")
        group = numeric(self.param_groups[0])
        objective = _Objective(closure, group["params"])
        # All the state is filed under the first parameter.
        state = self.state[group["params"][0]]
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        try:
            with torchtwin.no_grad():
                loss, grad = objective.evaluate()
                if not _largest(grad) <= group["tolerance_grad"]:
                    self._iterate(objective, float(loss), grad, state, group)
        finally:
            state["func_evals"] += objective.calls
        return loss

    @staticmethod
    def _iterate(objective: _Objective, loss: float, grad: Tensor, state: State, group: Options) -> None:
        lr, tolerance, method = group["lr"], group["tolerance_change"], group["line_search_fn"]
        for remaining in reversed(range(group["max_iter"])):
            state["n_iter"] += 1
            if state["n_iter"] == 1:
                state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
                direction, t = -grad, lr * min(1.0, float(1 / grad.abs().sum()))
            else:
                _remember(state, grad, group["history_size"])
                direction, t = _direction(state, grad, group["history_size"]), lr
            start = Probe(0, loss, grad, float(grad.dot(direction)))
            state.update(d=direction, t=t, prev_flat_grad=grad, prev_loss=loss)
            if start.slope > -tolerance:
                return
            if method == "strong_wolfe":
                t, loss, grad, _ = objective.search(direction, start, t, group["max_eval"] - objective.calls)
                state["t"] = t
            elif method is not None:
                raise RuntimeError(f"LBFGS: line_search_fn is {method!r}, but must be None or 'strong_wolfe'")
            objective.move(direction, t)
            if not remaining:
                return
            if method is None:
                result, grad = objective.evaluate()
                loss = float(result)
            stalled = _largest(direction * t) <= tolerance or abs(loss - start.loss) < tolerance
            if stalled or objective.calls >= group["max_eval"] or _largest(grad) <= group["tolerance_grad"]:
                return
