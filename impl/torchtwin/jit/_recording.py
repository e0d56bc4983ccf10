"""Running Python on example tensors, and writing down the calls that it makes as an `fx.Graph`.

Such a graph holds for any sizes, since the code that reads a size gets a 0-dim tensor, which can be followed. In the
graph that size is a plain int again, for as long as only integer arithmetic is done with it.
"""

from __future__ import annotations

import contextlib
import operator
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

import torchtwin
from torchtwin import _C, Size, Tensor
from torchtwin.fx import Graph, Node
from torchtwin.fx.node import map_aggregate
from torchtwin.nn import Module
from torchtwin.overrides import TorchFunctionMode, _modes

from .._ops.signatures import KINDS
from ._eager import TracerWarning

_LIBRARY = os.path.dirname(torchtwin.__file__) + os.sep
_PLUMBING = (os.path.dirname(__file__), *(_LIBRARY + name for name in ("overrides.py", "amp")))
_CONVERSIONS = {
    **{"__bool__": "a Python boolean", "__int__": "a Python integer", "__index__": "a Python index"},
    **{"__float__": "a Python float", "__complex__": "a Python complex", "item": "a Python number"},
    **{"tolist": "a Python list", "numpy": "a NumPy array"},
    **dict.fromkeys(("equal", "allclose", "is_nonzero"), "a Python boolean"),
}
_COPIES_OF_DATA = ("tensor", "as_tensor", "asarray", "from_numpy", "new_tensor")
# By the name of the op, with whether its operands are swapped.
_ON_SIZES: dict[str, tuple[Callable[..., Any], bool]] = {
    **{name: (getattr(operator, name), False) for name in ("add", "sub", "mul", "neg")},
    **{"floor_divide": (operator.floordiv, False), "remainder": (operator.mod, False), "rsub": (operator.sub, True)},
    **{"__rfloordiv__": (operator.floordiv, True), "__rmod__": (operator.mod, True)},
}
# Ops that are recorded as the calls that they make, since TorchScript has no such op.
_OPENED = ("multi_head_attention_forward",)
# Parts of the names of ops that may write or draw, and whose result is none of their operands.
_EFFECTS = ("rand", "norm", "dropout", "bernoulli", "multinomial", "poisson", "embedding", "rrelu", "gumbel", "grad")


@dataclass(frozen=True)
class Call:
    """An op's call as the binder reads it. By parameter, it has the kind, the argument and any default."""

    name: str
    is_inplace: bool
    kinds: dict[str, str]
    arguments: dict[str, Any]
    defaults: dict[str, Any]
    positional: int


class _Number(int):
    """A size that is passed as an int."""

    node: Node


def unpack(values: Sequence[Any], count: int) -> Sequence[Any]:
    """The values, of which there must be as many as there were during the trace."""
    if len(values) != count:
        raise RuntimeError(f"the trace has {count} tensors in a list that now has {len(values)}; trace it again")
    return values


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    map_aggregate(value, found.append)
    return found


def _plain(function: Callable[[Any], Any], value: Any) -> Any:
    """As `map_aggregate`, but lists and dicts stay what they are."""
    if type(value) in (list, tuple, Size):
        return (list if type(value) is list else tuple)(_plain(function, item) for item in value)
    if type(value) is dict:
        return {key: _plain(function, item) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*_plain(function, (value.start, value.stop, value.step)))
    return function(value)


