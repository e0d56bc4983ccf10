"""Two test hosts: network namespaces that one veth pair joins, with no route to anywhere else."""

import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import pytest


def ip(*words):
    return subprocess.check_output(["ip", *words], text=True)


class Host:
    def __init__(self, name, address):
        self.name, self.address = name, address
        self.enter = ["ip", "netns", "exec", name]

    def python(self, *words, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*self.enter, sys.executable, "-u", *words], text=True, **pipes | options)

    def link(self, state):
        ip("-n", self.name, "link", "set", "wire", state)

    def processes(self):
        return list(map(int, ip("netns", "pids", self.name).split()))

    def kill_all(self):
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@pytest.fixture
def hosts():
    near, far = (Host(f"ranks-{uuid.uuid4().hex[:8]}", f"10.77.0.{number}") for number in (1, 2))
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", near.name], capture_output=True).returncode:
        pytest.skip("needs iproute2, and the right to make network namespaces")
    try:
        ip("netns", "add", far.name)
        ip("-n", near.name, "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", far.name)
        for host in (near, far):
            ip("-n", host.name, "address", "add", f"{host.address}/24", "dev", "wire")
            ip("-n", host.name, "link", "set", "lo", "up")
            host.link("up")
        # The kernel takes up to a second to see the carrier, and UCX passes over an interface without one.
        while not all("state UP" in ip("-n", host.name, "link", "show", "wire") for host in (near, far)):
            time.sleep(0.05)
        yield near, far
    finally:
        for host in (near, far):
            host.kill_all()
            ip("netns", "delete", host.name)
