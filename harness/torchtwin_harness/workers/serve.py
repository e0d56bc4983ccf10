"""The worker's side: import a library once, then fork a fresh process whenever the harness asks for one.

A crash then costs only a new fork. A library that has started threads cannot be forked, and is served directly.
"""

from __future__ import annotations

import faulthandler
import gc
import importlib
import os
import pickle
import platform
import resource
import select
import signal
import socket
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from torchtwin_cases.runtime.adapter import Adapter
from torchtwin_cases.runtime.interpreter import run

from . import declarations, wire
from .targets import TargetSpec, device_problem, load_adapter, load_object

_OWN_FRAMES = ("torchtwin_", "importlib", "_frozen_importlib", "subprocess", "shlex")
_MOST_DISTINCT = 32  # outcomes of one program's repeats, each of which has to be judged


def main(descriptor: int, spec: dict[str, Any]) -> NoReturn:
    host(descriptor, lambda: load_adapter(TargetSpec(**spec)))


def introduction(adapter: Adapter) -> dict[str, Any]:
    return {
        "version": adapter.version,
        "python": platform.python_version(),
        "script_import": adapter.script_import,
        **declarations.settled(adapter),
        "is_back_end": bool(adapter.device) and adapter.module is sys.modules.get("torch"),
        "timeout": adapter.timeout,
        "remote": adapter.is_remote,
        "native_suffix": getattr(adapter, "native_suffix", ".py"),
        "translates": hasattr(adapter, "native_script"),
        "respells": hasattr(adapter, "respelled"),
        "has_own_conventions": adapter.has_own_conventions,
    }


def host(descriptor: int, load: Callable[[], Adapter]) -> NoReturn:
    control = socket.socket(fileno=descriptor)
    control.set_inheritable(False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    warnings.simplefilter("ignore")
    try:
        adapter = load()
        hello = introduction(adapter)
    except Exception as error:
        _send(control, {"error": f"{type(error).__name__}: {error}", "traceback": _foreign_traceback(error)})
        os._exit(1)
    _send(control, hello)
    # PyTorch imports these at its first backward pass and its first tangent, which would cost every fresh process a
    # second. The latter also compiles ops, and would raise if a planted fault had wrapped one.
    if getattr(sys.modules.get("torch"), "__name__", "") == "torch":
        with suppress(ImportError):
            importlib.import_module("torch.fx.experimental.symbolic_shapes")
            importlib.import_module("torch._decomp.decompositions_for_jvp")
    gc.freeze()  # collections, and counts of live tensors, need not look at what the import made
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        line = socket.socket(fileno=descriptors[0])
        line.set_inheritable(False)
        if not _can_fork():
            threading.Thread(target=_follow_harness, args=[control], daemon=True).start()
            _serve(line, adapter)
        if (child := os.fork()) == 0:
            control.close()
            os.setpgid(0, 0)
            _serve(line, adapter)
        line.close()
        _send(control, _supervise(child, control))
    _end_group()


def _foreign_traceback(error: BaseException) -> str:
    """The traceback from the first frame that is neither the harness's nor the import system's, if there is one."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_OWN_FRAMES):
        frames = frames.tb_next
    is_shown = frames is not None or isinstance(error, SyntaxError)
    return "".join(traceback.format_exception(type(error), error, frames)) if is_shown else ""


def _can_fork() -> bool:
    try:
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


def _follow_harness(control: socket.socket) -> None:
    select.select([control], [], [])  # the harness says no more on it, until it closes
    _end_group()


def _end_group() -> NoReturn:
    """End this process and those that the library has started, since a harness that was killed cannot."""
    os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _supervise(child: int, control: socket.socket) -> int:
    """Wait for the child's exit code. If the harness goes first, take the child along."""
    wake, alarm = socket.socketpair()
    with wake, alarm:
        alarm.setblocking(False)
        signal.set_wakeup_fd(alarm.fileno())
        handler = signal.signal(signal.SIGCHLD, lambda *_: None)
        orphaned = False
        while not orphaned and not (ended := os.waitpid(child, os.WNOHANG))[0]:
            orphaned = control in select.select([wake, control], [], [])[0]
            if not orphaned:
                wake.recv(64)
        signal.signal(signal.SIGCHLD, handler)
        signal.set_wakeup_fd(-1)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    if orphaned:
        _end_group()
    return os.waitstatus_to_exitcode(ended[1])


def _serve(line: socket.socket, adapter: Adapter) -> NoReturn:
    code = 0
    try:
        _send(line, os.getpid())
        with line.makefile("rb") as requests:
            while header := requests.read(wire.HEADER.size):
                kind, *request = pickle.loads(requests.read(wire.HEADER.unpack(header)[0]))
                _REQUESTS[kind](line, adapter, *request)
    except SystemExit as request_to_exit:
        code = request_to_exit.code if isinstance(request_to_exit.code, int) else 0
    except BaseException:
        traceback.print_exc()
        code = 1
    sys.stderr.flush()
    os._exit(code)


def _run(line: socket.socket, adapter: Adapter, programs: list[bytes], limits: list[float]) -> None:
    for program, limit in zip(programs, limits):
        # The timer counts CPU time, so a busy machine makes no timeouts. Its signal ends the process.
        signal.setitimer(signal.ITIMER_PROF, limit)
        modules = len(sys.modules)
        outcome = run(wire.unpack(program), adapter)
        if adapter.device and (problem := device_problem(adapter)):
            # A kernel's error may surface only now, and may spoil every later call. So it ends this process.
            print(f"the device is unusable after this case: {problem}", file=sys.stderr)
            raise SystemExit(1)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if len(sys.modules) > modules:  # the program imported modules; the collector need not look at those either
            gc.freeze()
        line.sendall(wire.frame(wire.pack_outcome(outcome)))


def _repeat(line: socket.socket, adapter: Adapter, packed: bytes, times: int, seconds: float, limit: float) -> None:
    program, deadline = wire.unpack(packed), time.monotonic() + seconds
    distinct: dict[bytes, None] = {}
    last = None
    for _ in range(times):
        signal.setitimer(signal.ITIMER_PROF, limit)
        if (outcome := run(program, adapter)) != last:
            distinct[wire.pack_outcome(last := outcome)] = None
        if time.monotonic() > deadline or len(distinct) == _MOST_DISTINCT:
            break
    signal.setitimer(signal.ITIMER_PROF, 0)
    _send(line, list(distinct))


def _call(line: socket.socket, adapter: Adapter, address: str, args: tuple[Any, ...], with_adapter: bool) -> None:
    try:
        reply = True, pickle.dumps(load_object(address)(*((adapter, *args) if with_adapter else args)), 5)
    except Exception:
        reply = False, traceback.format_exc().encode()
    _send(line, reply)


_REQUESTS: dict[str, Callable[..., None]] = {"run": _run, "repeat": _repeat, "call": _call}


def _send(connection: socket.socket, value: Any) -> None:
    connection.sendall(wire.frame(pickle.dumps(value, 5)))
