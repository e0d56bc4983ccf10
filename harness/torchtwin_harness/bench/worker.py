"""The process in which one library is timed. Requests and replies are pickles on its standard streams."""

import gc
import importlib
import importlib.metadata
import os
import pickle
import sys
import time
import timeit
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from torchtwin_cases import Adapter, Unsupported

from .agreement import Digest, digest
from .startup import peak_bytes
from .workload import Workload
from .workloads import WORKLOADS


class Stopwatch:
    """Its methods are the requests."""

    def load(self, name: str, threads: int) -> str:
        """Import the library and give its version."""
        self.library = importlib.import_module(name)
        if name != "numpy":  # whose threads are set in the environment
            self.library.set_num_threads(threads)
        return Adapter(self.library).version

    def prepare(self, workload: Workload | str, peer: str = "") -> Digest:
        """Make a workload's inputs, and run it for its result. Those that cannot be pickled are named by id."""
        self._build(workload, peer)
        return digest(eval(self.workload.check or self.workload.expression, self.scope))

    def time(self, calls: int, batches: int) -> float:
        """The seconds for one call, in the best of some batches. The collector stays on, as in a user's program."""
        timer = timeit.Timer(self.workload.expression, gc.enable, globals=self.scope)
        return min(timer.repeat(batches, calls)) / calls

    def memory(self, workload: str) -> tuple[Digest, int]:
        """The result, and how far the peak of resident memory rose after the inputs were made."""
        self._build(workload)
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # brings the peak down to what is resident now
        before = peak_bytes()
        result = eval(self.workload.check or self.workload.expression, self.scope)
        risen = peak_bytes() - before
        return digest(result), risen

    def size(self) -> int:
        """The bytes in the library's folders and in the rest of its distribution."""
        files = {file for folder in getattr(self.library, "__path__", ()) for file in Path(folder).rglob("*")}
        files.add(Path(self.library.__file__ or ""))
        with suppress(importlib.metadata.PackageNotFoundError):
            files.update(Path(str(file.locate())) for file in importlib.metadata.files(self.library.__name__) or ())
        return sum(file.stat().st_size for file in set(map(Path.resolve, files)) if file.is_file())

    def _build(self, workload: Workload | str, peer: str = "") -> None:
        self.scope: dict[str, Any] = {}  # the last workload's memory goes before this one's comes
        self.workload = next(w for w in WORKLOADS if w.id == workload) if isinstance(workload, str) else workload
        ways = (*self.workload.peers, self.workload.itself)
        self.scope = self.workload.scope(self.library, next((way for way in ways if way and way.name == peer), None))


def _settle() -> None:
    """Wait until the library's threads stop spinning, which would take cores from the other side's turn."""
    for _ in range(250):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    stopwatch = Stopwatch()
    with suppress(EOFError):
        while True:
            request, *arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = "ok", getattr(stopwatch, request)(*arguments)
            except Exception as error:
                lacking = isinstance(error, AttributeError | ImportError | NotImplementedError | Unsupported)
                reply = "missing" if lacking else "failed", f"{type(error).__name__}: {error}"
            _settle()
            pickle.dump(reply, replies)
            replies.flush()


if __name__ == "__main__":
    _serve()
