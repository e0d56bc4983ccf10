"""What every distribution has: shapes, validation and expansion."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import torchtwin as torch
from torchtwin import Size, Tensor

from . import constraints
from .utils import broadcast_all, lazy_property

__all__ = ["Distribution"]


_D = TypeVar("_D", bound="Distribution")
_Shape = Sequence[int]


class Distribution:
    """A batch of probability distributions. A draw has the shape `sample_shape + batch_shape + event_shape`."""

    has_rsample: bool = False
    has_enumerate_support: bool = False
    _validate_args = __debug__

    def __init__(self, batch_shape: _Shape = (), event_shape: _Shape = (), validate_args: bool | None = None) -> None:
        super().__init__()
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Turns the checks of parameters and values on or off, for distributions that do not say."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: needs True or False, but got {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        return self._event_shape

    if TYPE_CHECKING:
        # Subclasses give these as class attributes or as properties.
        arg_constraints: Any
        support: Any
    else:

        @property
        def arg_constraints(self) -> dict[str, constraints.Constraint]:
            """The set that each parameter must lie in."""
            raise self._lacks("arg_constraints")

        @property
        def support(self) -> constraints.Constraint:
            """The set that draws lie in."""
            raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        """Draws that carry no gradient."""
        with torch.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        """Draws that are differentiable in the parameters."""
        raise self._lacks("rsample")

    def sample_n(self, n: int) -> Tensor:
        warnings.warn("sample_n(n) is deprecated: write sample((n,))", FutureWarning, stacklevel=2)
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or mass at `value`."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw no greater than `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile at probability `value`."""
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible draw, along dimension 0. Without `expand`, the batch dimensions have size 1."""
        raise self._lacks("enumerate_support")

    def entropy(self) -> Tensor:
        """The entropy in nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        return self.entropy().exp()

    def expand(self: _D, batch_shape: _Shape, _instance: _D | None = None) -> _D:
        """The same distribution over a larger batch, sharing its parameters' memory.

        A subclass with an `__init__` of its own overrides this, and passes the object to fill as `_instance`.
        """
        if _instance is None:
            init = type(self).__init__
            if init is Distribution.__init__ or init.__module__.rpartition(".")[0] != __package__:
                raise self._lacks("expand")
            _instance = object.__new__(type(self))
        sets = self._parameter_sets()
        for name, value in vars(self).items():
            if name in vars(_instance):
                continue
            if isinstance(value, Distribution):
                value = value.expand((*batch_shape, *value.batch_shape[len(self.batch_shape) :]))
            elif name in sets and isinstance(value, Tensor):
                value = value.expand((*batch_shape, *value.shape[value.dim() - sets[name].event_dim :]))
            vars(_instance)[name] = value
        _instance._batch_shape = Size(batch_shape)
        return _instance

    def __repr__(self) -> str:
        held = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        shown = (f"{k}: {v.shape if isinstance(v, Tensor) and v.numel() != 1 else v}" for k, v in held.items())
        return f"{type(self).__name__}({', '.join(shown)})"

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    def _parameter_sets(self) -> dict[str, Any]:
        """The constraints of the tensors that are stored, which `expand` broadcasts."""
        return self.arg_constraints

    def _init_scalar(self, validate_args: bool | None, **parameters: Tensor | float) -> None:
        """Sets up a distribution over numbers, whose batch is the broadcast of its parameters."""
        tensors = broadcast_all(*parameters.values())
        vars(self).update(zip(parameters, tensors))
        Distribution.__init__(self, tensors[0].shape, (), validate_args)

    def _get_checked_instance(self: _D, cls: type[Distribution], _instance: _D | None = None) -> _D:
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:
            raise self._lacks("expand")
        return object.__new__(type(self))

    def _extended_shape(self, sample_shape: _Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _over_batch(self, values: Tensor, expand: bool) -> Tensor:
        """A list of events, shaped as `enumerate_support` returns it."""
        column = values.view((-1, *(1 for _ in self.batch_shape), *self.event_shape))
        return column.expand(self._extended_shape((-1,))) if expand else column

    def _declared(self, name: str) -> Any:
        try:
            return getattr(self, name)
        except NotImplementedError:
            warnings.warn(
                f"{type(self).__name__} cannot be validated without `{name}`: define it, or pass validate_args=False",
                stacklevel=4,
            )
            return None

    def _validate_parameters(self) -> None:
        for name, allowed in (self._declared("arg_constraints") or {}).items():
            derived = name not in vars(self) and isinstance(getattr(type(self), name, None), lazy_property)
            if not derived and not constraints.is_dependent(allowed):
                self._require(allowed, getattr(self, name), name)

    def _validate_sample(self, value: Tensor) -> None:
        name, whole = type(self).__name__, self._extended_shape()
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: the value must be a tensor, but is a {type(value).__name__}")
        ends_in_event = value.shape[value.dim() - len(self._event_shape) :] == self._event_shape
        if not ends_in_event or any(a != b and 1 not in (a, b) for a, b in zip(value.shape[::-1], whole[::-1])):
            raise ValueError(
                f"{name}: a value of shape {tuple(value.shape)} does not fit "
                f"batch shape {tuple(self._batch_shape)} and event shape {tuple(self._event_shape)}"
            )
        if (support := self._declared("support")) is not None:
            self._require(support, value, "the value")

    def _require(self, allowed: constraints.Constraint, value: Tensor, what: str) -> None:
        if not torch._is_all_true(torch.as_tensor(allowed.check(value))):
            raise ValueError(f"{type(self).__name__}: {what} must lie in {allowed}, but is\n{value}")


def _on_support(method: Callable[[_D, Tensor], Tensor]) -> Callable[..., Tensor]:
    """Makes a method validate its value, where the distribution validates."""

    @functools.wraps(method)
    def checked(self: _D, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return method(self, value)

    return checked
