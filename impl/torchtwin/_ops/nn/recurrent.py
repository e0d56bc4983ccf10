"""Recurrent cells, and stacks of them run over whole sequences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._ops.registry import derivative, op
from torchtwin._ops.signatures import Ints, Tensors

# A sequence is packed throughout: the rows of all steps in one matrix, and a count of rows for each step.
# In the order of `Cell` in kernels/recurrent.h.
_TANH, _RELU, _GRU, _LSTM = range(4)
CELLS = {"rnn_tanh": _TANH, "rnn_relu": _RELU, "gru": _GRU, "lstm": _LSTM}
_GATES = (1, 1, 3, 4)


def _linear(rows: Tensor, weight: Any, bias: Tensor | None) -> Any:
    """A quantized layer gives a function in the place of a weight and its bias."""
    return torch.nn.functional.linear(rows, weight, bias) if isinstance(weight, Tensor) else weight(rows)


def advance(cell: int, driven: Tensor, state: Sequence[Tensor], w_hh: Tensor, b_hh: Tensor | None) -> list[Tensor]:
    """The next state, given the input's share of the gates."""
    mixed = _linear(state[0], w_hh, b_hh)
    if cell == _GRU:
        (reset_x, update_x, new_x), (reset_h, update_h, new_h) = driven.chunk(3, 1), mixed.chunk(3, 1)
        candidate = (new_x + (reset_x + reset_h).sigmoid() * new_h).tanh()
        return [(state[0] - candidate) * (update_x + update_h).sigmoid() + candidate]
    gates = driven + mixed
    if cell != _LSTM:
        return [gates.tanh() if cell == _TANH else gates.relu()]
    admit, keep, candidate, reveal = gates.chunk(4, 1)
    memory = keep.sigmoid() * state[1] + admit.sigmoid() * candidate.tanh()
    return [reveal.sigmoid() * memory.tanh(), memory]


def scan_stepwise(
    cell: int,
    driven: Tensor,
    sizes: Sequence[int],
    state: Sequence[Tensor],
    w_hh: Tensor,
    b_hh: Tensor | None,
    reverse: bool,
    w_hr: Tensor | None = None,
) -> list[Tensor]:
    """The outputs and the final state, in ordinary ops. `_scan` is the fused form of this."""
    order, outputs = -1 if reverse else 1, []
    for rows in driven.split(sizes)[::order]:
        whole = len(rows) == len(state[0])
        fresh = advance(cell, rows, state if whole else [part[: len(rows)] for part in state], w_hh, b_hh)
        if w_hr is not None:
            fresh[0] = torch.nn.functional.linear(fresh[0], w_hr)
        outputs.append(fresh[0])
        state = fresh if whole else [torch.cat([new, old[len(rows) :]]) for new, old in zip(fresh, state)]
    return [torch.cat(outputs[::order]), *state]


@derivative("_scan", "driven", "hidden", "memory", "w_hh", "b_hh")
def _(
    grad: Any,
    trace: Tensor,
    cell: int,
    driven: Tensor,
    sizes: Ints,
    hidden: Tensor,
    memory: Tensor | None,
    w_hh: Tensor,
    b_hh: Tensor | None,
    reverse: bool,
    needs: Any,
) -> Any:
    if not torch.is_grad_enabled():
        fused = torch._scan_backward(cell, grad[0], grad[1], grad[2], trace, sizes, w_hh, reverse)
        of_driven, of_mixed, of_hidden, of_memory = fused
        previous = trace[:, : hidden.size(1)]
        of_weight = of_mixed.t() @ previous if needs[3] else None
        return of_driven, of_hidden, of_memory if needs[2] else None, of_weight, of_mixed.sum(0) if needs[4] else None
    # Aliases, so that the gradient of one input does not pass through another that was computed from it.
    inputs: Any = [None if x is None else x.view_as(x) for x in (driven, hidden, memory, w_hh, b_hh)]
    state = inputs[1 : 3 if cell == _LSTM else 2]
    outputs = scan_stepwise(cell, inputs[0], sizes, state, inputs[3], inputs[4], reverse)
    seeds = [torch.zeros_like(output) if seed is None else seed for output, seed in zip(outputs, grad)]
    wanted = [x for x, need in zip(inputs, needs) if need]
    found = iter(torch.autograd.grad(outputs, wanted, seeds, create_graph=True))
    return tuple(next(found) if need else None for need in needs)


