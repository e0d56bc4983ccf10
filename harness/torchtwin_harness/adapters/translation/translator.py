"""The adapter that runs a table of spellings."""

from __future__ import annotations

import inspect
from collections import namedtuple
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from torchtwin_cases import Data, Program, TensorValue, Unmapped, Unsupported, run
from torchtwin_cases.observations import Unobserved
from torchtwin_cases.tensors import carrier, is_inexact

from ..facade import DType, Facade, Namespace
from .gradients import Gradients
from .optimizer import Optimizer
from .spellings import ALIASES, OPERATORS, Named, Spellings
from .tensor import Tensor
from .transcript import Code, Transcript, number

# In PyTorch these may give a view of their input.
_VIEWS = """__getitem__ T mT t real imag conj atleast_1d atleast_2d atleast_3d broadcast_tensors broadcast_to chunk
    contiguous diagonal expand flatten moveaxis movedim permute positive ravel reshape split squeeze swapaxes swapdims
    tensor_split to transpose unbind unflatten unfold unsqueeze view bfloat16 bool double float half int long short
    einsum"""


class Operand(Code):
    """A tensor as a spelling sees it: its variable's name, with its shape and dtype."""

    shape: tuple[int, ...]
    ndim: int
    dtype: str


class Translator(Facade):
    """A subclass gives the tables, and the few methods below that return source."""

    unobservable = frozenset(
        ("strides", "requires_grad", "exception_type", "warning", "alias", "aliases", "identity", "identities"),
    ) | {"undefined", "version", "mutation", "leak", "live_tensors", "native_bytes"}
    has_own_conventions = True

    spellings: ClassVar[Spellings]
    #: The source of each place in which the library keeps functions.
    namespaces: ClassVar[tuple[str, ...]] = ()
    #: The library's source for each dtype that it has.
    dtypes: dict[str, str]

    def __init__(self, imports: str, device: str | None) -> None:
        super().__init__(device)
        self.transcript = Transcript(imports)
        self.gradients = Gradients(self)
        self.table = {
            f"nn.functional.{name[2:]}" if name.startswith("F.") else name: spelling
            for names, spelling in (OPERATORS | self.spellings).items()
            for name in names.split()
        }
        self.table |= {alias: self.table[name] for alias, name in ALIASES.items() if name in self.table}
        self._namespaces = {name[:end] for name in self.table for end, mark in enumerate(name) if mark == "."}

    def constant(self, data: Data) -> str:
        """Code for a new tensor."""
        raise NotImplementedError

    def to_numpy(self, variable: str, dtype: str) -> str:
        """Code for a tensor's values, in the carrier of `dtype`."""
        raise NotImplementedError

    def dtype_name(self, dtype: Any) -> str:
        """PyTorch's name for one of the library's dtypes."""
        raise NotImplementedError

    def stopped(self, source: str) -> str:
        """Code for the same tensor, with no gradient through it."""
        raise NotImplementedError

    def product(self, body: str, input: str, upstream: str) -> str:
        """Code for the gradient of `lambda input: body`."""
        raise NotImplementedError

    def holding(self, parameters: Sequence[str]) -> str:
        """Code for the parameters as an optimizer takes them."""
        raise NotImplementedError

    def step(self, optimizer: str, held: str, gradients: Sequence[str]) -> list[str]:
        """Take a step, and give the source of each new parameter."""
        raise NotImplementedError

    @property
    def script_import(self) -> str:
        kind, device = type(self), repr(self.device) if self.device else ""
        return f"from {kind.__module__} import {kind.__name__}; target = {kind.__name__}({device}).module"

    def native_script(self, program: Program) -> str:
        """The lines of the library's own source that a program comes to."""
        run(program, self)
        return self.transcript.script()

    def reset(self) -> None:
        self.transcript.clear()
        self.gradients = Gradients(self)

    def find(self, path: str) -> Any:
        own = {
            "autograd.grad": self.gradients.grad,
            "autograd.backward": self.gradients.backward,
            "no_grad": partial(self.gradients.mode, False),
            "enable_grad": partial(self.gradients.mode, True),
        }
        if path in own:
            return partial(_taking_only_what_it_knows, path, own[path])
        if path.startswith("Tensor."):
            if not hasattr(Tensor, name := path.partition(".")[2]):
                self.method_name(name if name.endswith("__") else name.removesuffix("_"))
            return lambda tensor, *args, **kwargs: getattr(tensor, name)(*args, **kwargs)
        if path in self.table:
            return partial(Optimizer if path.startswith("optim.") else Translator.apply, self, path)
        if path.endswith("_") and path[:-1] in self.table:  # in place
            if path.startswith("nn."):
                return partial(self.apply, path[:-1], inplace=True)
            return self.find(f"Tensor.{path}")
        if path in self._namespaces or path == "autograd":
            return Namespace(self, path)
        raise self._absent(f"torch.{path}")

    def method_name(self, name: str) -> str:
        """The entry of the table that serves a method."""
        if found := next((key for key in (f"Tensor.{name}", name) if key in self.table), None):
            return found
        raise self._absent(f"Tensor.{name}")

    def _absent(self, path: str) -> Unsupported:
        """The library is taken to lack what it has under no such name."""
        name = path.rpartition(".")[2]
        if ".masked." not in path and any(
            hasattr(eval(space, self.transcript.values), name) for space in self.namespaces
        ):
            return Unmapped(f"{path} is not mapped")
        return Unsupported(f"{path} is missing")

    def make(self, data: Data) -> Tensor:
        self._convert(DType(data.dtype))
        tensor = Tensor(self, self.transcript.bind(self.constant(data)))
        tensor.shared = any(size > 1 and not stride for size, stride in zip(data.shape, data.strides or ()))
        return tensor.requires_grad_(data.requires_grad)

    def read(self, tensor: Any, values: bool = True) -> TensorValue:
        native = self.transcript.values[tensor.variable]
        dtype = self.dtype_name(native.dtype)
        data = None
        if values:
            data = np.asarray(self.transcript.show(self.to_numpy(tensor.variable, dtype)), carrier(dtype)).tobytes()
        return TensorValue(dtype, tuple(native.shape), data)

    def detached(self, variable: str) -> Code:
        return self.transcript.bind(self.stopped(variable))

    def apply(self, name: str, /, *args: Any, out: Any = None, requires_grad: bool = False, **kwargs: Any) -> Any:
        """Call the library's counterpart of a function."""
        if inplace := kwargs.pop("inplace", False) if name.startswith("nn.") else False:
            out = args[0]
        inputs = list(_tensors((args, list(kwargs.values()))))
        differentiable = any(tensor.requires_grad for tensor in inputs)
        if out is not None and not inplace and differentiable and self.gradients.enabled:
            raise Unsupported("the library has no out= to refuse a gradient through")
        spelling = self.spell(name, args, kwargs)
        source = spelling.source if isinstance(spelling, Named) else spelling
        tracked = differentiable and self.gradients.enabled
        result = self._wrap(self.transcript.bind(source, tracked), tracked, stop=differentiable and not tracked)
        if isinstance(spelling, Named):
            result = namedtuple("Result", spelling.fields)(*result)
        if name.removeprefix("Tensor.") in _VIEWS.split():
            for tensor in (*inputs, *_tensors(result)):
                tensor.shared = True
        if out is None:
            return result.requires_grad_() if requires_grad else result
        if isinstance(out, Tensor):
            return out.become(result, resizable=not inplace and not out.numel())
        parts = [place.become(part, resizable=not place.numel()) for place, part in zip(out, result)]
        return type(result)(*parts) if isinstance(spelling, Named) else tuple(parts)

    def spell(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        # These say where and how PyTorch keeps a tensor, which is not compared.
        asked = {key: self._convert(value) for key, value in kwargs.items() if (key, str(value)) != ("device", "cpu")}
        converted = self._convert(tuple(args))
        try:
            spelling = self.table[name](*converted, **asked)
        except (TypeError, AttributeError, LookupError, ValueError):
            spelling = None
        if spelling is None:
            keywords = f", with {', '.join(asked)}" if asked else ""
            raise Unmapped(f"{name} has no spelling for these arguments{keywords}")
        return spelling

    def _convert(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            operand = Operand(value.variable)
            operand.shape, operand.ndim, operand.dtype = value.shape, value.ndim, value.dtype.name
            return operand
        if isinstance(value, DType):
            if value.name not in self.dtypes:
                raise Unsupported(f"the dtype {value.name} is missing")
            return Code(self.dtypes[value.name])
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(self._convert, value))
        if isinstance(value, complex) or (isinstance(value, float) and value != value):
            return Code(number(value))
        if value is None or value is ... or isinstance(value, int | float | str | slice):
            return value
        raise Unmapped(f"a {type(value).__name__} has no spelling")

    def _wrap(self, variable: Code, tracked: bool, stop: bool) -> Any:
        value = self.transcript.values[variable]
        if isinstance(value, list | tuple):
            items = (self.transcript.bind(f"{variable}[{index}]", tracked) for index in range(len(value)))
            return tuple(self._wrap(item, tracked, stop) for item in items)
        if value is NotImplemented:  # a part of the result that the library does not give
            return Unobserved()
        if not hasattr(value, "dtype"):
            return self.transcript.show(variable)
        inexact = is_inexact(self.dtype_name(value.dtype))
        return Tensor(self, self.detached(variable) if stop and inexact else variable, tracked and inexact)


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _taking_only_what_it_knows(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        raise Unmapped(f"{name} has no spelling for these arguments") from None
    return function(*args, **kwargs)
