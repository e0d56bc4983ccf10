"""What `mpiexec` starts in place of a process that exists already; see `_adoption`. It is run as a file."""

import json
import os
import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
        line.connect("\0" + sys.argv[1])
        channel = [int(os.environ["PMI_FD"])] if "PMI_FD" in os.environ else []
        socket.send_fds(line, [json.dumps({"relay": dict(os.environ)}).encode()], channel)
        line.recv(1)  # until the process has ended
