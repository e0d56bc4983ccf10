"""Running a module or a function on proxies."""

from __future__ import annotations

import inspect
import math
import sys
import warnings
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, TypeVar

import torchtwin
from torchtwin import Tensor
from torchtwin.nn import Module, Parameter, Sequential
from torchtwin.utils import _pytree as pytree

from .._names.module_names import to_pytorch
from . import _patching
from ._codegen import _PyTreeCodeGen, _PyTreeInfo
from .graph import Graph
from .graph_module import GraphModule
from .node import has_side_effect, map_aggregate
from .proxy import ParameterProxy, Proxy, TracerBase, _find_proxy

__all__ = ["PH", "PHBase", "ProxyableClassMeta", "Tracer", "symbolic_trace", "wrap"]

_T = TypeVar("_T")


class PHBase:
    """In `concrete_args`, marks a place that is traced after all."""

    def __repr__(self) -> str:
        return "PH"


PH = PHBase()


class ProxyableClassMeta(type):
    """For a class whose construction from traced values is one node."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        proxy = _find_proxy((args, kwargs))
        if proxy is None:
            return super().__call__(*args, **kwargs)
        return proxy.tracer.create_proxy("call_function", cls, args, kwargs)


def is_fx_tracing() -> bool:
    """Whether a tracer is running on this thread."""
    return _patching.current.tracer is not None


is_fx_symbolic_tracing = is_fx_tracing


@has_side_effect
def _assert_is_none(value: Any, message: str) -> None:
    if isinstance(value, Proxy):
        value.tracer.create_proxy("call_function", _assert_is_none, (value, message), {})
    elif value is not None:
        raise AssertionError(message)


def wrap(fn_or_name: _T) -> _T:
    """Makes a function one node wherever the calling module uses it by its global name."""
    name = fn_or_name if isinstance(fn_or_name, str) else getattr(fn_or_name, "__name__", None)
    if name is None:
        raise RuntimeError(f"fx.wrap takes a function or the name of one, got a {type(fn_or_name).__name__}")
    caller = sys._getframe(1)
    _patching.marked[id(caller.f_globals), name] = caller.f_globals
    return fn_or_name


class Tracer(TracerBase):
    """Traces through everything but the layers of `nn` and wrapped functions. Override methods to change that."""

    root: Module

    def __init__(
        self,
        autowrap_modules: Iterable[ModuleType] = (math,),
        autowrap_functions: Iterable[Callable[..., Any]] = (),
        param_shapes_constant: bool = False,
    ) -> None:
        self._autowrap_search = list(autowrap_modules)
        members = (value for module in self._autowrap_search for value in vars(module).values())
        self._autowrap_function_ids = {id(value) for value in (*members, *autowrap_functions) if callable(value)}
        self.param_shapes_constant = param_shapes_constant
        self.submodule_paths: dict[Module, str] | None = None
        self.tensor_attrs: dict[Tensor, str] = {}
        self.module_stack = OrderedDict()
        self.num_calls: Counter[str] = Counter()

    def trace(self, root: Module | Callable[..., Any], concrete_args: Any = None) -> Graph:
        """The graph of a module or function. `concrete_args` gives values for arguments that are not to be traced."""
        is_module = isinstance(root, Module)
        self.root = root if isinstance(root, Module) else Module()
        function = getattr(type(root), self.traced_func_name) if is_module else root
        self.graph = Graph(tracer_cls=type(self))
        self.submodule_paths = {module: path for path, module in self.root.named_modules()}
        self.tensor_attrs = {
            value: f"{path}.{name}".lstrip(".")
            for module, path in self.submodule_paths.items()
            for name, value in vars(module).items()
            if isinstance(value, Tensor)
        }
        self._member_proxies: dict[str, Proxy] = {}
        returns = getattr(function, "__annotations__", {}).get("return")
        names = getattr(inspect.unwrap(function), "__globals__", {})
        function, args = self.create_args_for_root(function, is_module, concrete_args)
        with _patching.reporting_to(self) as self._patches:
            for scope in (names, *map(vars, self._autowrap_search)):
                self._patches.make_leaves(scope, self._autowrap_function_ids)
            self.create_node("output", "output", (self.create_arg(function(*args)),), {}, type_expr=returns)
        del self._patches, self._member_proxies
        return self.graph

    # Modules

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        """Whether a call of the module is one node."""
        home = to_pytorch(m.__module__) or m.__module__
        return home.startswith(("torch.nn", "torch.ao.nn", "torch.jit")) and not isinstance(m, Sequential)

    def path_of_module(self, mod: Module) -> str:
        paths = self.submodule_paths or {module: path for path, module in self.root.named_modules()}
        if mod not in paths:
            raise NameError(f"a {type(mod).__name__} is called that is no submodule of the traced module")
        return paths[mod]

    def call_module(self, m: Module, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Records a call of a leaf, and traces through any other module."""
        path = self.path_of_module(m)
        key = f"{path}@{self.num_calls[path]}" if self.num_calls[path] else path
        self.num_calls[path] += 1
        self.module_stack[key] = path, type(m)
        try:
            if self.is_leaf_module(m, path):
                return self.create_proxy("call_module", path, args, kwargs)
            return forward(*args, **kwargs)
        finally:
            del self.module_stack[key]

    def _module_called(self, module: Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._patches.make_leaves(getattr(module.forward, "__globals__", {}), self._autowrap_function_ids)
        return self.call_module(module, forward, args, kwargs)

    def _member_read(self, name: str, value: Any) -> Any:
        return self.getattr(name, value, self._member_proxies)

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: dict[str, Proxy]) -> Any:
        """What the traced code gets when it reads a member of a module: for a parameter, a proxy."""
        is_parameter = isinstance(attr_val, Parameter)
        if not is_parameter and not (self.proxy_buffer_attributes and isinstance(attr_val, Tensor)):
            return attr_val
        path = self._path_of_member(attr_val)
        if path is None:
            return attr_val
        if path not in parameter_proxy_cache:
            options: dict[str, Any] = {}
            if self.param_shapes_constant:
                options["proxy_factory_fn"] = lambda node: ParameterProxy(self, node, path, attr_val)
            parameter_proxy_cache[path] = self.create_proxy("get_attr", path, (), {}, **options)
        return parameter_proxy_cache[path]

    def _path_of_member(self, tensor: Tensor) -> str | None:
        members = self.root.named_parameters() if isinstance(tensor, Parameter) else self.root.named_buffers()
        return next((path for path, member in members if member is tensor), None)

    # Arguments

    def get_fresh_qualname(self, prefix: str) -> str:
        """A numbered name that the root module does not use."""
        return next(name for number in range(sys.maxsize) if not hasattr(self.root, name := f"{prefix}{number}"))

    def create_arg(self, a: Any) -> Any:
        """A tensor or a module becomes a `get_attr`. One that the root lacks is stored on it."""
        if isinstance(a, Module):
            return self.create_node("get_attr", self.path_of_module(a), (), {})
        if isinstance(a, tuple) and hasattr(a, "_make"):
            return self.create_node("call_function", type(a), tuple(map(self.create_arg, a)), {})
        if not isinstance(a, Tensor) and not isinstance(type(a), ProxyableClassMeta):
            return super().create_arg(a)
        path = self._path_of_member(a) or self.tensor_attrs.get(a) if isinstance(a, Tensor) else None
        if path is None:
            if isinstance(a, Parameter):
                raise NameError("a parameter is used that does not belong to the traced module")
            prefix = "_tensor_constant" if isinstance(a, Tensor) else f"_{type(a).__name__}_constant_"
            path = self.get_fresh_qualname(prefix)
            setattr(self.root, path, a)
            if isinstance(a, Tensor):
                self.tensor_attrs[a] = path
        return self.create_node("get_attr", path, (), {})

    def create_args_for_root(
        self, root_fn: Callable[..., Any], is_module: bool, concrete_args: Any = None
    ) -> tuple[Callable[..., Any], list[Any]]:
        """Adds the placeholders. Returns a function that takes all its arguments by position, and those arguments."""
        parameters = list(inspect.signature(root_fn).parameters.values())
        if is_module and not parameters:
            raise RuntimeError(f"{self.traced_func_name} of a traced module must take `self`")
        if is_module and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
            del parameters[0]
        starred: dict[Any, str] = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
        parameters.sort(key=lambda p: p.kind in starred)
        if isinstance(concrete_args, tuple):
            if concrete_args and len(concrete_args) != len(parameters):
                raise RuntimeError(f"concrete_args has {len(concrete_args)} values for {len(parameters)} parameters")
            concrete_args = dict(zip((p.name for p in parameters), concrete_args))
        concrete = concrete_args or {}
        values = [
            self._concrete(p, concrete[p.name]) if p.name in concrete else self._input(starred.get(p.kind, ""), p)
            for p in parameters
        ]

        def call(*given: Any) -> Any:
            own = given[:is_module]
            named = {p.name: value for p, value in zip(parameters, given[is_module:])}
            return _call_with_proxies(root_fn, own, parameters, named)

        args = [self.root] * is_module + values
        if all(pytree.tree_structure(value).is_leaf() for value in concrete.values()):
            return call, args
        codegen = _PyTreeCodeGen(_PyTreeInfo([p.name for p in parameters], pytree.tree_structure(values), None))
        self.graph.set_codegen(codegen)

        def flattened(*given: Any) -> Any:
            leaves, spec = pytree.tree_flatten(call(*given))
            codegen.pytree_info = codegen.pytree_info._replace(out_spec=spec)
            return leaves

        return flattened, args

    def _input(self, stars: str, parameter: inspect.Parameter, suffix: str = "") -> Proxy:
        default = () if parameter.default is parameter.empty else (parameter.default,)
        map_aggregate(default, _refuse_tensor)
        annotation = None if suffix or parameter.annotation is parameter.empty else parameter.annotation
        return self.create_proxy("placeholder", stars + parameter.name + suffix, default, {}, type_expr=annotation)

    def _concrete(self, parameter: inspect.Parameter, value: Any) -> Any:
        """Each leaf of the value gets a placeholder, and a check that later calls pass the same."""
        name, (leaves, spec) = parameter.name, pytree.tree_flatten(value)
        for number, leaf in enumerate(leaves):
            proxy = self._input("", parameter, f"_{number + 1}")
            message = f"{name} has been specialized to have value {leaf} but got another value"
            if isinstance(leaf, PHBase):
                leaves[number] = proxy
            elif leaf is None:
                _assert_is_none(proxy, message)
            elif isinstance(leaf, int | float | complex | str | torchtwin.dtype | torchtwin.device):
                torchtwin._assert(proxy == leaf, message)
            else:
                warnings.warn(f"the graph cannot check that later calls pass the same {name}", stacklevel=2)
        return spec.unflatten(leaves)


