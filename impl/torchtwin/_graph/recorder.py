"""Running a function for real, and noting the ops that it calls."""

from __future__ import annotations

import sys
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torchtwin as torch
from torchtwin import _C, Tensor

from .graph import Built, Graph, Look, Node, Value, call_node, is_plain, values_in
from .structures import Arguments, Obstacle, describe_result

_MOST_OPS = 20_000
# Questions that a tensor's look answers.
_SETTLED = frozenset(
    """size stride dim numel __len__ element_size is_contiguous is_floating_point is_complex is_conj is_neg
    is_inference _suggested_format promote_types can_cast result_type _result_type""".split()  # noqa: SIM905
)
# Python ops whose bodies only check shapes and call other ops, so that those can be recorded in their place.
_INLINED = frozenset(
    """multi_head_attention_forward scaled_dot_product_attention leaky_relu elu celu selu hardtanh relu6 threshold
    softsign tanhshrink glu max_pool2d avg_pool2d adaptive_avg_pool2d group_norm embedding cross_entropy unflatten
    type_as view_as expand_as reshape_as""".split()  # noqa: SIM905
)


def _is_inlined(name: str, named: dict[str, Any]) -> bool:
    if name == "scaled_dot_product_attention":  # its other paths look at values
        return bool(named["dropout_p"] == 0 and named["query"].ndim == 4)
    return name in _INLINED and named.get("max_norm") is None


def _moves_statistics(name: str, named: dict[str, Any]) -> bool:
    """Whether the op writes running statistics, which no version counter shows."""
    is_norm = "batch_norm" in name or "instance_norm" in name
    return is_norm and bool(named.get("training", named.get("use_input_stats", True)))


def _itself(tensor: Tensor) -> Tensor:
    """A step that only gives a tensor a new value in the graph."""
    return tensor