def _bind(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    found = _C._bind(op, args, kwargs) if isinstance(op, _C.Function | _C.Method) else None
    if found is None:
        return None
    name, _, is_inplace, _, _, arguments = found
    # Overloads with the same parameters differ in whether they take a tensor.
    overloads = [overload for overload in op._overloads if [p[0] for p in overload[3]] == list(arguments)]
    *_, parameters, positional = max((o[:5] for o in overloads), key=lambda o: _fit(o[3], arguments))
    kinds = {key: KINDS[kind] for key, (kind, _), _ in parameters}
    defaults = {key: default[0] for key, _, default in parameters if default}
    return Call(name, is_inplace, kinds, arguments, defaults, positional)


def _fit(parameters: Any, arguments: dict[str, Any]) -> int:
    types = {"Tensor": Tensor, "str": str, "int": int | Tensor}
    return sum(
        1 if isinstance(arguments[key], types[KINDS[kind]]) else -1
        for key, (kind, _), _ in parameters
        if KINDS[kind] in types and arguments[key] is not None
    )


class Recorder(TorchFunctionMode):
    """Nodes have in their `meta` an `example` of their value, and those of ops also the `call`."""

    def __init__(self, root: Module | None) -> None:
        self.graph = Graph()
        self.paths = {} if root is None else {module: path for path, module in root.named_modules()}
        #: For a submodule's first call: the nodes of its arguments and of its result, and the nodes that it added.
        self.spans: dict[str, tuple[Any, Any, list[Node]]] = {}
        self.draws = False
        members = () if root is None else (*root.named_buffers(), *root.named_parameters())
        self._members = {id(tensor): path for path, tensor in reversed(members)}
        # By id. Each tensor is kept, so that its id stays its own.
        self._nodes: dict[int, tuple[Tensor, Node]] = {}
        self._sizes: dict[int, tuple[Tensor, Node]] = {}
        self._fixed_values = 0  # how often the code has taken a Python value out of a traced one
        self._in_script = 0

    @property
    def is_listening(self) -> bool:
        """False while an op runs."""
        return self in _modes.stack

    @contextlib.contextmanager
    def listening(self, on: bool = True) -> Iterator[None]:
        """It is asked after every other mode, and so sees the casts of autocast."""
        start, stop = (_modes.push_beneath, _modes.remove) if on else (_modes.remove, _modes.push_beneath)
        start(self)
        try:
            yield
        finally:
            stop(self)

    # Values

    def note(self, value: Any, node: Node) -> None:
        """Makes the node stand for the value, and nodes that pick them out for the tensors in it."""
        if isinstance(value, Tensor):
            node.meta["example"] = value.dtype, value.ndim
            self._nodes[id(value)] = value, node
            self._sizes.pop(id(value), None)
        elif isinstance(value, tuple | list | dict):
            if not isinstance(value, dict):
                node = self.graph.call_function(unpack, (node, len(value)))
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                self.note(item, self.graph.call_function(operator.getitem, (node, key)))
        elif isinstance(value, int | float | complex):
            self.warn("Getting a Python number from a call that is not traced")

    def abstract(self, value: Any) -> Any:
        """The value with nodes in the place of its traced tensors. The other tensors are constants."""
        return _plain(self._node_of, value)

    def _node_of(self, value: Any) -> Any:
        if isinstance(value, _Number):
            return value.node
        if not isinstance(value, Tensor):
            return value
        if id(value) in self._sizes and id(value) not in self._nodes:
            node = self._add(torchtwin.scalar_tensor, (self._as_number(value),), {"dtype": torchtwin.int64})
            node.meta["example"] = torchtwin.int64, 0
            self._nodes[id(value)] = value, node
        elif id(value) not in self._nodes:
            if id(value) in self._members:
                self.note(value, self.graph.get_attr(self._members[id(value)]))
            elif (source := self._on_same_memory(value)) is not None:
                self.note(value, self._add(Tensor.detach, (source,), {}))
            elif value.requires_grad:
                raise RuntimeError(
                    "jit.trace: a tensor that requires grad cannot be a constant of the trace. Pass it as an input, "
                    "make it a parameter of the traced module, or detach it"
                )
            else:
                return value
        return self._nodes[id(value)][1]

    def _on_same_memory(self, tensor: Tensor) -> Tensor | None:
        """What `.data`, `Parameter` or the like made this one from, without an op."""
        if tensor.layout is not torchtwin.strided:
            return None
        look = tensor.dtype, tensor.shape, tensor.layout
        known = [other for other, _ in self._nodes.values()]
        known += [t for module in self.paths for t in (*module.parameters(False), *module.buffers(False))]
        return next((t for t in known if (t.dtype, t.shape, t.layout) == look and t.is_set_to(tensor)), None)

    def is_traced(self, value: Any) -> bool:
        return id(value) in self._nodes or id(value) in self._sizes or id(value) in self._members

    def _as_number(self, size: Tensor) -> _Number:
        number = _Number(size.item())
        number.node = self._sizes[id(size)][1]
        return number

    def _size(self, number: int, node: Node) -> Tensor:
        size = torchtwin.tensor(number, device="cpu")
        node.meta["example"] = int
        self._sizes[id(size)] = size, node
        return size

    def sizes_of(self, tensor: Tensor) -> Size:
        source = self._node_of(tensor)
        nodes = (self.graph.call_method("size", (source, dim)) for dim in range(tensor.ndim))
        return tuple.__new__(Size, map(self._size, tensor.shape, nodes))

    # Calls

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("size", "numel", "nelement") and isinstance(args[0], Tensor):
            return self._read_size(func, args, kwargs)
        if name in _ON_SIZES and not kwargs and all(type(a) is int or id(a) in self._sizes for a in args):
            function, is_swapped = _ON_SIZES[name]
            if len(args) == (1 if name == "neg" else 2):
                numbers = self._with_numbers(args[::-1] if is_swapped else args, ())
                return self._size(function(*numbers), self.graph.call_function(function, self.abstract(numbers)))
        if name in _OPENED:
            with self.listening():
                return func._overloads[0][-1](*args, **kwargs)
        operands = [leaf for leaf in _leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if name in _CONVERSIONS or name == "__len__":
            if any(map(self.is_traced, operands)):
                what = "Using len to get tensor shape" if name == "__len__" else None
                self.warn(what or f"Converting a tensor to {_CONVERSIONS[name]}", is_a_check=name == "__bool__")
            return func(*args, **kwargs)
        if name in _COPIES_OF_DATA and not any(map(self.is_traced, operands[name == "new_tensor" :])):
            return self._constant(name, func(*args, **kwargs))
        return self._record(func, args, kwargs, operands)

    def _read_size(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        if isinstance(result, Size):
            return self.sizes_of(args[0])
        dim = [operator.index(value) for value in (*args[1:], *kwargs.values())]
        return self._size(result, self.graph.call_method("size" if dim else "numel", (self._node_of(args[0]), *dim)))

    def _constant(self, name: str, tensor: Tensor) -> Tensor:
        frame, level = caller()
        if not self._in_script and not frame.f_code.co_filename.startswith(_LIBRARY):
            message = f"torch.{name} results are registered as constants in the trace, whatever its inputs are later"
            warnings.warn(message, TracerWarning, stacklevel=level)
        # Each run gets a copy, which it may change or return.
        self.note(tensor, self._add(Tensor.clone, (tensor.detach().clone(),), {}))
        return tensor

    def _with_numbers(self, values: Any, tensors: Sequence[Any]) -> Any:
        """The values with numbers for the sizes, other than those that must stay `tensors`."""
        staying = set(map(id, tensors))
        return _plain(lambda v: self._as_number(v) if id(v) in self._sizes and id(v) not in staying else v, values)

    def _tensors_needed(self, func: Any, args: Any, kwargs: dict[str, Any], operands: list[Tensor]) -> list[Any]:
        call = _bind(func, args, kwargs)
        needed = list(args[:1]) if isinstance(func, _C.Method) else []
        if call is not None:
            # Beside a tensor with dimensions, a number promotes as a 0-dim tensor does.
            kinds = ("Tensor", "Tensors") if any(t.ndim for t in operands) else ("Tensor", "Tensors", "Operand")
            needed += _leaves([value for key, value in call.arguments.items() if call.kinds[key] in kinds])
        return needed

    def _record(self, func: Any, args: Any, kwargs: dict[str, Any], operands: list[Tensor]) -> Any:
        given = args, kwargs
        if any(id(operand) in self._sizes for operand in operands):
            given = self._with_numbers(given, self._tensors_needed(func, args, kwargs, operands))
            args, kwargs = _plain(lambda value: int(value) if isinstance(value, _Number) else value, given)
        stream = torchtwin.get_rng_state() if any(part in getattr(func, "__name__", "") for part in _EFFECTS) else None
        result = func(*args, **kwargs)
        results = [leaf for leaf in _leaves(result) if isinstance(leaf, Tensor)]
        if not results and (result is not None or not operands):  # a question, such as `dim`, or no op on tensors
            return result
        node = self._add(func, *given)
        if stream is not None or result is None or not set(map(id, results)).isdisjoint(map(id, operands)):
            node.meta["has_effect"] = True
        self.draws |= stream is not None and not torchtwin.equal(stream, torchtwin.get_rng_state())
        self.note(result, node)
        return result

    def _add(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Node:
        call, (args, kwargs) = _bind(func, tuple(args), kwargs), self.abstract((args, kwargs))
        node = self.graph.call_function(func, args, kwargs)
        if call is not None:
            node.meta["call"] = replace(call, arguments=self.abstract(call.arguments))
        return node

    def call_whole(self, target: Any, function: Callable[..., Any], args: Any, kwargs: Any, tries: bool = False) -> Any:
        """Records a call as one node, whose Python runs each time. `target` is a function or the path of a module.

        With `tries`, what the call does is recorded in its place, unless that would fix a branch or a number.
        """
        with self.listening(False):
            numbers = self._with_numbers((args, kwargs), ())
            arguments = self.abstract(numbers)
        if tries:
            last, known, fixed = self.graph._root.prev, dict(self._nodes), self._fixed_values
            self._in_script += 1
            try:
                result = function(*args, **kwargs)
            finally:
                self._in_script -= 1
            if self._fixed_values == fixed:
                return result
            while self.graph._root.prev is not last:
                self.graph.erase_node(self.graph._root.prev)
            self._nodes, self._fixed_values = known, fixed
            self.spans = {path: span for path, span in self.spans.items() if not any(n._erased for n in span[2])}
        with self.listening(False):
            if not tries:
                args, kwargs = _plain(lambda value: int(value) if isinstance(value, _Number) else value, numbers)
                result = function(*args, **kwargs)
            node = self.graph.create_node(
                "call_module" if isinstance(target, str) else "call_function", target, *arguments
            )
            node.meta["has_effect"] = True
            self.note(result, node)
        return result

    def warn(self, what: str, is_a_check: bool = False) -> None:
        """Tells the user that a value is fixed. The library's own checks of shapes are nothing to tell."""
        frame, level = caller()
        if is_a_check and frame.f_code.co_filename.startswith(_LIBRARY):
            return
        self._fixed_values += 1
        while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARY):
            frame, level = frame.f_back, level + 1
        if not self._in_script:
            message = f"{what} might cause the trace to be incorrect: the trace keeps the value that it has now"
            warnings.warn(message, TracerWarning, stacklevel=level)


def caller() -> tuple[FrameType, int]:
    """The frame that made the call which is being recorded, and its `stacklevel` for the function that asks."""
    frame, level = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PLUMBING):
        frame, level = frame.f_back, level + 1
    return frame, level
