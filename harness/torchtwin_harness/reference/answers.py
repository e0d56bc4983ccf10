"""PyTorch's answers, from the cache where they can be. PyTorch is imported only on a miss, and never here."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import pickle
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache as memoized
from functools import cached_property
from pathlib import Path
from typing import Any

from torchtwin_cases.observations import Outcome
from torchtwin_cases.suite import Case

from ..errors import CannotRun
from ..workers import wire
from ..workers.targets import TargetSpec
from ..workers.worker import Worker
from . import cache

# One thread, so that the order of its sums does not depend on the machine's cores.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# The GNU C library's checking allocator ends a process that wrote past a block. Such a case is then invalid, where it
# would otherwise pass by luck and spoil a later one. Other systems ignore this.
_CHECKED_HEAP = {"LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_CHECK_": "3"}
# What makes PyTorch and the libraries in it take the kernels of older x86 processors. Arm heeds only the last setting.
_OTHER_CPUS = {
    "avx2": {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"},
    "sse": {"ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_ENABLE_INSTRUCTIONS": "SSE4_2", "ATEN_CPU_CAPABILITY": "default"},
}
_INTERPRETER = (
    *(f"torchtwin_cases.{name}" for name in ("observations", "program", "tensors")),
    *(f"torchtwin_cases.runtime.{name}" for name in ("adapter", "allocator", "interpreter", "probes", "survey")),
)
# A short `--timeout` is meant for the target. Given to PyTorch, it would turn the slower cases invalid.
_LEAST_TIMEOUT = 10.0
_OWN_CRASH = re.compile(r"killed by SIG(ABRT|BUS|FPE|ILL|SEGV)")
_TRIMS = 20  # for each time that the cache is filled anew


class Reference:
    def __init__(self, python: str | None, timeout: float, run_key: str, use_cache: bool = True) -> None:
        spec = TargetSpec("torch", python)
        self._worker = Worker(spec, max(timeout, _LEAST_TIMEOUT), _ONE_THREAD | _CHECKED_HEAP)
        # Importing the test databases changes PyTorch's global settings, so the oracle has a process of its own.
        self._oracle = Worker(spec, timeout, _ONE_THREAD)
        self._other_cpus = {
            name: Worker(spec, self._worker.timeout, _ONE_THREAD | environment)
            for name, environment in _OTHER_CPUS.items()
            if name != "avx2" or "avx512" in _processor()
        }
        self._run_key, self._use_cache = run_key, use_cache
        self._known: dict[str, bytes] = {}
        self._used: dict[str, bytes] = {}
        self._missed = False
        self._fresh = True
        self._tables: dict[str, Any] = {}
        self._size_limit, self._stored_bytes = cache.size_limit(), 0

    def close(self) -> None:
        for worker in (self._worker, self._oracle, *self._other_cpus.values()):
            worker.close()
        self._trim(0)

    @cached_property
    def version(self) -> str:
        if self._worker.spec.python:
            return str(self._worker.info["version"])
        for found in importlib.metadata.distributions(name="torch"):
            if "torchtwin" not in str(found.metadata["Summary"]):
                return found.version
        raise CannotRun("PyTorch is not installed; run `torchtwin disable`, and install any from 2.9 on")

    @property
    def python(self) -> str:
        return str(self._worker.info["python"]) if self._worker.spec.python else platform.python_version()

    def oracle(self, address: str, *args: Any) -> Any:
        """See `Context.oracle`. A call without arguments gives a table that many ids read, so it stays in memory."""
        if args:
            return self._ask_oracle(address, args)
        if address not in self._tables:
            self._tables[address] = self._ask_oracle(address, ())
        return self._tables[address]

    def _ask_oracle(self, address: str, args: tuple[Any, ...]) -> Any:
        module = address.partition(":")[0]
        source = _source_digest(module, "torchtwin_oracle.capture")
        path = cache.folder() / "oracle" / self.version / f"{module}-{source}" / cache.digest(address, repr(args))
        if (payload := cache.read(path)) is None:
            payload = self._oracle.call(address, *args)
            self._store(path, payload)
        return pickle.loads(payload)

    def _store(self, path: Path, payload: bytes) -> None:
        cache.write(path, payload)
        self._stored_bytes += len(payload)
        self._trim(self._size_limit // _TRIMS)

    def _trim(self, after_bytes: int) -> None:
        if self._stored_bytes > after_bytes:
            cache.trim(self._size_limit, (str(self._results), str(cache.folder() / "oracle" / self.version)))
            self._stored_bytes = 0

    @contextmanager
    def remembering(self, id: str) -> Iterator[None]:
        """Answer from the cached results of one id, and add to them."""
        path = self._results / cache.digest(id)
        stored = cache.read(path) if self._use_cache else None
        self._known, self._used, self._missed = _lasting(pickle.loads(stored)) if stored else {}, {}, False
        self._fresh = False
        yield
        if self._missed and self._use_cache:
            # What this run did not ask for may serve the next, such as the steps of shrinking another finding.
            spare = [item for item in self._known.items() if item[0] not in self._used and len(item[1]) < 20_000]
            self._store(path, pickle.dumps(_lasting(dict(spare[-1000:]) | self._used), 5))

    def margins(self, case: Case) -> None:
        """None are recorded, since the judge can ask for any rerun."""

    def on_other_cpus(self, case: Case) -> Iterator[Outcome]:
        program = wire.pack(case.reference or case.program)
        for name, worker in self._other_cpus.items():
            if (key := cache.digest(name, program)) not in self._known:
                self._missed, [self._known[key]] = True, worker.run_packed([program], [case.timeout])
            self._used[key] = self._known[key]
            yield wire.unpack_outcome(self._known[key])

    def restart(self) -> None:
        if not self._fresh:
            self._worker.refresh()
        self._fresh = True

    def run_packed(self, programs: Sequence[bytes], timeouts: Sequence[float | None] | None = None) -> list[bytes]:
        keys = [cache.digest(program) for program in programs]
        new = [index for index, key in enumerate(keys) if key not in self._known]
        if new:
            self._missed = True
            limits = [timeouts[index] for index in new] if timeouts else None
            answers = self._worker.run_packed([programs[index] for index in new], limits)
            for position, (index, answer) in enumerate(zip(new, answers)):
                if not wire.is_done(answer) and wire.unpack_outcome(answer).end == "crash":
                    # An earlier program may have spoilt the heap. This one gets a process of its own.
                    self._worker.refresh()
                    [answer] = self._worker.run_packed([programs[index]], limits and [limits[position]])
                self._known[keys[index]] = answer
        self._used.update((key, self._known[key]) for key in keys)
        return [self._known[key] for key in keys]

    @cached_property
    def _results(self) -> Path:
        key = cache.digest(self.version, self._run_key, _processor(), _source_digest(*_INTERPRETER, wire.__name__))
        return cache.folder() / "results" / key


def _lasting(answers: dict[str, bytes]) -> dict[str, bytes]:
    """Without those that tell of the machine and not of the program: it had no time, or its process was killed."""

    def is_lasting(outcome: Outcome) -> bool:
        return outcome.end != "timeout" and (outcome.end != "crash" or bool(_OWN_CRASH.search(str(outcome.error))))

    return {key: each for key, each in answers.items() if wire.is_done(each) or is_lasting(wire.unpack_outcome(each))}


@memoized
def _source_digest(*modules: str) -> str:
    specs = [importlib.util.find_spec(module) for module in modules]
    return cache.digest(*(Path(spec.origin).read_bytes() for spec in specs if spec and spec.origin))


@memoized
def _processor() -> str:
    """What decides which of PyTorch's kernels run."""
    features = ""
    with suppress(OSError), open("/proc/cpuinfo") as file:
        features = next((line for line in file if line.startswith(("flags", "Features"))), "")
    return f"{platform.machine()} {os.environ.get('ATEN_CPU_CAPABILITY')} {features}"
