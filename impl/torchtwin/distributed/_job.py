"""This process as a rank of an MPI job: how it joins, and how it leaves."""

from __future__ import annotations

import atexit
import importlib
import io
import multiprocessing.util
import os
import socket
import sys
import time
from contextlib import redirect_stderr, suppress
from types import TracebackType
from typing import Any

from torchtwin._core.placement import JOINED, Placement
from torchtwin.distributed import _installation, _progress
from torchtwin.distributed._peers import Peers
from torchtwin.distributed._stalls import GONE, Notice, named

_LAST_WORDS = 2.0  # seconds for which a rank that cannot finalize tries to tell the others so

_exit_status = 0


def torchrun_variables(place: Placement) -> dict[str, str]:
    """Those that follow from a rank's place alone."""
    numbers = {
        "RANK": place.rank,
        "WORLD_SIZE": place.size,
        "LOCAL_RANK": place.local_rank,
        "LOCAL_WORLD_SIZE": place.local_size,
        "ROLE_RANK": place.rank,
        "ROLE_WORLD_SIZE": place.size,
    }
    return {name: str(number) for name, number in numbers.items()}


def join_launched(place: Placement) -> None:
    """Joins the job that a launcher has started, and sets whichever of `torchrun`'s variables are missing."""
    peers = join(place.launcher, place.size)
    hosts = peers.comm.allgather(socket.gethostname())
    here, distinct = hosts[place.rank], list(dict.fromkeys(hosts))
    place.local_rank, place.local_size = hosts[: place.rank].count(here), hosts.count(here)
    variables = torchrun_variables(place) | {
        "GROUP_RANK": str(distinct.index(here)),
        "GROUP_WORLD_SIZE": str(len(distinct)),
        "MASTER_ADDR": hosts[0] if len(distinct) > 1 else "localhost",
        "MASTER_PORT": "29500",
    }
    os.environ.update({name: value for name, value in variables.items() if name not in os.environ})


def join(launcher: str, size: int) -> Peers:
    """Starts MPI, which blocks until all ranks have."""
    mpi = _installation.load(launcher)
    is_ours = not mpi.Is_initialized()
    if is_ours:
        waiting = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "OMPI_MCA_mpi_yield_when_idle": "1"}
        with _installation.variables_set({name: value for name, value in waiting.items() if name not in os.environ}):
            mpi.Init_thread(mpi.THREAD_MULTIPLE)
    if mpi.COMM_WORLD.size != size:
        advice = "give srun --mpi=pmi2, or --mpi=pmix for Open MPI" if launcher == "Slurm" else "use its own mpiexec"
        raise RuntimeError(
            f"{size} ranks were started, but {mpi.get_vendor()[0]} sees {mpi.COMM_WORLD.size}: {advice}, "
            "or name the launcher's MPI library in MPI4PY_LIBMPI"
        )
    peers = _progress.peers = Peers(mpi)
    _unlink_shared_memory()
    os.environ[JOINED] = str(os.getpid())
    if multiprocessing.parent_process() is None:
        atexit.register(_leave, is_ours)
    else:  # a forked one runs no exit handlers but these
        multiprocessing.util.Finalize(None, _leave, [is_ours], exitpriority=-100)
    _label_tracebacks(peers.rank)
    return peers


def _unlink_shared_memory() -> None:
    """All ranks have mapped MPICH's files by now. It removes them as it is finalized, which a failed job never does."""
    with suppress(OSError), open("/proc/self/maps") as maps:
        paths = {line.split()[-1] for line in maps if " /dev/shm/mpich_shm_" in line and "(deleted)" not in line}
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(path)


def _label_tracebacks(rank: int) -> None:
    hook = sys.excepthook

    def labelled(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> Any:
        with redirect_stderr(io.StringIO()) as text:
            hook(kind, error, frames)
        sys.stderr.write("".join(f"[rank{rank}]: {line}\n" for line in text.getvalue().splitlines()))
        sys.stderr.flush()

    sys.excepthook = labelled


def note_exit(code: object) -> None:
    """Takes what `sys.exit` was given, which an exit handler cannot see."""
    global _exit_status
    _exit_status = code if isinstance(code, int) else int(code is not None)


def _leave(is_ours: bool) -> None:
    """A rank that failed goes at once, so that its error is the one that ends the job. Others wait for each other."""
    peers = _progress.peers
    if peers is None or peers.mpi.Is_finalized():
        _progress.halt()
        return
    error = sys.exc_info()[1] or getattr(sys, "last_value", None)
    is_failure = _exit_status or (error is not None and not (isinstance(error, SystemExit) and not error.code))
    try:
        can_finalize = not is_failure and _wait_for_others(peers)
    finally:
        _progress.halt()
    if can_finalize and is_ours:
        peers.mpi.Finalize()
    elif not can_finalize and (peers.spans_hosts or not is_ours):
        # It aborts once Python has ended. Otherwise `mpiexec` would wait to hear from a host that is cut off, and in a
        # program that started MPI itself, mpi4py would finalize and wait for ever.
        importlib.import_module("mpi4py.run").set_abort_status(_exit_status or 1)


def _wait_for_others(peers: Peers) -> bool:
    """Tells them that this rank has ended, and returns whether all will finalize."""
    is_sound, started = not _progress.abandoned, time.monotonic()
    with _progress.lock:
        peers.tell(Notice("ended", dict(peers.counts), finalizes=is_sound))
    while True:
        _progress.advance()
        waited = time.monotonic() - started
        with _progress.lock:
            peers.listen()
            peers.find_the_dead()
            gone = [notice for notice in peers.notices.values() if notice.state in GONE]
            has_told_all = peers.has_told_all()
        will_finalize = is_sound and all(notice.finalizes for notice in gone)
        # Leaving early without finalizing would have `mpiexec` kill ranks that still have work of their own.
        have_all_gone = len(gone) == peers.size - 1
        if lost := [rank for rank, notice in peers.notices.items() if notice.state == "cut off"]:
            print(f"rank {peers.rank} has finished, but {named(lost)} {GONE['cut off']}", file=sys.stderr)
            return False
        if (have_all_gone and has_told_all) or ((have_all_gone or not is_sound) and waited > _LAST_WORDS):
            return will_finalize
        time.sleep(min(0.001 + waited / 8, 0.1))
