"""Wrappers that spread a model over processes, or over devices, of which torchtwin has one."""

from torchtwin._names.lazy import namespace
from torchtwin.nn.parallel.data_parallel import DataParallel
from torchtwin.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]
__getattr__, __dir__ = namespace(__name__)
