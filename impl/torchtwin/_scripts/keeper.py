"""Stands between `mpiexec` and one rank; see `launcher`. It is run as a file, and needs only the standard library."""

import ast
import os
import signal
import socket
import subprocess
import threading
from contextlib import suppress


def _kill(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def _keep() -> None:
    folder, size, command = ast.literal_eval(os.environ.pop("TORCHTWIN_KEEPER"))
    rank = os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"]
    variables = os.environ | dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), rank)
    variables |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), str(size))
    home, line = os.getcwd(), socket.socket(socket.AF_UNIX)
    os.chdir(folder)
    line.connect("door")
    streams = socket.recv_fds(line, 1, 3)[1]
    if not streams:
        return
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    # The rank inherits the descriptor through which MPI reaches mpiexec.
    child = subprocess.Popen(command, cwd=home, env=variables, close_fds=False, start_new_session=True)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT):  # from mpiexec, once another rank has failed
        signal.signal(number, signal.SIG_IGN)

    def report() -> None:
        status = child.wait()
        _kill(child.pid)  # what the rank started and left
        with suppress(OSError):
            line.sendall(f"{status:32}".encode())

    try:
        line.sendall(f"{rank:16}{child.pid:16}".encode())
        threading.Thread(target=report, daemon=True).start()
        line.recv(1)  # until the launcher closes it, or dies
    finally:
        if child.returncode is None:
            _kill(child.pid)


if __name__ == "__main__":
    with suppress(ConnectionError, FileNotFoundError):
        _keep()
