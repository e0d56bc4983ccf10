"""TensorBoard logs, written by tensorboardX, or without that, through the `tensorboard` package."""

import functools
import importlib.util
import os
from collections.abc import Callable
from typing import Any

import torchtwin

from .._names.gaps import refusing

# Packages take an installed `tensorboard` to mean that this module works.
if importlib.util.find_spec("tensorboardX"):
    _backend: Any = importlib.import_module("tensorboardX")
    _hparams = importlib.import_module("tensorboardX.summary").hparams
elif importlib.util.find_spec("tensorboard"):
    _backend = importlib.import_module("torchtwin.utils._event_writer")
    _hparams = _backend.hparams
else:
    raise ModuleNotFoundError(
        "utils.tensorboard needs tensorboard or tensorboardX: pip install 'torchtwin[tensorboard]'", name="tensorboard"
    )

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


class SummaryWriter(_backend.SummaryWriter):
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


for _name, _method in vars(_backend.SummaryWriter).items():
    if _name.startswith("add_") and _name not in vars(SummaryWriter):
        setattr(SummaryWriter, _name, _taking_tensors(_method))
