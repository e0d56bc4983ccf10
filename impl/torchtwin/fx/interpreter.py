"""Running a graph node by node, on values or on proxies."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from torchtwin.nn import Module

from ._symbolic_trace import Tracer
from .graph import Graph
from .graph_module import GraphModule
from .node import Node, map_aggregate, map_arg
from .proxy import Proxy

__all__ = ["Interpreter", "Transformer"]

_Args = tuple[Any, ...]
_Kwargs = dict[str, Any]


class Interpreter:
    """Override `run_node`, or the method that is named after a node's op, to watch or change the run."""

    def __init__(self, module: Module, garbage_collect_values: bool = True, graph: Graph | None = None) -> None:
        self.module, self.garbage_collect_values = module, garbage_collect_values
        self.submodules = dict(module.named_modules())
        self.graph: Graph = module.graph if graph is None else graph
        self.env: dict[Node, Any] = {}
        self.name = "Interpreter"
        self.extra_traceback = True

    def run(self, *args: Any, initial_env: dict[Node, Any] | None = None, enable_io_processing: bool = True) -> Any:
        """The graph's result. Nodes that have a value in `initial_env` are not run."""
        self.env = {} if initial_env is None else initial_env
        self.args_iter: Iterator[Any] = iter(self.graph.process_inputs(*args) if enable_io_processing else args)
        last_uses = {source: node for node in self.graph.nodes for source in node.all_input_nodes}
        for node in self.graph.nodes:
            if node in self.env:
                continue
            try:
                self.env[node] = self.run_node(node)
            except Exception as error:
                if self.extra_traceback and len(error.args) == 1 and not isinstance(error, KeyError):
                    error.args = (f"{error.args[0]}\n\nWhile executing {node.format_node()}",)
                raise
            for source in node.all_input_nodes if self.garbage_collect_values else ():
                if last_uses.get(source) is node:
                    del self.env[source]
            if node.op == "output":
                return self.graph.process_outputs(self.env[node]) if enable_io_processing else self.env[node]
        return None

    def boxed_run(self, args_list: list[Any]) -> Any:
        """Like `run`, but empties the list, so that each argument is freed after its last use."""
        env = dict(zip(self.graph.find_nodes(op="placeholder"), args_list, strict=True))
        args_list.clear()
        return self.run(initial_env=env, enable_io_processing=False)

    def run_node(self, n: Node) -> Any:
        return getattr(self, n.op)(n.target, *self.fetch_args_kwargs_from_env(n))

    def placeholder(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        if target.startswith("*"):
            return {} if target.startswith("**") else list(self.args_iter)
        for value in (*_first(self.args_iter), *args):
            return value
        raise RuntimeError(f"no value was given for the argument {target!r}")

    def get_attr(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        return self.fetch_attr(target)

    def call_function(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        return target(*args, **kwargs)

    def call_method(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        return getattr(args[0], target)(*args[1:], **kwargs)

    def call_module(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        return self.fetch_attr(target)(*args, **kwargs)

    def output(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        return args[0]

    def fetch_attr(self, target: str) -> Any:
        try:
            return attrgetter(target)(self.module)
        except AttributeError:
            raise RuntimeError(f"a node refers to {target!r}, which the module lacks") from None

    def fetch_args_kwargs_from_env(self, n: Node) -> tuple[_Args, _Kwargs]:
        return self.map_nodes_to_values(n.args, n), self.map_nodes_to_values(n.kwargs, n)

    def map_nodes_to_values(self, args: Any, n: Node) -> Any:
        def value_of(source: Node) -> Any:
            if source not in self.env:
                raise RuntimeError(f"{n} uses {source}, which has no value yet; Graph.lint() finds such faults")
            return self.env[source]

        return map_arg(args, value_of)


def _first(values: Iterator[Any]) -> list[Any]:
    return [value for _, value in zip(range(1), values)]


class Transformer(Interpreter):
    """Runs a graph on proxies, so that what the overridden methods do becomes a new graph."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.new_graph = Graph()
        self.new_graph.set_codegen(module.graph._codegen)
        self.tracer = Tracer()
        self.tracer.graph, self.tracer.root = self.new_graph, module

    def placeholder(self, target: Any, args: _Args, kwargs: _Kwargs) -> Proxy:
        return self.tracer.create_proxy("placeholder", target, args, kwargs)

    def get_attr(self, target: Any, args: _Args, kwargs: _Kwargs) -> Proxy:
        return self.tracer.create_proxy("get_attr", target, args, kwargs)

    def call_module(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        return self.tracer.create_proxy("call_module", target, args, kwargs)

    def call_function(self, target: Any, args: _Args, kwargs: _Kwargs) -> Any:
        return self.tracer.create_proxy("call_function", target, args, kwargs)

    def run_node(self, n: Node) -> Any:
        result = super().run_node(n)
        if isinstance(result, Proxy) and n.meta.get("is_wrapped") and result.node.target is n.target:
            result.node.meta["is_wrapped"] = True
        return result

    def transform(self) -> GraphModule:
        """The new module, on the same submodules and parameters."""
        result = self.run(enable_io_processing=False)
        output = self.new_graph.output(map_aggregate(result, self.tracer.create_arg))
        output.meta = copy.copy(self.graph.output_node().meta)
        return GraphModule(self.module, self.new_graph)
