"""The base class of layers and models."""

from __future__ import annotations

import builtins
import warnings
from _thread import get_ident as _get_ident
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import torchtwin as torch
from torchtwin import Tensor
from torchtwin._core.hook_tables import Hook, add_hook
from torchtwin._ops.tensor.casting import parse_to
from torchtwin._tensor.gradients import clear_gradients
from torchtwin.nn._types import Device, StateDict
from torchtwin.nn.modules import _hooks
from torchtwin.nn.modules._conversion import converted
from torchtwin.nn.modules._hooks import (
    _global_backward_hooks,
    _global_backward_pre_hooks,
    _global_forward_hooks,
    _global_forward_pre_hooks,
    register_module_backward_hook,
    register_module_buffer_registration_hook,
    register_module_forward_hook,
    register_module_forward_pre_hook,
    register_module_full_backward_hook,
    register_module_full_backward_pre_hook,
    register_module_module_registration_hook,
    register_module_parameter_registration_hook,
)
from torchtwin.nn.modules._state import (
    _EXTRA_STATE_KEY_SUFFIX,
    _IncompatibleKeys,
    _InPlaceOnly,
    _WrappedHook,
    load_tensor,
    load_tree,
)
from torchtwin.nn.parameter import Buffer, Parameter, is_lazy
from torchtwin.utils.hooks import RemovableHandle

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = [
    "Module",
    "register_module_backward_hook",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]


