"""Makes an MPI job of processes on one host that no `mpiexec` started, such as those of `multiprocessing.spawn`.

They meet at a Unix socket of rank 0's. That rank then has `mpiexec` start as many relays, and hands each process the
variables and the descriptor that its relay was given. MPI starts in the process as if it were the relay.
"""

from __future__ import annotations

import errno
import hashlib
import json
import os
import select
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from typing import Any

from torchtwin.distributed import _installation, _job
from torchtwin.distributed._kinds import DistNetworkError, DistStoreError
from torchtwin.distributed._stalls import named

_LAUNCHERS_OWN = ("PMI_", "PMIX_", "OMPI_", "MPI_LOCAL", "HYDRA_", "HYDI_")
_LONGEST_MESSAGE = 1 << 20


def command_for(ranks: int | str) -> str:
    return f"mpiexec -n {ranks} torchtwin run {os.path.basename(sys.argv[0]) or 'SCRIPT'}"


def join(meeting: str, rank: int, size: int, timeout: float) -> None:
    """`meeting` is any text that the processes of one job share."""
    if sys.platform != "linux":
        raise RuntimeError(f"init_process_group: on this system the ranks must come from: {command_for(size)}")
    command = _installation.local_mpiexec(size)
    name = f"torchtwin-{os.getuid()}-{hashlib.sha256(meeting.encode()).hexdigest()[:32]}"
    deadline = time.monotonic() + timeout
    if rank == 0:
        variables, descriptors = _host(name, meeting, size, command, deadline)
    else:
        variables, descriptors = _visit(name, meeting, rank, size, deadline)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    if len(descriptors) > 1:
        variables["PMI_FD"] = str(descriptors[1])
    with _installation.variables_set(variables):
        _job.join("Open MPI" if "OMPI_COMM_WORLD_RANK" in variables else "MPICH", size)


def _socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def is_own(line: socket.socket) -> bool:
    """Whether the other end is a process of this user's. An abstract socket has no permissions."""
    _, user, _ = struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.getuid())


def _receive(line: socket.socket) -> tuple[dict[str, Any], list[int]]:
    message, descriptors, _, _ = socket.recv_fds(line, _LONGEST_MESSAGE, 2)
    return json.loads(message or "{}"), descriptors


def _absent(ranks: list[int], meeting: str, size: int) -> DistStoreError:
    return DistStoreError(
        f"init_process_group: {named(ranks)} did not come to {meeting} on this host. "
        f"Ranks on several hosts must be started by MPI: {command_for(size)}"
    )


def _visit(name: str, meeting: str, rank: int, size: int, deadline: float) -> tuple[dict[str, str], list[int]]:
    with _socket() as line:
        while line.connect_ex("\0" + name):
            if time.monotonic() > deadline:
                raise _absent([0], meeting, size)
            time.sleep(0.01)
        if not is_own(line):
            raise DistNetworkError(f"init_process_group: another user's process answers for {meeting}")
        line.send(json.dumps({"rank": rank, "size": size}).encode())
        try:
            answer, descriptors = _receive(line)  # rank 0 keeps the time from here on
        except ConnectionError:
            answer = {}
    if "variables" not in answer:
        raise DistStoreError(answer.get("error", "init_process_group: rank 0 ended before all ranks had come"))
    return answer["variables"], descriptors


def _host(
    name: str, meeting: str, size: int, command: tuple[list[str], dict[str, str]], deadline: float
) -> tuple[dict[str, str], list[int]]:
    with ExitStack() as held:
        door = held.enter_context(_socket())
        try:
            door.bind("\0" + name)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise DistNetworkError(f"init_process_group: another rank 0 is waiting at {meeting}") from None
        door.listen(size)
        visitors: dict[int, socket.socket] = {}
        try:
            while len(visitors) < size - 1:
                if not (line := _admit(door, deadline - time.monotonic(), held)):
                    raise _absent(sorted(set(range(1, size)) - set(visitors)), meeting, size)
                claim, _ = _receive(line)
                if claim and (claim["size"] != size or claim["rank"] in visitors):
                    visitors[size] = line
                    raise DistStoreError(
                        f"init_process_group: rank {claim['rank']} of {claim['size']} came to {meeting}, "
                        f"where {named(sorted({0, *visitors} - {size}))} of {size} waited"
                    )
                visitors |= {claim["rank"]: line} if claim else {}
            door.close()
            seats = _seats(f"{name}-{os.getpid()}", size, command, held)
        except RuntimeError as error:
            for line in visitors.values():
                line.send(json.dumps({"error": str(error)}).encode(), socket.MSG_NOSIGNAL)
            raise
        for rank, line in visitors.items():
            socket.send_fds(line, [json.dumps({"variables": seats[rank][0]}).encode()], seats[rank][1])
        return seats[0][0], [os.dup(descriptor) for descriptor in seats[0][1]]


def _admit(door: socket.socket, seconds: float, held: ExitStack) -> socket.socket | None:
    while select.select([door], [], [], max(seconds, 0))[0]:
        if is_own(line := held.enter_context(door.accept()[0])):
            return line
        line.close()
    return None


def _seats(
    name: str, size: int, command: tuple[list[str], dict[str, str]], held: ExitStack
) -> dict[int, tuple[dict[str, str], list[int]]]:
    """By rank, a relay's variables and descriptors: the line that keeps it alive, and MPICH's to `mpiexec`."""
    door, output = held.enter_context(_socket()), held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    door.bind("\0" + name)
    door.listen(size)
    words, own = command
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(_LAUNCHERS_OWN)}
    inherited |= {key: value for key, value in os.environ.items() if key.startswith(("OMPI_MCA", "OMPI_ALLOW"))}
    relay = [sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "_relay.py"), name]
    mpiexec = subprocess.Popen(
        words + relay,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        env=inherited | own,
        start_new_session=True,
    )
    threading.Thread(target=mpiexec.wait, daemon=True).start()
    seats: dict[int, tuple[dict[str, str], list[int]]] = {}
    while len(seats) < size:
        if line := _admit(door, 0.1, held):
            message, descriptors = _receive(line)
            for descriptor in descriptors:
                held.callback(os.close, descriptor)
            variables = {key: value for key, value in message["relay"].items() if key.startswith(_LAUNCHERS_OWN)}
            rank = int(variables.get("OMPI_COMM_WORLD_RANK") or variables["PMI_RANK"])
            seats[rank] = own | variables, [line.fileno(), *descriptors]
        elif mpiexec.returncode is not None:
            output.seek(0)
            raise RuntimeError(f"init_process_group: {words[0]} failed: {output.read().decode(errors='replace')}")
    return seats
