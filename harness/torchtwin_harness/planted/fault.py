"""How a fault is declared, and the means to plant one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torchtwin_cases.symptoms import Symptom

Planter = Callable[[Any], None]


@dataclass(frozen=True)
class Fault:
    name: str
    where: str  # matches the SUITE/NAME, or the whole id, under which it has to be found
    symptoms: tuple[Symptom, ...]  # it counts as found only with one of these
    plant: Planter  # patches the `torch` that it is given
    is_flaky: bool = False  # it counts as found only with the status `flaky`
    report: str = ""  # the address of its public report, for one that a port has shipped
    target: str = "torch"  # the target in whose library it is planted

    @property
    def shipped_set(self) -> str | None:
        return self.plant.__module__.rpartition(".")[2] if self.report else None


FAULTS: dict[str, Fault] = {}


def fault(
    where: str, *symptoms: Symptom, flaky: bool = False, report: str = "", target: str = "torch"
) -> Callable[[Planter], Planter]:
    """Add a function to the catalogue under its own name. The symptom is `value` unless others are given."""

    def add(plant: Planter) -> Planter:
        if plant.__name__ in FAULTS:
            raise ValueError(f"two faults are called {plant.__name__}")
        FAULTS[plant.__name__] = Fault(plant.__name__, where, symptoms or ("value",), plant, flaky, report, target)
        return plant

    return add


def instead(owner: Any, name: str, when: Callable[..., Any], wrong: Callable[..., Any]) -> None:
    """Make `owner.name` answer `wrong(real, *args, **kwargs)` where `when(*args, **kwargs)` holds.

    A call that `when` cannot make sense of, such as one with a number in a tensor's place, is left alone.
    """
    real = getattr(owner, name)

    def patched(*args: Any, **kwargs: Any) -> Any:
        try:
            applies = bool(when(*args, **kwargs))
        except (AttributeError, TypeError, IndexError, RuntimeError):
            applies = False
        return wrong(real, *args, **kwargs) if applies else real(*args, **kwargs)

    setattr(owner, name, patched)


def spoil(owner: Any, name: str, when: Callable[..., Any], change: Callable[..., Any]) -> None:
    """Make `owner.name` answer `change(its result, *args, **kwargs)` where `when` holds."""
    instead(owner, name, when, lambda real, *args, **kwargs: change(real(*args, **kwargs), *args, **kwargs))


def spoil_values(owner: Any, name: str, when: Callable[..., Any], change: Callable[..., Any]) -> None:
    """As `spoil`, but only finite values change, so that no graph, stride or special value gives the fault away."""

    def overwritten(result: Any, *args: Any, **kwargs: Any) -> Any:
        right = result.detach()
        wrong = change(right, *args, **kwargs).detach()
        result.data.copy_(wrong.where(wrong.isfinite() & right.isfinite(), right))
        return result

    spoil(owner, name, when, overwritten)


def miscompute(torch: Any, name: str, dtype: Any, where: Callable[..., Any], wrong: Callable[..., Any]) -> None:
    """Make an elementwise op in one dtype answer `wrong(*operands)` at the elements that `where(*operands)` marks."""

    def change(result: Any, *operands: Any) -> Any:
        return result.where(~where(*operands), wrong(*operands))

    spoil(torch, name, lambda *operands: all(operand.dtype == dtype for operand in operands), change)


def spoil_gradient(owner: Any, name: str, when: Callable[..., Any], change: Callable[..., Any]) -> None:
    """Leave the result right, and pass its upstream gradient through `change(gradient, *args, **kwargs)`."""

    def hooked(result: Any, *args: Any, **kwargs: Any) -> Any:
        if result.requires_grad:
            result.register_hook(lambda gradient: change(gradient, *args, **kwargs))
        return result

    spoil(owner, name, when, hooked)


def always(*args: Any, **kwargs: Any) -> bool:
    return True


def as_if_contiguous(tensor: Any) -> Any:
    """What a kernel reads that ignores strides."""
    return tensor.as_strided(tensor.shape, tensor.new_empty(tensor.shape).stride())


def copied(tensor: Any) -> Any:
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)


def last_spoilt(y: Any, *_: Any, **__: Any) -> Any:
    y = y.detach().clone() + (y - y.detach()) if y.requires_grad else y.clone()
    y[(-1,) * y.dim()] += 1
    return y
