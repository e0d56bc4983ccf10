"""Where the time goes: ops, backward nodes and labelled stretches, as a table or a Chrome trace."""

from torchtwin._names.lazy import namespace
from torchtwin.profiler._recording import record_function
from torchtwin.profiler._sessions import (
    ProfilerAction,
    ProfilerActivity,
    kineto_available,
    profile,
    schedule,
    supported_activities,
    tensorboard_trace_handler,
)

__all__ = [
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]
__getattr__, __dir__ = namespace(__name__)