# By thread, for compiled calls that run their Python; see _graph/parts.py.
_part_finders: dict[int, Any] = {}
_MEMBER_TABLES = ("_parameters", "_buffers", "_modules")
_HOOK_TABLES = (
    *("_forward_pre_hooks", "_forward_pre_hooks_with_kwargs"),
    *("_forward_hooks", "_forward_hooks_with_kwargs", "_forward_hooks_always_called"),
    *("_backward_pre_hooks", "_backward_hooks"),
    *("_state_dict_pre_hooks", "_state_dict_hooks", "_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
)


def _blank_state() -> dict[str, Any]:
    state: dict[str, Any] = {"training": True, "_parameters": {}, "_buffers": {}, "_modules": {}}
    state.update({name: OrderedDict() for name in _HOOK_TABLES})
    state.update(_non_persistent_buffers_set=set(), _is_full_backward_hook=None)
    return state


def _no_forward(self: Module, *input: Any, **kwargs: Any) -> Any:
    raise NotImplementedError(f"{type(self).__name__} cannot be called: it defines no forward method")


def _addindent(text: str, spaces: int) -> str:
    """Indent every line but the first."""
    return text.replace("\n", "\n" + " " * spaces)


def _dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """A function with state. Parameters, buffers and modules assigned to it become its members.

    Subclasses define `forward`; calling the module runs that between its hooks.
    """

    _version: int = 1
    call_super_init: bool = False
    dump_patches: bool = False
    forward: Callable[..., Any] = _no_forward

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _is_full_backward_hook: bool | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__}() takes no arguments, but got {[*args, *kwargs]}")
        self.__dict__.update(_blank_state())
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__getattr__ is Module.__getattr__ and cls.__getattribute__ is object.__getattribute__:
            torch._find_members_natively(cls)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Older pickles lack some of the tables.
        self.__dict__.update(_blank_state() | state)

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__.copy()
        forward = state.get("forward")
        if isinstance(forward, torch._C.Compiled) and getattr(forward._function, "__self__", None) is self:
            del state["forward"]
        return state

    # Calling

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state = self.__dict__
        try:
            hooked = (
                state["_forward_hooks"]
                or state["_forward_pre_hooks"]
                or state["_backward_hooks"]
                or state["_backward_pre_hooks"]
            )
        except KeyError:
            raise self._not_initialised() from None
        if (
            hooked
            or _global_forward_hooks
            or _global_forward_pre_hooks
            or _global_backward_hooks
            or _global_backward_pre_hooks
        ):
            return _hooks.call_with_hooks(self, args, kwargs)
        if _part_finders and (find := _part_finders.get(_get_ident())) and (part := find(self)):
            return part(*args, **kwargs)
        return self.forward(*args, **kwargs)

    _call_impl = __call__

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Compile `forward` in place, with the options of `torchtwin.compile`. A copy or a pickle is eager again."""
        compiled = torch.compile(getattr(self.forward, "_function", self.forward), *args, **kwargs)
        if isinstance(compiled, torch._C.Compiled):
            self.__dict__["forward"] = compiled

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before forward. A result replaces the arguments."""
        return add_hook(self._forward_pre_hooks, hook, prepend, [(self._forward_pre_hooks_with_kwargs, with_kwargs)])

    def register_forward_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after forward. A result replaces the output."""
        flags = (self._forward_hooks_with_kwargs, with_kwargs), (self._forward_hooks_always_called, always_call)
        return add_hook(self._forward_hooks, hook, prepend, flags)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` before the module's backward. A result replaces `grad_output`."""
        return add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` after the module's backward. A result replaces `grad_input`."""
        self._is_full_backward_hook = _hooks.settle_backward_kind(self._is_full_backward_hook, full=True)
        return add_hook(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """The legacy form of `register_full_backward_hook`, which sees only the module's last op."""
        self._is_full_backward_hook = _hooks.settle_backward_kind(self._is_full_backward_hook, full=False)
        return add_hook(self._backward_hooks, hook)

    # Members

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        for table in _MEMBER_TABLES:
            if name in state.get(table, ()):
                return state[table][name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def __setattr__(self, name: str, value: Any) -> None:
        state = self.__dict__
        is_tensor = isinstance(value, Tensor)
        if is_tensor and isinstance(value, Parameter):
            self._vacate(name, keep="_parameters")
            self.register_parameter(name, value)
        elif name in state.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, Module):
            self._vacate(name, keep="_modules")
            self._modules[name] = _hooks.vet_member(_hooks._global_module_registration_hooks, self, name, value)
        elif name in state.get("_modules", ()):
            self.add_module(name, value)
        elif is_tensor and isinstance(value, Buffer):
            self._assign_buffer(name, value, value.persistent)
        elif name in state.get("_buffers", ()):
            self._assign_buffer(name, value, name not in self._non_persistent_buffers_set)
        else:
            super().__setattr__(name, value)

    def _assign_buffer(self, name: str, value: Any, persistent: bool) -> None:
        if type(self).register_buffer is not Module.register_buffer:
            import inspect

            # An override may be older than the flag.
            if persistent and "persistent" not in inspect.signature(self.register_buffer).parameters:
                return self.register_buffer(name, value)
        self.register_buffer(name, value, persistent)

    def __delattr__(self, name: str) -> None:
        if any(name in self.__dict__[table] for table in _MEMBER_TABLES):
            self._vacate(name)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        names = {*dir(type(self)), *self.__dict__, *self._parameters, *self._buffers, *self._modules}
        return sorted(name for name in names if not name[0].isdigit())

    def _not_initialised(self) -> AttributeError:
        return AttributeError(f"{type(self).__name__}.__init__ must call super().__init__() first")

    def _vacate(self, name: str, keep: str | None = None) -> None:
        """Forget whatever holds this name, but for an entry in the table `keep`, which so keeps its place."""
        state = self.__dict__
        if "_parameters" not in state:
            raise self._not_initialised()
        state.pop(name, None)
        state["_non_persistent_buffers_set"].discard(name)
        for table in _MEMBER_TABLES:
            if table != keep and name in state[table]:
                del state[table][name]

    def _check_member(self, table: str, name: str, value: object, kind: builtins.type) -> None:
        if table not in self.__dict__:
            raise self._not_initialised()
        if not isinstance(name, str):
            raise TypeError(f"a member's name must be a string, but is {name!r}")
        if not name or "." in name:
            raise KeyError(f"a member's name must be non-empty and free of dots, but is {name!r}")
        if name not in self.__dict__[table] and hasattr(self, name):
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"{name!r} must be a {kind.__name__} or None, but got a {type(value).__name__}")

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, or with None reserve its name."""
        self._check_member("_parameters", name, param, Parameter)
        if param is not None:
            if param.grad_fn is not None:
                raise ValueError(f"parameter {name!r} must be a leaf: compute derived values in forward")
            param = _hooks.vet_member(_hooks._global_parameter_registration_hooks, self, name, param)
        self._parameters[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is not trained. Only a persistent buffer goes into the state dict."""
        self._check_member("_buffers", name, tensor, Tensor)
        self._buffers[name] = _hooks.vet_member(_hooks._global_buffer_registration_hooks, self, name, tensor)
        transient = self._non_persistent_buffers_set
        (transient.discard if persistent else transient.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child, or with None reserve its name."""
        self._check_member("_modules", name, module, Module)
        self._modules[name] = _hooks.vet_member(_hooks._global_module_registration_hooks, self, name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """Another name for `add_module`."""
        self.add_module(name, module)

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path; the empty path is this module."""
        found = self
        for name in target.split(".") if target else ():
            found = getattr(found, name)
            if not isinstance(found, Module):
                raise AttributeError(f"{name!r} in {target!r} is a {type(found).__name__}, not a Module")
        return found

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put `module` at a dotted path. With `strict`, it must replace one that is there."""
        if not target or not isinstance(module, Module):
            raise ValueError(f"set_submodule: needs a path and a Module, but got {target!r} and {type(module)}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        path, _, name = target.rpartition(".")
        found = getattr(self.get_submodule(path), name)
        if not isinstance(found, Parameter):
            raise AttributeError(f"{target!r} is a {type(found).__name__}, not a Parameter")
        return found

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if name not in owner._buffers:
            raise AttributeError(f"{type(owner).__name__} has no buffer {name!r}")
        return getattr(owner, name)

    # Walking the tree

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it with their paths, parents first."""
        seen = set() if memo is None else memo
        if self in seen:
            return
        if remove_duplicate:
            seen.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(seen, _dotted(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and all below it, parents first."""
        walk = self.named_modules() if remove_duplicate else self.named_modules(remove_duplicate=False)
        return (module for _, module in walk)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The distinct modules directly below this one, with their names."""
        return self._named_members(lambda module: module._modules.items(), recurse=False)

    def children(self) -> Iterator[Module]:
        """The distinct modules directly below this one."""
        return (child for _, child in self.named_children())

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        # Holding the members keeps their ids from being reused while the caller replaces them.
        seen: dict[int, Any] = {}
        owners = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else [(prefix, self)]
        for path, owner in owners:
            for name, member in get_members_fn(owner):
                if member is not None and not (remove_duplicate and id(member) in seen):
                    seen[id(member)] = member
                    yield _dotted(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their paths. A tied one comes once, under its first path."""
        return self._named_members(lambda module: module._parameters.items(), prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The distinct parameters."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their paths."""
        return self._named_members(lambda module: module._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The distinct buffers."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Any], object]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Training

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and below."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, but is {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, or detach and zero them in place. An undefined gradient stays None."""
        clear_gradients(self.parameters(), set_to_none)

    # Conversion

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for child in self.children() if recurse else ():
            child._apply(fn)
        for name, parameter in self._parameters.items():
            if parameter is not None:
                self._parameters[name] = converted(parameter, fn)
        self._buffers.update({name: fn(buffer) for name, buffer in self._buffers.items() if buffer is not None})
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert members in place, with the arguments of `Tensor.to`. Integer members keep their dtype."""
        target, dtype, copy, memory_format = parse_to(*args, **kwargs)
        device = None if target is None else torch.device(target)
        if copy:
            raise RuntimeError("Module.to: converts in place, so it takes no copy argument")
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(f"Module.to: needs a floating or complex dtype, but got {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            cast = dtype if tensor.is_floating_point() or tensor.is_complex() else None
            if memory_format is not None and tensor.dim() in (4, 5):
                return tensor.to(device=device, dtype=cast, memory_format=memory_format)
            return tensor.to(device=device, dtype=cast)

        return self._apply(convert)

    def to_empty(self, *, device: Device, recurse: bool = True) -> Self:
        """Give every member fresh, unfilled memory on `device`: the way off the meta device."""
        return self._apply(lambda tensor: torch.empty_like(tensor, device=device), recurse)

    def _cast_floats(self, dtype: torch.dtype) -> Self:
        return self._apply(lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor)

    def float(self) -> Self:
        """Cast floating members to float32."""
        return self._cast_floats(torch.float32)

    def double(self) -> Self:
        """Cast floating members to float64."""
        return self._cast_floats(torch.float64)

    def half(self) -> Self:
        """Cast floating members to float16."""
        return self._cast_floats(torch.float16)

    def bfloat16(self) -> Self:
        """Cast floating members to bfloat16."""
        return self._cast_floats(torch.bfloat16)

    def type(self, dst_type: Any) -> Self:
        """Cast every member, integer ones too."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def cpu(self) -> Self:
        """Move members to the CPU."""
        return self._apply(lambda tensor: tensor.cpu())

    def cuda(self, device: Device = None) -> Self:
        """Fails for a module with any tensor, as in PyTorch's CPU build."""
        return self._apply(lambda tensor: tensor.cuda(device))

    def share_memory(self) -> Self:
        """Move members into memory that other processes can map."""
        return self._apply(lambda tensor: tensor.share_memory_())

    # State dicts

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to keep any picklable object in the state dict."""
        raise RuntimeError(f"{type(self).__name__} has no extra state")

    def set_extra_state(self, state: Any) -> None:
        """Receives what `get_extra_state` gave."""
        raise RuntimeError(f"{type(self).__name__} has no extra state")

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before the module's state is gathered."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)` afterwards, to edit the dict in place."""
        return self._register_state_dict_hook(_InPlaceOnly(hook))

    def _register_state_dict_hook(self, hook: Hook) -> RemovableHandle:
        return add_hook(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, ...)` before loading, with the arguments of `_load_from_state_dict`."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(self, hook: Hook, with_module: bool = False) -> RemovableHandle:
        return add_hook(self._load_state_dict_pre_hooks, _WrappedHook(hook, self if with_module else None))

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` after loading, to edit those lists in place."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    def _persistent_tensors(self) -> dict[str, Tensor]:
        members = {**self._parameters, **self._buffers}
        transient = self._non_persistent_buffers_set
        return {name: tensor for name, tensor in members.items() if tensor is not None and name not in transient}

    def _save_to_state_dict(self, destination: StateDict, prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._persistent_tensors().items():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + _EXTRA_STATE_KEY_SUFFIX] = self.get_extra_state()

    def state_dict(self, *args: Any, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> StateDict:
        """Every parameter and persistent buffer by its path, detached but sharing the module's memory."""
        if args:
            warnings.warn("state_dict: pass destination, prefix and keep_vars by name", FutureWarning, stacklevel=2)
            destination, prefix, keep_vars = args + (destination, prefix, keep_vars)[len(args) :]
        if destination is None:
            destination = OrderedDict()
            destination._metadata = OrderedDict()
        metadata = {"version": self._version}
        getattr(destination, "_metadata", {})[prefix[:-1]] = metadata
        for hook in self._state_dict_pre_hooks.values():
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in self._state_dict_hooks.values():
            if (replacement := hook(self, destination, prefix, metadata)) is not None:
                destination = replacement
        return destination

    def _load_from_state_dict(
        self,
        state_dict: StateDict,
        prefix: str,
        local_metadata: StateDict,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own members. Subclasses override it to read older layouts."""
        for hook in self._load_state_dict_pre_hooks.values():
            hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        wanted = list(self._persistent_tensors())
        if type(self).set_extra_state is not Module.set_extra_state:
            wanted.append(_EXTRA_STATE_KEY_SUFFIX)
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name in wanted:
            if (key := prefix + name) not in state_dict:
                missing_keys.extend([key] if strict else [])
            elif name == _EXTRA_STATE_KEY_SUFFIX:
                self.set_extra_state(state_dict[key])
            elif problem := load_tensor(self, name, key, state_dict[key], assign):
                error_msgs.append(problem)
        for key in state_dict if strict else ():
            head, dot, _ = key[len(prefix) :].partition(".")
            if key.startswith(prefix) and head not in (self._modules if dot else wanted):
                unexpected_keys.append(key)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copy the dict's tensors into the members, or with `assign` adopt them. `strict` wants the keys to match."""
        return load_tree(self, state_dict, strict, assign)

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows before the children."""
        return ""

    def _repr_children(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr(), self._repr_children()
        if not children and "\n" not in settings:
            return f"{self._get_name()}({settings})"
        body = "\n".join(["", *([settings] if settings else []), *children])
        return f"{self._get_name()}({_addindent(body, 2)}\n)"
