"""A module whose `forward` is generated from a graph."""

from __future__ import annotations

import copy
import hashlib
import linecache
import textwrap
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from torchtwin import Tensor
from torchtwin.nn import Module, Parameter

from ._codegen import PythonCode, _PyTreeCodeGen, import_block
from .graph import Graph

__all__ = ["GraphModule", "reduce_graph_module"]

_USER_PRESERVED_ATTRIBUTES_KEY = "_user_preserved_attributes"


class _CodeOnlyModule(Module):
    """A module with the given state. It is the source of attributes while a `GraphModule` is rebuilt."""

    def __init__(self, body: dict[str, Any]) -> None:
        super().__init__()
        vars(self).update(body)


def _owner(module: Module, target: str) -> tuple[Module, str]:
    """The module that holds the last part of the path, and that part. Modules on the way are added as needed."""
    *parents, name = target.split(".")
    for parent in parents:
        if getattr(module, parent, None) is None:
            setattr(module, parent, Module())
        module = getattr(module, parent)
    return module, name


def _assign_attr(from_obj: Any, to_module: Module, target: str, persistent: bool = True) -> None:
    owner, name = _owner(to_module, target)
    if getattr(owner, name, None) is from_obj:
        return
    if isinstance(from_obj, Tensor) and not isinstance(from_obj, Parameter):
        owner.register_buffer(name, from_obj, persistent)
    else:
        setattr(owner, name, from_obj)


def _copy_attr(from_module: Module, to_module: Module, target: str) -> None:
    """Gives `to_module` the same object under the same path."""
    _assign_attr(attrgetter(target)(from_module), to_module, target)


def _run_source(source: str, names: dict[str, Any]) -> Any:
    """The `forward` that the source defines. Tracebacks can show its lines."""
    filename = f"<fx graph {hashlib.sha1(source.encode()).hexdigest()[:12]}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    exec(compile(source, filename, "exec", dont_inherit=True), names)
    return names["forward"]


class GraphModule(Module):
    """Takes from `root`, a module or a dict of paths, what the graph refers to. Call `recompile` after an edit."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # `forward` belongs to the class, so each instance has a class of its own.
        base = next(kind for kind in cls.__mro__ if "_is_generated" not in vars(kind))
        return object.__new__(type(base.__name__, (base,), {"_is_generated": True, "__module__": base.__module__}))

    def __init__(self, root: Module | Mapping[str, Any], graph: Graph, class_name: str = "GraphModule") -> None:
        super().__init__()
        type(self).__name__ = class_name
        targets = [node.target for node in graph.nodes if node.op in ("get_attr", "call_module")]
        if isinstance(root, Module):
            self.training = root.training
            # The members keep the root's order, which is that of the state dict and of an optimizer's parameters.
            order = {name: place for place, name in enumerate((*root._modules, *root._parameters, *root._buffers))}
            for target in sorted(targets, key=lambda path: order.get(path.partition(".")[0], len(order))):
                _copy_attr(root, self, target)
        elif isinstance(root, Mapping):
            for target in sorted(targets, key=lambda path: path.count(".")):
                if target not in root:
                    raise RuntimeError(f"GraphModule: the graph refers to {target!r}, which `root` lacks")
                _assign_attr(root[target], self, target)
        else:
            raise RuntimeError(f"GraphModule: root must be a module or a dict, got a {type(root).__name__}")
        self.graph = graph
        self.meta: dict[str, Any] = {}

    @property
    def graph(self) -> Graph:
        return self._graph

    @graph.setter
    def graph(self, graph: Graph) -> None:
        if not isinstance(graph, Graph):
            raise AssertionError(f"GraphModule.graph must be a Graph, got a {type(graph).__name__}")
        self._graph = graph
        graph.owning_module = self
        self.recompile()

    @property
    def code(self) -> str:
        """The source of `forward`."""
        return self._code

    def recompile(self) -> PythonCode:
        """Generates `forward` from the graph as it is now."""
        if isinstance(codegen := self._graph._codegen, _PyTreeCodeGen):
            _, self._in_spec, self._out_spec = codegen.pytree_info
        code = self._graph.python_code("self")
        # The marks before the function matter only when a pickle of the source is traced again.
        type(self).forward = _run_source(code.src[code.src.index("\ndef ") :], dict(code.globals))
        self._code = code.src
        return code

    def add_submodule(self, target: str, m: Module) -> bool:
        """Adds a module at a dotted path. Tells whether that worked: all on the way must be modules."""
        owner: Any = self
        for parent in target.split(".")[:-1]:
            owner = getattr(owner, parent, None)
            if owner is not None and not isinstance(owner, Module):
                return False
        owner, name = _owner(self, target)
        owner.add_module(name, m)
        return True

    def delete_submodule(self, target: str) -> bool:
        """Removes the module at a dotted path. Tells whether there was one."""
        parent, _, name = target.rpartition(".")
        try:
            self.get_submodule(target)
        except AttributeError:
            return False
        delattr(self.get_submodule(parent), name)
        return True

    def delete_all_unused_submodules(self) -> None:
        """Removes every module that the graph neither refers to nor needs on the way to one."""
        used = [f"{node.target}." for node in self.graph.nodes if node.op in ("get_attr", "call_module")]
        for path, _ in list(self.named_modules(remove_duplicate=False))[1:]:
            if not any(target.startswith(f"{path}.") or path.startswith(target) for target in used):
                self.delete_submodule(path)

    def print_readable(self, print_output: bool = True) -> str:
        """The code as a class, with that of inner graph modules, and the shapes that `ShapeProp` found."""
        parts = [self._graph.python_code("self", verbose=True).src.strip("\n")]
        parts += [child.print_readable(False) for child in self.children() if isinstance(child, GraphModule)]
        text = f"class {self._get_name()}(torch.nn.Module):\n" + textwrap.indent("\n".join(parts), "    ")
        if print_output:
            print(text)
        return text

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self._code}"

    def _rebuilt(self, twin: GraphModule, state: dict[str, Any]) -> GraphModule:
        type(twin).__name__ = type(self).__name__
        vars(twin).update(state)
        twin.recompile()
        return twin

    def __copy__(self) -> GraphModule:
        tables = {name: copy.copy(value) for name, value in vars(self).items() if isinstance(value, dict | set)}
        return self._rebuilt(type(self).__new__(type(self)), vars(self) | tables)

    def __deepcopy__(self, memo: dict[int, Any]) -> GraphModule:
        twin = memo[id(self)] = type(self).__new__(type(self))
        self._rebuilt(twin, copy.deepcopy(vars(self), memo)).graph.owning_module = twin
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """As in PyTorch, a pickle holds the source, and the graph comes back by tracing that."""
        code = self.recompile()
        body = {name: value for name, value in vars(self).items() if name != "_graph"}
        return reduce_graph_module, (body | {"_graphmodule_cls_name": self._get_name()}, import_block(code.globals))


def reduce_graph_module(body: dict[str, Any], import_block: str) -> GraphModule:
    """Rebuilds a pickled `GraphModule`, ours or PyTorch's. It runs the code that it is given."""
    from ._retracing import retrace  # The tracer imports this module.

    root = _CodeOnlyModule(body)
    module = GraphModule(
        root, retrace(root, import_block + body["_code"]), body.get("_graphmodule_cls_name", "GraphModule")
    )
    for name in ("_parameters", "_buffers", "_modules"):
        vars(module)[name] = body[name] | vars(module)[name]
    vars(module).update(
        {name: value for name, value in body.items() if name not in ("_code", "_parameters", "_buffers", "_modules")}
    )
    return module