def _run_layer(
    cell: int, rows: Tensor, sizes: Ints, state: list[Tensor], weights: Tensors, has_biases: bool, reverse: bool
) -> Sequence[Tensor]:
    w_ih, w_hh = weights[:2]
    b_ih, b_hh = weights[2:4] if has_biases else (None, None)
    w_hr = weights[-1] if len(weights) % 2 else None
    driven = _linear(rows, w_ih, b_ih)
    if w_hr is not None or not isinstance(w_hh, Tensor) or driven.dtype not in (torch.float32, torch.float64):
        return scan_stepwise(cell, driven, sizes, state, w_hh, b_hh, reverse, w_hr)
    memory = state[1] if cell == _LSTM else None
    # An argument and not a result, so that backward does not hold on to the outputs, which may then be written to.
    trace = driven.new_empty(0) if torch.is_grad_enabled() else None
    return torch._scan(cell, driven, sizes, state[0], memory, w_hh, b_hh, reverse, trace)[: 1 + len(state)]


def run_stack(
    name: str,
    cell: int,
    rows: Tensor,
    sizes: Ints,
    hx: Any,
    params: Tensors,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
) -> tuple[Tensor, ...]:
    states, directions = _state_parts(name, cell, hx), 1 + bidirectional
    count = num_layers * directions
    if not sizes:
        raise RuntimeError(f"{name}: a sequence needs at least one step")
    if count < 1 or len(params) not in (count * (2 + 2 * has_biases + projects) for projects in (0, cell == _LSTM)):
        raise RuntimeError(f"{name}: {len(params)} weights do not suit {num_layers} layers in {directions} directions")
    if any(part.dim() != 3 or part.shape[:2] != (count, sizes[0]) for part in states):
        raise RuntimeError(
            f"{name}: a state needs shape ({count}, {sizes[0]}, width), but has {tuple(states[0].shape)}"
        )
    each, finals = len(params) // count, []
    for layer in range(num_layers):
        if layer and dropout and train:
            rows = torch.nn.functional.dropout(rows, dropout)
        outputs = []
        for place in range(layer * directions, (layer + 1) * directions):
            weights, start = params[place * each : (place + 1) * each], [part[place] for part in states]
            output, *final = _run_layer(cell, rows, sizes, start, weights, has_biases, place % directions == 1)
            outputs.append(output)
            finals.append(final)
        rows = torch.cat(outputs, 1) if bidirectional else outputs[0]
    return rows, *(torch.stack(parts) for parts in zip(*finals))


def _state_parts(name: str, cell: int, hx: Any) -> list[Tensor]:
    if isinstance(hx, Tensor) == (cell == _LSTM):
        raise TypeError(f"{name}: hx must be {'a pair of tensors' if cell == _LSTM else 'a tensor'}")
    if cell == _LSTM and len(hx) != 2:
        raise RuntimeError(f"{name}: hx must be a hidden state and a cell state, but has {len(hx)} tensors")
    return list(hx) if cell == _LSTM else [hx]


def _declare(name: str, cell: int) -> None:
    @op(name)
    def padded(
        input: Tensor,
        hx: Any,
        params: Tensors,
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> tuple[Tensor, ...]:
        """The last layer's outputs for a batch of sequences, and every layer's final state."""
        if input.dim() != 3:
            raise RuntimeError(f"{name}: the input needs 3 dimensions, but its shape is {tuple(input.shape)}")
        steps = input.transpose(0, 1) if batch_first else input
        settings = params, has_biases, num_layers, dropout, train, bidirectional
        rows, *finals = run_stack(name, cell, steps.flatten(0, 1), [steps.size(1)] * len(steps), hx, *settings)
        output = rows.unflatten(0, steps.shape[:2])
        return output.transpose(0, 1) if batch_first else output, *finals

    @op(name)
    def packed(
        data: Tensor,
        batch_sizes: Tensor,
        hx: Any,
        params: Tensors,
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
    ) -> tuple[Tensor, ...]:
        """The same for the parts of a PackedSequence."""
        settings = params, has_biases, num_layers, dropout, train, bidirectional
        return run_stack(name, cell, data, batch_sizes.tolist(), hx, *settings)

    @op(f"{name}_cell")
    def step(
        input: Tensor, hx: Any, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
    ) -> Any:
        """The state after one step."""
        state = _state_parts(f"{name}_cell", cell, hx)
        shape = (len(input), len(w_hh) // _GATES[cell])
        if input.dim() != 2 or any(part.shape != shape for part in state):
            shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (input, *state))
            raise RuntimeError(f"{name}_cell: needs a matrix and a state of shape {shape}, but got {shapes}")
        fresh = advance(cell, torch.nn.functional.linear(input, w_ih, b_ih), state, w_hh, b_hh)
        return tuple(fresh) if cell == _LSTM else fresh[0]


for _name, _cell in CELLS.items():
    _declare(_name, _cell)
