"""Tests of a worker against the protocol, in the order in which to write one. `torchtwin targets --test` runs them.

Each asks only what any library with PyTorch's API does, so that a wrong answer points at the worker.
"""

from __future__ import annotations

import io
import signal
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from torchtwin_cases import Data, Unsupported
from torchtwin_cases.layouts import relaid
from torchtwin_cases.tensors import DTYPES

from .adapter import Command

State = Literal["ok", "missing", "wrong"]

_SECONDS = 60
_ROWS = [[1.0, -2.0, 3.0], [-4.0, 5.0, 6.5]]


@dataclass(frozen=True)
class Test:
    name: str
    needed_for: str
    run: Callable[[Command, Any], None]  # of the adapter, and of its stand-in for `torch`


TESTS: dict[str, Test] = {}


class _Wrong(Exception):
    pass


def attempt(adapter: Command, name: str) -> tuple[State, str]:
    """Run one test, in a process that a worker which hangs may take along."""
    signal.alarm(_SECONDS)
    try:
        adapter.reset()
        TESTS[name].run(adapter, adapter.module)
    except Unsupported as lack:
        return "missing", str(lack)
    except Exception as error:
        return "wrong", str(error) if isinstance(error, _Wrong) else f"it answered {type(error).__name__}: {error}"
    finally:
        signal.alarm(0)
    return "ok", ""


def _test(name: str, needed_for: str) -> Callable[[Callable[[Command, Any], None]], None]:
    return lambda run: TESTS.update({name: Test(name, needed_for, run)})


def _expect(what: str, actual: Any, expected: Any = True) -> None:
    if actual != expected:
        raise _Wrong(what if expected is True else f"{what} is {actual!r}, and should be {expected!r}")


def _expect_refusal(what: str, call: Callable[[], Any], unsupported: bool = False) -> None:
    try:
        call()
    except Unsupported:
        if unsupported:
            return
        raise
    except Exception:
        if not unsupported:
            return
    raise _Wrong(f"{what} should be answered with `{'unsupported' if unsupported else 'error'}`")


@_test("make, read", "everything")
def _(adapter: Command, torch: Any) -> None:
    for values in (_ROWS, 2.5, []):
        x = torch.tensor(values)
        _expect("a tensor that is read back", (x.dtype.name, x.tolist()), ("float32", values))


@_test("unsupported", "everything")
def _(adapter: Command, torch: Any) -> None:
    _expect_refusal("an unknown request", lambda: adapter.ask("no_such_request"), unsupported=True)
    _expect_refusal("an unknown name", lambda: torch.no_such_name, unsupported=True)
    _expect_refusal("an unknown attribute", lambda: torch.tensor(_ROWS).no_such_name, unsupported=True)


@_test("lookup, call", "ops")
def _(adapter: Command, torch: Any) -> None:
    _expect("abs(x)", torch.abs(torch.tensor([-1.5, 2.0])).tolist(), [1.5, 2.0])


@_test("get, method", "ops")
def _(adapter: Command, torch: Any) -> None:
    _expect("x.abs()", torch.tensor([-1.5, 2.0]).abs().tolist(), [1.5, 2.0])


@_test("operators", "ops, grad, zero_grad, optimizers")
def _(adapter: Command, torch: Any) -> None:
    x = torch.tensor(_ROWS)
    _expect("x[1, 1:] * 2 + 0.5", (x[1, 1:] * 2 + 0.5).tolist(), [10.5, 13.5])
    _expect("(1.0 - x)[0]", (1.0 - x)[0].tolist(), [0.0, 3.0, -2.0])
    _expect("x[[1, 1]]", adapter.operate("getitem", [x, [1, 1]]).tolist(), [_ROWS[1]] * 2)


@_test("error", "ops")
def _(adapter: Command, torch: Any) -> None:
    _expect_refusal("a sum of shapes that do not fit", lambda: torch.tensor(_ROWS) + torch.tensor([1.0, 2.0]))


@_test("every dtype", "ops")
def _(adapter: Command, torch: Any) -> None:
    for dtype in DTYPES:
        data = Data.of(np.array([1, 0, 100]) * (1 - 2j if "complex" in dtype else 1), dtype)
        found = adapter.read(adapter.make(data))
        _expect(f"a tensor of {dtype}", (found.dtype, found.array().tolist()), (dtype, data.array().tolist()))


@_test("strides", "layouts, in ops and grad")
def _(adapter: Command, torch: Any) -> None:
    if "strides" in adapter.unobservable:
        raise Unsupported("the worker lists them as unobservable")
    for layout in ("transposed", "offset"):
        found = adapter.read(adapter.make(data := relaid(Data.of(_ROWS), layout)))
        _expect(f"a {layout} tensor", (found.strides, found.array().tolist()), (data.strides, _ROWS))


@_test("backward, set", "gradients of ops, grad, zero_grad")
def _(adapter: Command, torch: Any) -> None:
    x = torch.tensor([1.0, -2.0], requires_grad=True)
    _expect("an undefined gradient should be null", x.grad is None)
    x.grad = torch.tensor([10.0, 10.0])
    (x * x).sum().backward()
    _expect("an accumulated gradient", x.grad.tolist(), [12.0, 6.0])
    with torch.no_grad():
        _expect("requires_grad under no_grad", adapter.read(x * x).requires_grad or False, False)
    x.grad = None
    _expect("a gradient that was set to null should be null", x.grad is None)


