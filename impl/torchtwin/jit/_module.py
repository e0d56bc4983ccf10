"""A module of a loaded archive."""

from __future__ import annotations

import ast
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torchtwin
from torchtwin import Tensor
from torchtwin.nn import Module

from .._names.gaps import gap
from ..serialization._files import File
from ._codes import dtype_code
from ._interpreter import Instance, has_type
from ._running import Method
from ._source import Class, Program, split_type


class ScriptModule(Module, Instance):
    """What `jit.load` gives: a `Module` whose methods are the archive's. Its parameters are plain leaf tensors."""

    _is_loaded = True  # Traced and frozen modules have no archive's code.
    _runs: dict[str, Callable[..., Any]]  # by method, what calls it on the executor

    def __init__(self) -> None:
        raise gap("building a ScriptModule in Python", "Derive from nn.Module, or use jit.load.")

    @classmethod
    def _empty(cls, program: Program, script_class: Class) -> ScriptModule:
        module = cls.__new__(cls)
        Module.__init__(module)
        Instance.__init__(module, program, script_class)
        vars(module)["_runs"] = {}
        for name in script_class.listed("__forward_pre_hooks__"):
            module.register_forward_pre_hook(functools.partial(_run_hook, name))
        for name in script_class.listed("__forward_hooks__"):
            module.register_forward_hook(functools.partial(_run_hook, name))
        return module

    @property
    def original_name(self) -> str:
        """The name of the Python class that was scripted or traced."""
        return self._class.name.rpartition(".")[2]

    @property
    def code(self) -> str:
        """The source of `forward`."""
        return ast.unparse(self._class.methods["forward"].tree) + "\n"

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._enter("forward", *args, **kwargs)

    def save(self, f: File, _extra_files: dict[str, str | bytes] | None = None) -> None:
        """As `jit.save`."""
        from ._writing import save

        save(self, f, _extra_files)

    def _enter(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Calls a method from Python, through the executor."""
        if method not in self._runs:
            # Without attributes that are tensors, it holds only the code's constants, which nobody else can reach.
            is_frozen = not any(isinstance(value, Tensor | Instance | list | tuple | dict) for value in self._held())
            self._runs[method] = Method(self, functools.partial(self._interpret, method), True, is_frozen)
        return self._runs[method](*args, **kwargs)

    def _held(self) -> Iterator[Any]:
        return (value for table in (*self._tables(), self._values) for value in table.values())

    def _as_archive(self) -> ScriptModule:
        """What `jit.save` writes."""
        return self

    def _interpret(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if method == "forward" and method not in self._class.methods and args:
            # A recurrent layer has one numbered overload for tensors and one for packed sequences.
            for name, overload in self._class.methods.items():
                if name.startswith("forward__") and has_type(args[0], overload.tree.args.args[1].annotation):
                    method = name
                    break
        if method in self._class.methods:
            signature = self._class.methods[method].tree.args
            declared = {parameter.arg: parameter for parameter in (*signature.args[1:], *signature.kwonlyargs)}
            args = (*map(_admit, args, declared.values()), *args[len(declared) :])
            kwargs = {name: _admit(arg, declared[name]) if name in declared else arg for name, arg in kwargs.items()}
        # The code can switch grad mode, which must not outlast the call.
        with torchtwin.set_grad_enabled(torchtwin.is_grad_enabled()):
            return self._run(method, *args, **kwargs)

    def _tables(self) -> tuple[dict[str, Any], ...]:
        return self._parameters, self._modules, self._buffers

    def _read(self, name: str) -> Any:
        for table in self._tables():
            if name in table:
                return table[name]
        return self.training if name == "training" else Instance._read(self, name)

    def _write(self, name: str, value: Any) -> None:
        if value is None:
            for table in self._tables():
                table.pop(name, None)
        if name == "training":
            self.training = bool(value)
        elif isinstance(value, ScriptModule):
            self._modules[name] = value
        elif isinstance(value, Tensor) and name in self._class.listed("__parameters__"):
            self._parameters[name] = value
        elif isinstance(value, Tensor) and name in self._class.listed("__buffers__"):
            self._buffers[name] = value
        else:
            self._values[name] = value

    def __getattr__(self, name: str) -> Any:
        cls = vars(self).get("_class")
        if cls is not None and not name.startswith("__"):
            if name in cls.methods:
                return functools.partial(self._enter, name)
            if name in cls.fields or name in cls.constants:
                return self._read(name)
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        cls = vars(self).get("_class")
        if cls is None or name in vars(self):
            super().__setattr__(name, value)
        elif name in cls.constants:
            raise AttributeError(f"{self.original_name}.{name} is a constant of the archive's code and cannot be set")
        elif name not in cls.fields:
            super().__setattr__(name, value)
        elif isinstance(value, Module) and not has_type(value, cls.fields[name]):
            raise RuntimeError(f"{self.original_name}.{name} can be replaced only by a script module of the same class")
        else:
            self._write(name, _admit(value, ast.arg(name, cls.fields[name])))

    def __deepcopy__(self, memo: dict[int, Any]) -> ScriptModule:
        twin: ScriptModule = object.__new__(type(self))
        memo[id(self)] = twin
        memo[id(self._class)] = self._class
        twin.__dict__.update(copy.deepcopy(vars(self) | {"_runs": {}}, memo))
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        raise RuntimeError("a ScriptModule cannot be pickled; write it with jit.save, or save its state_dict")

    def __iter__(self) -> Iterator[Any]:
        if self.original_name not in ("Sequential", "ModuleList"):
            raise TypeError(f"a scripted {self.original_name} is not iterable")
        return iter(self._modules.values())

    def _get_name(self) -> str:
        return "RecursiveScriptModule"

    def extra_repr(self) -> str:
        return f"original_name={self.original_name}"


RecursiveScriptModule = ScriptModule


def _run_hook(name: str, module: ScriptModule, *args: Any) -> Any:
    return module._run(name, *args)


def _admit(value: Any, parameter: ast.arg) -> Any:
    """A Python value as the type that the code declares for it."""
    converted = _convert(value, parameter.annotation)
    head, _ = split_type(parameter.annotation)
    is_wrong = head in ("Tensor", "int", "float", "bool", "str") and not has_type(converted, parameter.annotation)
    if is_wrong or not isinstance(converted, {"List": list, "Dict": dict, "Tuple": tuple}.get(head, object)):
        raise RuntimeError(f"TorchScript: {parameter.arg!r} must be a {head}, but got a {type(value).__name__}")
    return converted


def _convert(value: Any, annotation: ast.expr | None) -> Any:
    head, inner = split_type(annotation)
    if head == "Optional" and value is not None:
        return _convert(value, inner[0])
    if head == "List" and isinstance(value, list | tuple):
        return [_convert(item, inner[0]) for item in value]
    if head == "Dict" and isinstance(value, dict):
        return {key: _convert(item, inner[1]) for key, item in value.items()}
    if head == "Tuple" and isinstance(value, list | tuple) and len(value) == len(inner):
        return tuple(map(_convert, value, inner))
    if head == "float" and isinstance(value, int | Tensor):
        return float(value)
    if head == "int" and isinstance(value, torchtwin.dtype):
        return dtype_code(value)
    return int(value) if head == "int" and isinstance(value, bool | Tensor) else value
