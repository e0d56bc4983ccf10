"""A graph: nodes in the order in which they run, and the means to edit them."""

from __future__ import annotations

import copy
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any

from torchtwin import Tensor
from torchtwin.nn import Module

from ._codegen import CodeGen, PythonCode, Writer, _PyTreeCodeGen, _PyTreeInfo  # noqa: F401
from ._naming import Namespace, default_name
from .node import _OPS, Node, Target, map_aggregate, map_arg

__all__ = ["CodeGen", "Graph", "PythonCode"]

_Args = tuple[Any, ...] | None
_Kwargs = Mapping[str, Any] | None


class _Undo:
    """For a setting that takes effect at once. Used in `with`, it is put back at the end of the block."""

    def __init__(self, owner: Any, name: str, value: Any) -> None:
        self._earlier = owner, name, getattr(owner, name)
        setattr(owner, name, value)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        setattr(*self._earlier)


class _Nodes:
    """The nodes of a graph. They may be added and erased during a loop over them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __len__(self) -> int:
        return self._graph._len

    def __iter__(self) -> Iterator[Node]:
        return self._along("_next")

    def __reversed__(self) -> Iterator[Node]:
        return self._along("_prev")

    def _along(self, link: str) -> Iterator[Node]:
        node = root = self._graph._root
        while (node := getattr(node, link)) is not root:
            if not node._erased:
                yield node


class _Place(int):
    """Stands for a node, by its position, while a graph is pickled."""


class Graph:
    """New nodes go to the end, unless `inserting_before` or `inserting_after` says otherwise."""

    def __init__(
        self, owning_module: Any = None, tracer_cls: type | None = None, tracer_extras: dict[str, Any] | None = None
    ) -> None:
        self.owning_module, self._tracer_cls, self._tracer_extras = owning_module, tracer_cls, tracer_extras
        self._root = Node(self, "", "root", "", (), {})  # It joins the two ends of the list.
        self._insert: Callable[[Node], None] = self._root.prepend
        self._len = 0
        self._graph_namespace = Namespace()
        self._codegen = CodeGen()

    @property
    def nodes(self) -> _Nodes:
        return _Nodes(self)

    def find_nodes(self, *, op: str, target: Target | None = None, sort: bool = True) -> list[Node]:
        """The nodes with this op and, if one is given, this target. They are always in order."""
        return [node for node in self.nodes if node.op == op and (target is None or node.target == target)]

    def output_node(self) -> Node:
        return next(node for node in reversed(self.nodes) if node.op == "output")

    # Adding nodes

    def create_node(
        self,
        op: str,
        target: Target,
        args: _Args = None,
        kwargs: _Kwargs = None,
        name: str | None = None,
        type_expr: Any = None,
    ) -> Node:
        if not isinstance(args or (), tuple) or not isinstance(kwargs or {}, dict):
            raise AssertionError("create_node: args must be a tuple, and kwargs a dict")
        name = self._graph_namespace.create_name(name or default_name(target))
        node = Node(self, name, op, target, args or (), kwargs or {}, type_expr)
        self._insert(node)
        self._len += 1
        return node

    def placeholder(self, name: str, type_expr: Any = None, default_value: Any = inspect.Signature.empty) -> Node:
        args = () if default_value is inspect.Signature.empty else (default_value,)
        return self.create_node("placeholder", name, args, type_expr=type_expr)

    def get_attr(self, qualified_name: str, type_expr: Any = None) -> Node:
        return self.create_node("get_attr", qualified_name, type_expr=type_expr)

    def call_module(self, module_name: str, args: _Args = None, kwargs: _Kwargs = None, type_expr: Any = None) -> Node:
        return self.create_node("call_module", module_name, args, kwargs, type_expr=type_expr)

    def call_method(self, method_name: str, args: _Args = None, kwargs: _Kwargs = None, type_expr: Any = None) -> Node:
        return self.create_node("call_method", method_name, args, kwargs, type_expr=type_expr)

    def call_function(
        self,
        the_function: Callable[..., Any],
        args: _Args = None,
        kwargs: _Kwargs = None,
        type_expr: Any = None,
        name: str | None = None,
    ) -> Node:
        return self.create_node("call_function", the_function, args, kwargs, name, type_expr)

    def output(self, result: Any, type_expr: Any = None) -> Node:
        return self.create_node("output", "output", (result,), type_expr=type_expr)

    def node_copy(self, node: Node, arg_transform: Callable[[Node], Any] = lambda node: node) -> Node:
        """Adds a copy of a node of any graph. `arg_transform` gives this graph's value for each of its inputs."""
        args, kwargs = map_arg((node.args, node.kwargs), arg_transform)
        twin = self.create_node(node.op, node.target, args, kwargs, node.name, node.type)
        twin.meta = copy.copy(node.meta)
        return twin

    def graph_copy(self, g: Graph, val_map: dict[Node, Any], return_output_node: bool = False) -> Any:
        """Adds the nodes of `g` that `val_map` lacks, and notes them there. Returns what `g` returns."""
        for node in g.nodes:
            if node.op == "output":
                result = map_arg(node.args[0], val_map.__getitem__)
                return (result, node) if return_output_node else result
            if node not in val_map:
                val_map[node] = self.node_copy(node, val_map.__getitem__)
        return None

    def inserting_before(self, n: Node | None = None) -> _Undo:
        """Puts new nodes before `n`, or at the start."""
        return self.inserting_after(self._root) if n is None else _Undo(self, "_insert", self._own(n).prepend)

    def inserting_after(self, n: Node | None = None) -> _Undo:
        """Puts each new node directly after `n`, or at the end."""
        return self.inserting_before(self._root) if n is None else _Undo(self, "_insert", self._own(n).append)

    def _own(self, node: Node) -> Node:
        if node.graph is not self:
            raise AssertionError(f"the node {node} belongs to another graph")
        return node

    # Removing nodes

    def erase_node(self, to_erase: Node) -> None:
        if to_erase.users:
            raise RuntimeError(f"erase_node: {to_erase} is still used by {list(to_erase.users)}")
        if to_erase.graph is not self:
            raise RuntimeError(f"erase_node: {to_erase} belongs to another graph")
        if to_erase._erased:
            warnings.warn(f"erase_node: {to_erase} is already erased", stacklevel=2)
            return
        to_erase._unlink()
        to_erase._erased = True
        to_erase._set_arguments(*map_arg((to_erase.args, to_erase.kwargs), lambda _: None))
        self._len -= 1

    def eliminate_dead_code(self, is_impure_node: Callable[[Node], bool] | None = None) -> bool:
        """Erases the nodes whose results are unused and that have no side effect. Tells whether there were any."""
        self.lint()
        before = self._len
        for node in reversed(self.nodes):
            if not node.users and not (is_impure_node or Node.is_impure)(node):
                self.erase_node(node)
        return self._len != before

    def lint(self) -> None:
        """Checks that every value is made before it is used, and that every target exists."""
        seen: dict[str, Node] = {}
        for node in self.nodes:
            if node.op not in _OPS:
                raise RuntimeError(f"lint: {node} has the unknown op {node.op!r}")
            for source in node.all_input_nodes:
                if source.graph is not self:
                    raise RuntimeError(f"lint: {node} uses {source}, which belongs to another graph")
                if seen.get(source.name) is not source:
                    raise RuntimeError(f"lint: {node} uses {source} before that is defined")
            if seen.setdefault(node.name, node) is not node:
                raise RuntimeError(f"lint: two nodes are named {node.name}")
            if not (callable(node.target) if node.op == "call_function" else isinstance(node.target, str)):
                raise ValueError(f"lint: {node.target!r} is no target for the {node.op} node {node}")
            if self.owning_module is not None and node.op in ("get_attr", "call_module"):
                self._check_member(node)

    def _check_member(self, node: Node) -> None:
        try:
            member = attrgetter(node.target)(self.owning_module)
        except AttributeError:
            raise RuntimeError(f"lint: {node} refers to {node.target!r}, which the module lacks") from None
        if node.op == "call_module" and not isinstance(member, Module):
            kind = "a tensor" if isinstance(member, Tensor) else f"a {type(member).__name__}"
            raise RuntimeError(f"lint: {node} calls {node.target!r}, which is {kind} and no module")

    # As text

    def python_code(self, root_module: str, *, verbose: bool = False) -> PythonCode:
        """The graph as a function, in which `root_module` names the module that has its attributes."""
        return Writer(list(self.nodes), self._codegen, root_module, verbose).write()

    def set_codegen(self, codegen: CodeGen) -> None:
        self._codegen = codegen

    def on_generate_code(self, make_transformer: Callable[[Any], Callable[[list[str]], list[str]]]) -> _Undo:
        """Sets a function that edits the lines of generated code. `make_transformer` is given the one before."""
        return _Undo(self._codegen, "_body_transformer", make_transformer(self._codegen._body_transformer))

    def process_inputs(self, *args: Any) -> Any:
        return self._codegen.process_inputs(*args)

    def process_outputs(self, out: Any) -> Any:
        return self._codegen.process_outputs(out)

    def print_tabular(self) -> None:
        """Prints a row for each node."""
        rows = [("opcode", "name", "target", "args", "kwargs")]
        rows += [(n.op, n.name, str(n.target), str(n.args), str(n.kwargs)) for n in self.nodes]
        widths = [max(map(len, column)) for column in zip(*rows)]
        for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
            print("  ".join(map(str.ljust, row, widths)).rstrip())

    def __str__(self) -> str:
        return "\n    ".join(["graph():", *(node.format_node() for node in self.nodes)])

    # Copies go node by node, since following the links would recurse as deep as the graph is long.

    def __deepcopy__(self, memo: dict[int, Any]) -> Graph:
        twin = memo[id(self)] = Graph(tracer_cls=self._tracer_cls, tracer_extras=self._tracer_extras)
        for node in self.nodes:
            memo[id(node)] = twin.node_copy(node, lambda source: memo[id(source)])
        twin._codegen = copy.deepcopy(self._codegen, memo)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        places = {node: _Place(place) for place, node in enumerate(self.nodes)}
        nodes = [(n.op, n.target, *map_arg((n.args, n.kwargs), places.__getitem__), n.name, n.type) for n in places]
        wrapped = [place for node, place in places.items() if node.meta.get("is_wrapped")]
        return {"version": 1, "nodes": nodes, "wrapped": wrapped, "codegen": self._codegen}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Graph.__init__(self)
        made: list[Node] = []
        for op, target, args, kwargs, name, annotation in state["nodes"]:
            args, kwargs = map_aggregate((args, kwargs), lambda a: made[a] if isinstance(a, _Place) else a)
            made.append(self.create_node(op, target, args, kwargs, name, annotation))
        for place in state["wrapped"]:
            made[place].meta["is_wrapped"] = True
        self._codegen = state["codegen"]