@_test("objects", "zero_grad, optimizers")
def _(adapter: Command, torch: Any) -> None:
    net, p = torch.nn.Module(), torch.nn.Parameter(torch.tensor([1.0]))
    net.weight = p
    p.grad = torch.tensor([0.5])
    torch.optim.SGD(net.parameters(), lr=0.5).step()
    _expect("a parameter after a step", net.weight.tolist(), [0.75])


@_test("delete", "grad, zero_grad")
def _(adapter: Command, torch: Any) -> None:
    adapter.require("delete")
    x = torch.tensor([1.0], requires_grad=True)
    x.grad = torch.tensor([0.5])
    del x.grad
    _expect("a deleted gradient should be null", x.grad is None)


@_test("callbacks", "closures and hooks, in optimizers, lifetimes and grad")
def _(adapter: Command, torch: Any) -> None:
    adapter.require("callbacks")
    p = torch.tensor([1.0], requires_grad=True)
    optimizer = torch.optim.SGD([p], lr=0.25)

    def closure() -> Any:
        (loss := (p * p).sum()).backward()
        return loss

    _expect("what a step returns", optimizer.step(closure).tolist(), 1.0)
    _expect("a parameter after a step", p.tolist(), [0.5])
    _expect_refusal("a step whose closure fails", lambda: optimizer.step(lambda: 1 / 0))


@_test("collector", "lifetimes")
def _(adapter: Command, torch: Any) -> None:
    for name in ("gc.disable", "gc.collect", "gc.enable"):
        adapter.host(name)()


def _growth(adapter: Command, count: Callable[[], int], data: Data) -> tuple[int, int]:
    """While eight more tensors are held, and once they are released."""
    adapter.make(data)
    adapter.host("gc.disable")()
    before = count()
    held = [adapter.make(data) for _ in range(8)]
    during = count()
    held.clear()
    return during - before, count() - before


@_test("native_bytes", "lifetimes")
def _(adapter: Command, torch: Any) -> None:
    adapter.require("native_bytes")
    # A library may keep freed blocks, and map large ones without malloc.
    growth, _ = _growth(adapter, adapter.count_bytes, Data.of(np.ones(2**16), "float32"))
    _expect(f"2 MB of tensors should add about as much, and added {growth:,} bytes", 2**20 < growth < 2**23)


@_test("live_tensors", "lifetimes")
def _(adapter: Command, torch: Any) -> None:
    adapter.require("live_tensors")
    growth = _growth(adapter, adapter.count_tensors, Data.of([1.0]))
    _expect("the growth with 8 tensors, and after their release,", growth, (8, 0))


@_test("memory", "shared memory, in ops, grad and zero_grad")
def _(adapter: Command, torch: Any) -> None:
    adapter.require("memory")
    x, other = torch.tensor(_ROWS), torch.tensor(_ROWS)
    _expect("a view should have its base's number", adapter.memory(x[1]) == adapter.memory(x))
    _expect("two tensors should have two numbers", adapter.memory(x) != adapter.memory(other))
    _expect("an empty tensor should have null", adapter.memory(torch.tensor([])) is None)


@_test("version", "counts of writes, in ops, grad and optimizers")
def _(adapter: Command, torch: Any) -> None:
    adapter.require("version")
    before = adapter.version_of(x := torch.tensor(_ROWS))
    x.mul_(2)
    _expect("a write should raise `_version`", adapter.version_of(x) > before)


@_test("weak", "when tensors are freed, in grad")
def _(adapter: Command, torch: Any) -> None:
    reference = adapter.host("weakref.ref")(x := torch.tensor(_ROWS))
    _expect("a weak reference should give its tensor's number", reference() is x)
    del x
    _expect("a weak reference to a released tensor should give null", reference() is None)


@_test("bytes", "files, and script modules in zero_grad")
def _(adapter: Command, torch: Any) -> None:
    adapter.require("bytes")
    _expect_refusal("jit.load of a file that is no archive", lambda: torch.jit.load(io.BytesIO(b"no archive")))


@_test("written", "checkpoints, in files")
def _(adapter: Command, torch: Any) -> None:
    torch.save(torch.tensor(_ROWS), file := io.BytesIO())
    _expect("a tensor that is saved and loaded", torch.load(io.BytesIO(file.getvalue())).tolist(), _ROWS)


@_test("sparse", "sparse gradients, in grad, zero_grad and optimizers")
def _(adapter: Command, torch: Any) -> None:
    found = adapter.read(torch.sparse_coo_tensor(torch.tensor([[1]]), torch.tensor([2.0]), [3]))
    _expect("a sparse tensor", (found.layout, found.array().tolist()), ("sparse_coo", [0.0, 2.0, 0.0]))


@_test("warnings", "warnings, in grad and optimizers")
def _(adapter: Command, torch: Any) -> None:
    adapter.require("warnings")
    result = torch.tensor([1.0], requires_grad=True) * 2
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        _expect("the gradient of a result should be null", result.grad is None)
    _expect("the warnings on reading it", [warning.category for warning in given], [UserWarning])


@_test("describe", "state, in optimizers, zero_grad and files")
def _(adapter: Command, torch: Any) -> None:
    if "state" in adapter.unobservable:
        raise Unsupported("the worker lists `state` as unobservable")
    groups = torch.optim.SGD([torch.tensor([1.0], requires_grad=True)], lr=0.5).state_dict()["param_groups"]
    _expect("the rate in a state dict", adapter.contents(groups)[0]["lr"], 0.5)


@_test("python, tuples", "subclasses, copies and pickles; only for a library in Python")
def _(adapter: Command, torch: Any) -> None:
    adapter.require("python")
    adapter.require("tuples")
    _expect("the repr of a tuple and a list", adapter.host("repr")((1, [2.0])), "(1, [2.0])")
