"""TensorBoard logs, written by tensorboardX."""

import functools
import os
from collections.abc import Callable
from typing import Any

import torchtwin

from .._names.gaps import refusing

try:
    import tensorboardX
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "utils.tensorboard needs tensorboardX: pip install 'torchtwin[tensorboard]'", name=error.name
    ) from None

__all__ = ["SummaryWriter"]


def _plain(value: Any) -> Any:
    if isinstance(value, torchtwin.Tensor):
        value = value.detach()
        return (value.float() if value.dtype == torchtwin.bfloat16 else value).numpy()
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def _taking_tensors(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def add(*args: Any, **kwargs: Any) -> Any:
        return method(*map(_plain, args), **_plain(kwargs))

    return add


class SummaryWriter(tensorboardX.SummaryWriter):
    """Writes event files into `log_dir`. Its `add_*` methods take tensors; `add_graph` is missing."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        super().__init__(
            os.fspath(log_dir) if log_dir else None, comment, purge_step, max_queue, flush_secs, filename_suffix
        )
        self.log_dir = self.logdir

    def get_logdir(self) -> str:
        return self.log_dir

    add_graph = refusing("SummaryWriter.add_graph")


for _name, _method in vars(tensorboardX.SummaryWriter).items():
    if _name.startswith("add_") and _name not in vars(SummaryWriter):
        setattr(SummaryWriter, _name, _taking_tensors(_method))
