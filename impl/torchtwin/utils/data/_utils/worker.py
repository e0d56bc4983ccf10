"""What runs in a loader's worker process."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torchtwin

from .fetch import Fetching

_PARENT_CHECK_SECONDS = 1.0


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any


_worker_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its number, the number of workers, its seed and its copy of the dataset; else None."""
    return _worker_info


@dataclass(frozen=True)
class Failure:
    """An exception on its way to the caller. It travels as its class and text, since an instance may not pickle."""

    kind: type[Exception]
    text: str

    @staticmethod
    def of(error: Any, where: str) -> Failure:
        import pickle
        import traceback

        text = f"{type(error).__name__} {where}:\n{''.join(traceback.format_exception(error))}"
        for kind in type(error).__mro__:
            try:
                pickle.dumps(kind)
            except (pickle.PicklingError, AttributeError):
                continue
            return Failure(kind, text)
        return Failure(RuntimeError, text)

    def error(self) -> Exception:
        try:
            return self.kind(_Verbatim(self.text))
        except Exception:  # its constructor wants other arguments
            return RuntimeError(self.text)


class _Verbatim(str):
    """KeyError shows its argument's repr, which would put a traceback on one line."""

    def __repr__(self) -> str:
        return str(self)


class Ended:
    """The answer of a worker whose stream has no more batches."""


def _generate_state(base_seed: int, worker_id: int) -> Any:
    """The seed of a worker's NumPy. Other packages' loaders import it."""
    import numpy

    return numpy.random.SeedSequence([worker_id, base_seed]).generate_state(4)


def _seed_generators(base_seed: int, worker: int) -> None:
    import random

    import numpy

    random.seed(base_seed + worker)
    torchtwin.manual_seed(base_seed + worker)
    numpy.random.seed(_generate_state(base_seed, worker))


def serve(
    connection: Any,
    files: Any,
    fetching: Fetching,
    worker: int,
    count: int,
    base_seed: int,
    init: Callable[[int], Any] | None,
) -> None:
    """Answer each `(fresh, key)` with a batch, `Ended` or a `Failure`, until told None or orphaned."""
    import queue
    import signal
    import threading

    from .transport import Packed

    global _worker_info
    _worker_info = WorkerInfo(worker, count, base_seed + worker, fetching.dataset)
    # Ctrl-C is the caller's to handle, and a handler of the caller's must not run here.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    torchtwin.set_num_threads(1)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    answers: queue.SimpleQueue[Packed] = queue.SimpleQueue()
    # With a thread at each end of the pipe, neither side ever waits for the other to read.
    threading.Thread(target=_listen, args=(connection, requests), daemon=True).start()
    threading.Thread(target=_speak, args=(connection, files, answers), daemon=True).start()
    failed_start, where = None, f"in DataLoader worker process {worker}"
    try:
        _seed_generators(base_seed, worker)
        if init is not None:
            init(worker)
    except Exception as error:
        failed_start = Failure.of(error, where)
    fetch: Any = None
    for fresh, key in iter(requests.get, None):
        try:
            if fresh and not failed_start:
                fetch = fetching.open().fetch
            answer = Packed.of(failed_start or fetch(key))
        except StopIteration:
            answer = Packed.of(Ended())
        except Exception as error:
            answer = Packed.of(Failure.of(error, where))
        answers.put(answer)


def _listen(connection: Any, requests: Any) -> None:
    parent = os.getppid()
    try:
        # Forked siblings hold the pipe open, so the caller's death need not close it.
        while os.getppid() == parent:
            if connection.poll(_PARENT_CHECK_SECONDS):
                requests.put(connection.recv())
    except (EOFError, OSError):
        pass
    finally:
        sys.stdout.flush()
        os._exit(0)


def _speak(connection: Any, files: Any, answers: Any) -> None:
    files.setblocking(True)
    try:
        while True:
            answers.get().send(connection, files)
    except OSError:
        os._exit(1)  # the caller must not wait for an answer that cannot come
