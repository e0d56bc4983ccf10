"""What a run's figures depend on."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from pathlib import Path

#: With this in its environment, a process gets PyTorch itself even after `torchtwin enable` or under `torchtwin run`.
REAL_PYTORCH = {"TORCHTWIN_DISABLE": "1"}


def describe_cpu() -> str:
    """The processor's name and the number of cores that this process may use."""
    cores = usable_cores()
    return f"{_cpu_name()}, {cores} core{'s' * (cores != 1)}"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cpu_name() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        if platform.system() == "Darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1].strip()
    return platform.processor() or platform.machine()
