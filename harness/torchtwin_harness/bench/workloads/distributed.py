"""Steps of DistributedDataParallel, and the collectives under them, on ranks of this host with one thread each."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from ..workload import Workload, integers, normal
from .training import Model, cnn, mlp, transformer

#: Given the library and a rank, it makes the function that is timed there.
Work = Callable[[Any, int], Callable[[], Any]]


class _Ranks:
    """Forks of the worker in one process group. A call has each do its work once, and gives rank 0's result."""

    def __init__(self, torch: Any, count: int, work: Work) -> None:
        if not torch.distributed.is_available():
            raise NotImplementedError("torch.distributed is not available")
        torch.optim.SGD(torch.nn.Linear(1, 1).parameters())  # PyTorch's first optimizer imports for seconds
        self._folder = tempfile.TemporaryDirectory()
        self._lines: list[tuple[int, Any, Any]] = []
        weakref.finalize(self, _dismiss, self._lines)
        for rank in range(count):
            (orders, order), (answers, answer) = os.pipe(), os.pipe()
            self._lines.append((pid := os.fork(), open(order, "wb", 0), open(answers, "rb")))  # noqa: SIM115
            if not pid:
                for _, order_file, _ in self._lines:
                    order_file.close()
                _serve(torch, work, (f"file://{self._folder.name}/meeting", None, count, rank), orders, answer)
            os.close(orders)
            os.close(answer)

    def __call__(self) -> Any:
        for _, order, _ in self._lines:
            order.write(b"!")
        results = [pickle.load(answers) for _, _, answers in self._lines]
        if error := next((result for result in results if isinstance(result, Exception)), None):
            raise error
        return results[0]


def _serve(torch: Any, work: Work, group: tuple[Any, ...], orders: int, answer: int) -> NoReturn:
    try:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if os.uname().sysname == "Darwin" else "lo"
        torch.set_num_threads(1)
        torch.distributed.init_process_group("gloo", *group)
        once = work(torch, group[-1])
        while os.read(orders, 1):
            os.write(answer, pickle.dumps(once()))
    except Exception as error:
        os.write(answer, pickle.dumps(RuntimeError(f"rank {group[-1]}: {error}")))
        os.read(orders, 1)
    finally:
        os._exit(0)


def _dismiss(lines: list[tuple[int, Any, Any]]) -> None:
    for pid, order, answers in lines:
        os.kill(pid, 9)
        os.waitpid(pid, 0)
        order.close()
        answers.close()


def _wide_mlp(torch: Any) -> Model:
    """4.2 million parameters for a small batch, so that averaging them is much of a step."""
    nn = torch.nn
    model = nn.Sequential(*(part for _ in range(4) for part in (nn.Linear(1024, 1024), nn.ReLU())), nn.Linear(1024, 10))
    return model, model


def _encoder(torch: Any) -> Model:
    """1.6 million parameters for 2,048 tokens, so that a step is bound by compute."""
    nn = torch.nn
    layers = [nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, batch_first=True) for _ in range(2)]
    body, head = nn.Sequential(*layers), nn.Linear(256, 10)
    return nn.Sequential(body, head), lambda batch: head(body(batch).mean(1))


def _training(make_model: Callable[[Any], Model], shape: tuple[int, ...]) -> Work:
    def build(torch: Any, rank: int) -> Callable[[], Any]:
        module, forward = make_model(torch)
        if forward is not module:
            module.forward = forward
        is_alone = torch.distributed.get_world_size() == 1
        model = module if is_alone else torch.nn.parallel.DistributedDataParallel(module)
        optimizer, last = torch.optim.Adam(model.parameters(), 1e-4), list(model.parameters())[-1]
        inputs, targets = normal(torch, shape, str(rank)), integers(10, shape[0])(torch)

        def step() -> Any:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(inputs), targets)
            loss.backward()
            optimizer.step()
            return loss.item(), last.grad.tolist()

        return step

    return build


def _averaging(count: int, calls: int) -> Work:
    def build(torch: Any, rank: int) -> Callable[[], Any]:
        x = normal(torch, (count,), str(rank))

        def average() -> Any:
            for _ in range(calls):
                torch.distributed.all_reduce(x, torch.distributed.ReduceOp.AVG)
            return x[-8:].tolist()

        return average

    return build


def _on_ranks(id: str, count: int, work: Work) -> Workload:
    # The second step's loss has been through the first step's update.
    return Workload(id, "step()", {"step": lambda torch: _Ranks(torch, count, work)}, "[step(), step()][1]", 1e-2)


def workloads() -> Iterator[Workload]:
    models = {
        "mlp": (mlp, (32, 64)),
        "cnn": (cnn, (32, 1, 28, 28)),
        "transformer": (transformer, (16, 32, 64)),
        "wide-mlp": (_wide_mlp, (32, 1024)),
        "encoder": (_encoder, (16, 128, 256)),
    }
    for name, (model, shape) in models.items():
        yield _on_ranks(f"distributed/{name}", 2, _training(model, shape))
    yield _on_ranks("ranks/encoder-alone", 1, _training(*models["encoder"]))
    yield _on_ranks("ranks/all_reduce-4B-x100", 2, _averaging(1, 100))
    yield _on_ranks("ranks/all_reduce-1MB-x10", 2, _averaging(250_000, 10))
    yield _on_ranks("ranks/all_reduce-64MB", 2, _averaging(16_000_000, 1))
