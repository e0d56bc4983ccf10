"""Run as a script with a library's name: prints the seconds and the peak bytes that a first model and optimizer take.

It imports next to nothing itself, so that the library pays for all that it needs.
"""

import resource
import sys
import time


def peak_bytes() -> int:
    """The most memory that this process has held."""
    try:
        # On Linux, getrusage would include what the parent held before the exec.
        with open("/proc/self/status") as status:
            return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _start(name: str) -> None:
    began = time.perf_counter()
    __import__(name)
    torch = sys.modules[name]
    model = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10))
    torch.optim.Adam(model.parameters())
    print(time.perf_counter() - began, peak_bytes())


if __name__ == "__main__":
    sys.path[0] = ""  # the user's folder, as for a worker, and not this file's
    _start(sys.argv[1])