class Recorder:
    """Takes the calls of ops while it is entered. At the first obstacle it steps aside, and the call runs on."""

    def __init__(
        self, inputs: list[Tensor], inlines: bool = True, interim: Callable[[], str | None] | None = None
    ) -> None:
        """`interim` tells what the call has changed of Python's state so far."""
        self.obstacle: str | None = None
        self.leaves_grad_mode = 0  # how often the mode has been set with no `with` to put it back
        self._interim = interim
        self._inlines = inlines
        self._modes = _C._replay_modes()
        self._known: dict[int, tuple[weakref.ref[Tensor], Value]] = {}
        self._memories: dict[int, object] = {}  # by the storage's address
        self._outer: set[object] = set()
        self._nodes: list[Node] = []
        self._constant: set[object] = set()  # memory whose values follow from plain numbers alone, such as sizes
        self._tracked: set[object] = set()  # memory that autograd has seen a write to, so that its views require grad
        self._has_effects = False
        self._stream = torch.default_generator.get_state()
        self.captured: dict[Value, Tensor] = {}
        self._inputs = []
        if self._modes < 0:
            self.obstacle = "a mode, a transform or the profiler must see each op"
        try:
            self._inputs = [self._outer_value(tensor) for tensor in inputs]
        except Obstacle as obstacle:
            self.obstacle = str(obstacle)

    def __enter__(self) -> Recorder:
        self._before = _C._set_recorder(self if self.obstacle is None else None)
        if self._before is not None:  # that one goes on seeing the ops
            _C._set_recorder(self._before)
        return self

    def __exit__(self, *_: object) -> None:
        if self._before is None:
            _C._set_recorder(None)

    def refuse(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    def finish(self, result: Any, arguments: Arguments, is_outer: Callable[[Any], bool]) -> Graph:
        output = None
        if _C._replay_modes() != self._modes:
            self.refuse("it leaves a mode changed")
        if self.obstacle is None:
            try:
                output = describe_result(result, self._value_of, is_outer, arguments)
            except Obstacle as obstacle:
                self.refuse(str(obstacle))
        self._known.clear()  # `swap_tensors` refuses a tensor that has weak references
        return Graph(self._inputs, self.captured, self._nodes, output, self._modes, self.obstacle)

    def __call__(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tracer = sys.gettrace()
        sys.settrace(None)
        _C._set_recorder(None)
        try:
            return op(*args, **kwargs) if self.obstacle else self._record(op, args, kwargs)
        except BaseException:
            self.refuse(f"{op.__name__} raised an error")
            raise
        finally:
            _C._set_recorder(None if self.obstacle else self)
            sys.settrace(tracer)

    def _record(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        overload = _C._bind(op, args, kwargs)
        if overload is None:  # it raises, or gives NotImplemented
            return op(*args, **kwargs)
        path, kind, is_inplace, body, has_derivative, named = overload
        name = path.rpartition(".")[2]
        if name in _SETTLED:
            return op(*args, **kwargs)
        is_followed = body is not None and not (has_derivative or is_inplace or "out" in kwargs)
        if self._inlines and is_followed and _is_inlined(name, named):
            _C._set_recorder(self)
            return _C._call_recorded(op, args, kwargs)

        operands: dict[Value, Tensor] = {}
        try:
            if "memory" in kind or "custom" in kind or (body and not body.__module__.startswith("torchtwin.")):
                raise Obstacle(f"it calls {op.__name__}")
            if len(self._nodes) >= _MOST_OPS:
                raise Obstacle(f"it calls over {_MOST_OPS} ops")
            if _C._replay_modes() < 0:
                raise Obstacle("it enters a mode or a transform, which must see each op")
            arguments = self._abstract(args, operands)
            keywords, parameters = (
                {key: self._abstract(item, operands) for key, item in given.items()} for given in (kwargs, named)
            )
        except Obstacle as obstacle:
            self.refuse(str(obstacle))
            return op(*args, **kwargs)
        before = {value: _C._memory(tensor) for value, tensor in operands.items()}
        result = op(*args, **kwargs)

        writes = [value for value, tensor in operands.items() if _C._memory(tensor) != before[value]]
        if (is_inplace or (name.endswith("_") and not name.endswith("__"))) and operands:
            writes.append(next(iter(operands)))
        if _moves_statistics(name, named):
            writes += [item for key, item in parameters.items() if key.startswith("running_") and item is not None]
        draws = self._has_drawn() or "generator" in named or "rrelu" in name  # that one draws only for negatives
        if body is None and not writes and not draws and any(result is tensor for tensor in operands.values()):
            return result  # it had nothing to do, as `contiguous` often has not
        is_constant = not draws and all(value.memory in self._constant for value in operands)
        self._constant -= {value.memory for value in writes}
        self._has_effects |= draws or any(value.memory in self._outer for value in writes)
        try:
            if any(value.memory in self._outer and Look.of(operands[value]) != value.look for value in writes):
                raise Obstacle(f"{op.__name__} changes the shape or the history of a tensor from outside")
            shared = {address: value.memory for value, (address, _) in before.items()}
            outcome = result if is_constant and is_plain(result) else self._outcome(op, result, shared)
            memories = {value.memory for value in values_in(outcome)}
            (self._constant.update if is_constant else self._constant.difference_update)(memories)
            is_settled = is_constant or is_inplace or not self._has_effects
            if not (is_settled or self._is_foreseeable(op, arguments, keywords, outcome)):
                raise Obstacle(f"the result of {op.__name__} depends on values, and follows a write or a random draw")
            if (
                self._has_effects
                and self._interim
                and (subject := "grad mode" if self.leaves_grad_mode > 0 else self._interim())
            ):
                raise Obstacle(
                    f"it changes {subject}, and {op.__name__} could then raise an error after a write or a draw"
                )
        except Obstacle as obstacle:
            self.refuse(str(obstacle))
            return result
        modes = _C.is_grad_enabled(), _C.is_inference_mode_enabled()
        facts = tuple(dict.fromkeys(writes)), draws, not self._has_effects
        self._nodes.append(Node(op, arguments, keywords, outcome, name, parameters, modes[0], modes[1], *facts))
        if writes and self._nodes[-1].is_differentiated:
            self._tracked.update(value.memory for value in writes)
        return result

    def _has_drawn(self) -> bool:
        before, self._stream = self._stream, torch.default_generator.get_state()
        return not torch.equal(before, self._stream)

    def _abstract(self, item: Any, operands: dict[Value, Tensor]) -> Any:
        """An op's argument, with values in the place of its tensors."""
        kind = type(item)
        if issubclass(kind, Tensor):
            value = self._value_of(item)
            operands[value] = item
            return value
        if is_plain(item) or (kind is type and item in (bool, int, float, complex)):
            return item
        if isinstance(item, tuple) or kind is list:
            parts = [self._abstract(part, operands) for part in item]
            return parts if kind is list else tuple(parts)
        if kind is slice:
            bounds = item.start, item.stop, item.step
            return item if all(map(is_plain, bounds)) else Built(slice, self._abstract(bounds, operands))
        raise Obstacle(f"it hands an op a {kind.__name__}")

    def _outcome(self, op: Any, result: Any, shared: dict[int, object]) -> Any:
        """An op's result, with new values. `shared` has the memory of its operands."""
        if isinstance(result, Tensor):
            address = _C._memory(result)[0]
            memory = self._memories[address] = shared.setdefault(address, object())
            return self._note(result, memory)
        if type(result) is not torch.Size and isinstance(result, (tuple, list)):
            return tuple([self._outcome(op, part, shared) for part in result])
        # A truth value is likely to be the same next time, and a replay checks that it is.
        if not is_plain(result) or type(result) in (int, float, complex):
            raise Obstacle(f"it reads values with {op.__name__}")
        return result

    def _is_foreseeable(self, op: Any, args: Any, kwargs: Any, outcome: Any) -> bool:
        """Whether the looks of the operands settle those of the results: then tensors without values give them too."""

        def blank(value: Value) -> Tensor:
            return torch.empty_strided(value.look.shape, value.look.strides, dtype=value.look.dtype, device="meta")

        def agrees(given: Any, expected: Any) -> bool:
            if type(expected) is Value:
                return isinstance(given, Tensor) and given.shape == expected.look.shape
            if type(expected) is tuple:
                return len(given) == len(expected) and all(map(agrees, given, expected))
            return given is None and expected is None

        if outcome is None:
            return True
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return agrees(call_node(op, args, kwargs, blank), outcome)
        except Exception:
            return False
        finally:
            torch.default_generator.set_state(self._stream)

    def _note(self, tensor: Tensor, memory: object) -> Value:
        look = Look.of(tensor)
        if not look.is_plain and look.flags >> 5:
            raise Obstacle("it uses a tensor that is not dense, or has no values")
        if look.type.__torch_function__ is not _C._disabled_torch_function_impl and look.type is not Tensor:  # type: ignore[attr-defined]
            raise Obstacle(f"it uses a {look.type.__name__}, whose __torch_function__ must see each op")
        value = Value(look, memory, _C._memory(tensor)[1])
        self._known[id(tensor)] = weakref.ref(tensor), value
        return value

    def _outer_value(self, tensor: Tensor) -> Value:
        memory = self._memories.setdefault(_C._memory(tensor)[0], new := object())
        if memory is not new and memory not in self._outer:
            raise Obstacle("it makes a tensor without an op")
        self._outer.add(memory)
        return self._note(tensor, memory)

    def _value_of(self, tensor: Tensor) -> Value:
        reference, value = self._known.get(id(tensor), (None, None))
        if reference is None or value is None or reference() is not tensor:
            value = self._outer_value(tensor)
            self.captured[value] = tensor
        elif _C._look(tensor) != value.look:
            before, tracked = value, value.look._replace(flags=value.look.flags | 1)
            if value.memory not in self._tracked or value.memory in self._outer or _C._look(tensor) != tracked:
                raise Obstacle("it sets an attribute of a tensor")
            value, modes = self._note(tensor, before.memory), (_C.is_grad_enabled(), _C.is_inference_mode_enabled())
            self._nodes.append(Node(_itself, (before,), {}, value, "_itself", {}, *modes))
        return value


def record(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any] | None = None, *, inlines: bool = True
) -> tuple[Graph, Any]:
    """Calls the function once, and gives its graph and its result. See to `graph.obstacle` before using the graph.

    The Python side is not watched: whatever the function reads besides its arguments' tensors is taken as fixed, and
    other tensors are captured. With `inlines`, the common ops that are written in Python give way to those they call.
    """
    arguments = Arguments(args, kwargs or {})
    with Recorder(arguments.tensors, inlines) as recorder:
        result = function(*args, **(kwargs or {}))
    return recorder.finish(result, arguments, lambda item: isinstance(item, type)), result
