"""The older interface of the profiler."""

from __future__ import annotations

from typing import Any

from torchtwin._names.gaps import gap
from torchtwin.profiler import _sessions, record_function
from torchtwin.profiler._events import EventList, FunctionEvent, FunctionEventAvg

__all__ = ["EventList", "FunctionEvent", "emit_nvtx", "profile", "record_function"]


class profile(_sessions.profile):
    """`torch.profiler.profile` without a schedule. With `enabled=False`, entering it gives None."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        use_kineto: bool = False,
        use_cpu: bool = True,
        **options: Any,
    ) -> None:
        is_elsewhere = enabled and (use_cuda or use_device or not use_cpu)
        super().__init__(activities=[_sessions.ProfilerActivity.CUDA] if is_elsewhere else None, **options)
        self.enabled = enabled

    def __enter__(self) -> Any:
        return super().__enter__() if self.enabled else None

    function_events = property(_sessions.profile.events)

    @property
    def self_cpu_time_total(self) -> float:
        return self.events().self_cpu_time_total

    def table(self, *args: Any, **kwargs: Any) -> str:
        return self.events().table(*args, **kwargs)

    def total_average(self) -> FunctionEventAvg:
        return self.events().total_average()

    def __str__(self) -> str:
        return super().__str__() if self._events is None else self.table()


class emit_nvtx:
    """Scripts enter it unconditionally, so it works while it is disabled."""

    def __init__(self, enabled: bool = True, record_shapes: bool = False) -> None:
        if enabled:
            raise gap("autograd.profiler.emit_nvtx")

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass
