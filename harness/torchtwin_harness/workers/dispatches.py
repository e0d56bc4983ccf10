"""Which ATen overloads PyTorch dispatches. This runs in the reference's worker."""

from __future__ import annotations

from typing import Any


def recorded(torch: Any, names: set[str]) -> Any:
    """A context that adds the name of each overload that is called within it."""

    def dispatch(mode: Any, overload: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        names.add(overload.name())
        return overload(*args, **(kwargs or {}))

    return type("Recorder", (torch.utils._python_dispatch.TorchDispatchMode,), {"__torch_dispatch__": dispatch})()


def with_kernels(torch: Any) -> list[str]:
    """The overloads for which the CPU has a kernel of its own, and so a back end needs one."""
    return sorted(
        name for name in torch._C._dispatch_get_registrations_for_dispatch_key("CPU") if name.startswith("aten::")
    )
