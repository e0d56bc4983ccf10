"""Seeding the default generator, and keeping its state."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import SupportsInt

from torchtwin._C import Generator, Tensor, default_generator
from torchtwin._names.lazy import namespace

__all__ = ["fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state", "thread_safe_generator"]
__getattr__, __dir__ = namespace(__name__)


def manual_seed(seed: SupportsInt) -> Generator:
    """Restarts the default generator, which then gives what PyTorch's gives from the same seed."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Restarts the default generator from an unpredictable seed, and returns that."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed that the default generator last started from."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's place in its stream, as bytes that PyTorch reads too."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Takes the default generator to a place that `get_rng_state` gave, here or in PyTorch."""
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[object] | None = None,
    enabled: bool = True,
    _caller: str = "fork_rng",
    _devices_kw: str = "devices",
    device_type: str | None = None,
) -> Iterator[None]:
    """Undoes, on leaving, whatever the block drew from the default generator or did to its seed."""
    if not enabled or device_type == "meta":
        yield
        return
    if named := list(devices or ()):
        raise RuntimeError(f"{_caller}: only the CPU has a generator, so {_devices_kw} must be empty, got {named}")
    state = get_rng_state()
    try:
        yield
    finally:
        set_rng_state(state)


def thread_safe_generator() -> Generator | None:
    """The generator that a data loader's worker should draw from. Workers are processes, so it is the default: None."""
    return None