def _refuse_tensor(value: Any) -> None:
    if isinstance(value, Tensor):
        raise NameError("a tensor cannot be the default of a traced argument; use None")


def _call_with_proxies(
    function: Any, own: tuple[Any, ...], parameters: list[inspect.Parameter], named: dict[str, Any]
) -> Any:
    """Calls a function whose `*args` and `**kwargs` may each be one proxy."""
    if not any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
        keywords = {p.name: named.pop(p.name) for p in parameters if p.kind is p.KEYWORD_ONLY}
        return function(*own, *named.values(), **keywords)
    if inspect.ismethod(function):
        function, own = function.__func__, (function.__self__, *own)
    # A proxy cannot be spread, so call a copy of the function that takes these two as plain arguments.
    inner = inspect.unwrap(function)
    code = inner.__code__
    flags = code.co_flags & ~(inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    plain = code.replace(co_argcount=len(own) + len(named), co_posonlyargcount=0, co_kwonlyargcount=0, co_flags=flags)
    return type(inner)(plain, inner.__globals__, inner.__name__, None, inner.__closure__)(*own, *named.values())


def symbolic_trace(root: Module | Callable[..., Any], concrete_args: dict[str, Any] | None = None) -> GraphModule:
    """A module that does what `root` did on proxies. `concrete_args` fixes arguments on which control flow depends."""
    tracer = Tracer()
    graph = tracer.trace(root, concrete_args)
    return GraphModule(tracer.root, graph, getattr(root, "__name__", type(root).__name__))
