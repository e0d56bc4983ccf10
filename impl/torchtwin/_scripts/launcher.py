"""`torchtwin run --nproc-per-node N`: has `mpiexec` start the ranks on this host, and sees to it that they all end.

`mpiexec` starts a keeper for each rank, since the implementations differ in what they do when one fails: some wait for
ever, and some exit with 0. A keeper reports its rank's id and status here, and kills the rank if this process is gone.
"""

from __future__ import annotations

import argparse
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from .._core.threads import share_of_cpus
from ..distributed._installation import local_mpiexec

_GRACE = 30.0  # seconds between asking the ranks to end and killing them
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_SEVERAL_HOSTS = "for several hosts, use: mpiexec -hosts A,B -ppn N torchtwin run SCRIPT"


def _ranks(text: str) -> int:
    if text in ("auto", "cpu"):
        return share_of_cpus(1)
    if not text.isdecimal() or not 0 < int(text) <= 1024:
        raise argparse.ArgumentTypeError(f"needs a number from 1 to 1024, auto or cpu, got {text!r}")
    return int(text)


def _parse(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser("torchtwin run", allow_abbrev=False, epilog=_SEVERAL_HOSTS)
    parser.add_argument("--nproc-per-node", "--nproc_per_node", type=_ranks, default=1, metavar="N")
    parser.add_argument("--standalone", action="store_true", help="as it always is")
    parser.add_argument("--nnodes", default="1", help="only 1")
    parser.add_argument("--node-rank", "--node_rank", default="0", help="only 0")
    parser.add_argument("--master-addr", "--master_addr", default="localhost", help="sets MASTER_ADDR")
    parser.add_argument("--master-port", "--master_port", type=int, default=29500, help="sets MASTER_PORT")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module and its arguments")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a script and its arguments")
    options, unknown = parser.parse_known_args(arguments)
    if options.nnodes not in ("1", "1:1") or options.node_rank != "0" or any("rdzv" in word for word in unknown):
        parser.error(f"this starts ranks on one host; {_SEVERAL_HOSTS}")
    if unknown:
        parser.error(f"there is no option {unknown[0]}")
    if not options.module and not options.script:
        parser.error("name a script, or a module after -m")
    if not options.module and not os.path.exists(options.script[0]):
        parser.error(f"there is no file {options.script[0]!r}")
    # The words themselves, since argparse drops a `--` from among them.
    start = arguments.index("-m" if options.module else options.script[0])
    return options, list(arguments[start:])


def launch(arguments: Sequence[str]) -> int:
    options, program = _parse(arguments)
    size = options.nproc_per_node
    variables = {
        "MASTER_ADDR": options.master_addr,
        "MASTER_PORT": str(options.master_port),
        "GROUP_RANK": "0",
        "GROUP_WORLD_SIZE": "1",
        "ROLE_NAME": "default",
        "TORCHELASTIC_RUN_ID": str(uuid.uuid4()),
        "TORCHELASTIC_RESTART_COUNT": "0",
        "TORCHELASTIC_MAX_RESTARTS": "0",
        "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(share_of_cpus(size)),
    }
    # A job that this process is itself a rank of is none of the new ranks' business.
    outer = ("PMI_", "PMIX_", "OMPI_COMM_WORLD", "MPI_LOCAL", "TORCHTWIN_RANK", "SLURM_STEP_NUM_TASKS")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(outer)} | variables
    rank = [sys.executable, "-m", "torchtwin", *program]
    if size == 1:
        variables |= dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), "0")
        os.execve(rank[0], rank, variables | dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), "1"))
    try:
        mpiexec, for_mpi = local_mpiexec(size)
    except RuntimeError as error:
        print(f"torchtwin run: {error}", file=sys.stderr)
        return 2
    with tempfile.TemporaryDirectory(prefix="torchtwin-") as folder, socket.socket(socket.AF_UNIX) as door:
        # mpiexec would take a `:` among the program's arguments for its own, so the keepers get them otherwise.
        variables["TORCHTWIN_KEEPER"] = repr((folder, size, rank))
        here = os.getcwd()
        os.chdir(folder)  # a socket's path is limited to about 100 bytes
        door.bind("door")
        os.chdir(here)
        door.listen(size)
        keeper = [sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "keeper.py")]
        with open(os.path.join(folder, "log"), "w+b") as log:
            return _Job(door, mpiexec + keeper, variables | for_mpi, log).supervise(size)


class _Job:
    def __init__(self, door: socket.socket, command: list[str], variables: dict[str, str], log: IO[bytes]) -> None:
        self.door, self.log, self.status, self.deadline = door, log, 0, float("inf")
        self.lines: dict[socket.socket, tuple[int, int]] = {}  # the rank and the process id behind each keeper
        self.finished: list[socket.socket] = []
        for number in _SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda number, _: self._interrupt(number))
        self.mpiexec = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=variables, start_new_session=True
        )

    def _interrupt(self, number: int) -> None:
        """The first signal is the ranks' to handle. A second one kills them."""
        self._end(128 + number, signal.SIGKILL if self.status else number)

    def _end(self, status: int, number: int) -> None:
        self.status, self.deadline = self.status or status, min(self.deadline, time.monotonic() + _GRACE)
        for _, pid in list(self.lines.values()):
            with suppress(ProcessLookupError):
                os.killpg(pid, number)

    def supervise(self, size: int) -> int:
        try:
            while len(self.finished) < size and self.mpiexec.poll() is None and time.monotonic() < self.deadline:
                for ready in select.select([self.door, *self.lines], [], [], 0.2)[0]:
                    self._admit() if ready is self.door else self._hear(ready)
            if len(self.finished) < size and not self.status:
                self.log.seek(0)
                print(f"torchtwin run: mpiexec failed: {self.log.read().decode(errors='replace')}", file=sys.stderr)
                self.status = 1
        finally:
            self._end(0, signal.SIGKILL)
            for line in [self.door, *self.lines, *self.finished]:
                line.close()
            with suppress(subprocess.TimeoutExpired):
                self.mpiexec.wait(0.2 if self.status else 2)
            self.mpiexec.kill()
            self.mpiexec.wait()
        return self.status

    def _admit(self) -> None:
        line = self.door.accept()[0]
        with suppress(ConnectionError):
            socket.send_fds(line, [b"!"], [0, 1, 2])  # the ranks use this terminal itself
        if words := line.recv(32, socket.MSG_WAITALL).split():
            self.lines[line] = int(words[0]), int(words[1])
            if self.status:
                self._end(0, signal.SIGTERM)

    def _hear(self, line: socket.socket) -> None:
        rank, pid = self.lines.pop(line)
        self.finished.append(line)
        if not (word := line.recv(32, socket.MSG_WAITALL)):  # the keeper itself was killed
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        if (status := int(word or -signal.SIGKILL)) and not self.status:
            how = f"exited with status {status}" if status > 0 else f"was killed: {signal.strsignal(-status)}"
            print(f"torchtwin run: rank {rank} {how}; ending the job", file=sys.stderr)
            self._end(status if status > 0 else 128 - status, signal.SIGTERM)
